-- :VibingCommit.
local t = require("harness")

local TEXT = "one\ntwo\nthree\nfour\nfive\nsix\nseven\n"

local function edit(name, old, new)
  return { tool = "Edit", input = { file_path = name, old_string = old, new_string = new } }
end

local function start(world, files)
  for name, text in pairs(files or { ["a.txt"] = TEXT }) do
    world:write(name, text)
  end
  world:commit()
  world:git("config", "user.name", "Test")
  world:git("config", "user.email", "test@example.invalid")
  local ed = world:chat()
  ed:lua([[vim.notify = function(text) _G.said = text end]])
  return ed
end

local function hear(ed, needle)
  local said
  local ok = pcall(t.wait, needle, function()
    said = ed:lua("return _G.said") or ""
    return said:find(needle, 1, true)
  end)
  assert(ok, ("expected %q, but heard %q"):format(needle, said))
end

local function hook(world, script)
  world:write(".git/hooks/pre-commit", "#!/bin/sh\n" .. script .. "\n")
  vim.fn.setfperm(world:path(".git/hooks/pre-commit"), "rwx------")
end

t.test("only this chat's hunks are committed, and the rest stays as it was", function(world)
  local ed = start(world, { ["a.txt"] = TEXT, ["b.txt"] = "b\n" })
  world:write("a.txt", (TEXT:gsub("one", "staged")))
  world:write("b.txt", "staged\n")
  world:git("add", "-A")
  ed:turn("Go", { blocks = { edit("a.txt", "seven", "other") } }, "Done.")
  ed:chat()
  local write = { tool = "Write", input = { file_path = "new file.txt", content = "new\n" } }
  ed:turn("Go", { blocks = { edit("a.txt", "four", "own"), write } }, "Done.")
  world:write("a.txt", (world:read("a.txt"):gsub("five", "typed")))
  local before = world:read("a.txt")
  hook(world, "git diff --cached --name-only > .git/seen")

  ed:cmd("VibingCommit Say `four` | $(differently)")
  hear(ed, "Committed 2 files")
  t.eq(world:git("log", "-1", "--format=%s"), "Say `four` | $(differently)\n")
  t.eq(world:git("show", "HEAD:a.txt"), (TEXT:gsub("four", "own")))
  t.eq(world:git("show", ":a.txt"), (TEXT:gsub("four", "own"):gsub("one", "staged")))
  t.eq(world:git("status", "--short"), "MM a.txt\nM  b.txt\n")
  t.eq({ world:read("a.txt"), world:read(".git/seen") }, { before, "a.txt\nnew file.txt\n" })
  ed:cmd("VibingCommit Again")
  hear(ed, "no changes to commit")
end)

t.test("the model drafts the message, and a hook that fails loses nothing", function(world)
  local ed = start(world)
  ed:turn("Go", { blocks = { edit("a.txt", "two", "2") } }, "Done.")
  hook(world, "echo 'lint: one'; echo 'lint: two'; exit 1")
  world.server:add({ blocks = { "Write two as a digit" }, side = true })
  ed:cmd("VibingCommit")
  ed:see("Write two as a digit")
  t.eq(world.server:was_sent("+2") and true, true)
  ed:keys("A, too<Esc>:w<CR>")
  t.has(ed:see("# lint: two"), "Write two as a digit, too")
  t.eq({ world:git("log", "--format=%s"), world:git("status", "--short") }, { "Start\n", " M a.txt\n" })
  hook(world, "exit 0")
  ed:cmd("wq")
  hear(ed, "Committed 1 file")
  t.eq(world:git("log", "-1", "--format=%B"), "Write two as a digit, too\n\n")
  t.eq(world:git("status", "--short"), "")
end)

t.test("a change that is unsaved, or builds on the user's own lines, is not committed", function(world)
  local ed = start(world)
  world:write("a.txt", (TEXT:gsub("two", "mine")))
  ed:turn("Go", { blocks = { edit("a.txt", "mine", "mine and its") } }, "Done.")
  ed:cmd("VibingCommit Both")
  hear(ed, "build on uncommitted lines")
  ed:cmd("VibingReject")
  world:wait_text("a.txt", "mine\n")
  ed:cmd("split a.txt | call append(0, 'typed') | wincmd p")
  ed:turn("Go", { blocks = { edit("a.txt", "six", "6") } }, "Done.")
  ed:cmd("VibingCommit Unsaved")
  hear(ed, "not saved")
  t.eq(world:git("log", "--format=%s"), "Start\n")
end)

t.test("line endings, deletions, moves and modes are committed as git would", function(world)
  local crlf = "\239\187\191" .. TEXT:gsub("\n", "\r\n"):sub(1, -3)
  local ed = start(world, { ["a.txt"] = crlf, ["gone"] = "gone\n", ["old"] = "moved\n", ["run"] = "run\n" })
  local command = { tool = "Bash", input = { command = "rm gone; mv old né; chmod +x run; ln -s run link" } }
  ed:turn("Go", { blocks = { edit("a.txt", "seven", "7"), command } }, "Done.")
  ed:cmd("VibingCommit All")
  hear(ed, "Committed 6 files")
  t.eq(world:git("status", "--short"), "")
  t.eq(world:git("show", "HEAD:a.txt"), (crlf:gsub("seven", "7")))
end)
