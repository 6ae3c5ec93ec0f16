-- A repository is one project, from whichever folder or work tree it is used.
local t = require("harness")

local ASK = { permissions = { allow = { "Read", "Write", "Memory" }, ask = { "Bash" } } }

local function repository(world)
  world:write("top.txt", "TOP\n")
  world:write("pkg/own.txt", "OWN\n")
  world:commit()
  world:git("worktree", "add", "-q", "-b", "side", world.folder .. "/side")
  return world.folder .. "/side"
end

t.test("a subfolder and a work tree share chats, memory and grants, and each works in its own folder", function(world)
  local side = repository(world)
  local ed = world:chat(ASK, { cwd = world:path("pkg") })
  t.eq(vim.fs.dirname(ed:name()), world:path(".vibing/chat"))
  t.has(ed:use("Read", { file_path = "own.txt" }).text, "OWN")
  t.has(ed:use("Read", { file_path = "../top.txt" }).text, "TOP")
  ed:use("Memory", { operation = "save", text = "Tests run with just.", scope = "always" })
  ed:asks("Bash", { command = "pwd" })
  t.eq(ed:answer("VibingApprove project").text, world:path("pkg"))

  ed = world:chat(ASK, { cwd = side })
  t.eq(vim.fs.dirname(ed:name()), world:path(".vibing/chat"))
  t.eq(ed:use("Bash", { command = "pwd" }).text, side)
  t.has(world.server:last():json(), "Tests run with just.")
  t.has(ed:asks("Write", { file_path = world:path("new.txt"), content = "x" }), "outside the project")
  ed:answer("VibingDeny")
  local path = ed:name()
  ed:quit()
  ed = world:editor(ASK)
  ed:chat(path)
  t.eq(ed:use("Bash", { command = "pwd" }).text, side)
end)

t.test("'autochdir' and :lcd change neither the project nor the working folder", function(world)
  repository(world)
  for _, setting in ipairs({ "set autochdir", "autocmd BufEnter *.vibing silent! lcd %:p:h" }) do
    local ed = world:editor()
    ed:cmd(setting)
    ed:cmd("edit pkg/own.txt")
    ed:chat()
    ed:turn("Hello", "Hi.")
    ed:cmd("doautocmd BufEnter")
    ed:chat()
    t.eq(vim.fs.dirname(ed:name()), world:path(".vibing/chat"))
    t.has(ed:use("Read", { file_path = "top.txt" }).text, "TOP")
  end
end)

t.test("a subfolder keeps its own commands, and rules that narrow count from it too", function(world)
  repository(world)
  world:write(".claude/commands/upper.md", "FROM THE TOP")
  world:write("pkg/.claude/commands/lower.md", "FROM BELOW")
  world:write("pkg/private/a.txt", "CANARY")
  local ed = world:chat({ permissions = { deny = { "Read(private/**)" } } }, { cwd = world:path("pkg") })
  t.has(ed:turn("/upper", "Ok."):json(), "FROM THE TOP")
  t.has(ed:turn("/lower", "Ok."):json(), "FROM BELOW")
  t.eq(ed:use("Read", { file_path = "private/a.txt" }).is_error, true)
end)

t.test("Claude Code's local rules hold in a linked work tree", function(world)
  local side = repository(world)
  world:write(".claude/settings.local.json", '{"permissions":{"deny":["Read(./pkg/**)"]}}')
  t.eq(world:chat(nil, { cwd = side }):use("Read", { file_path = "pkg/own.txt" }).is_error, true)
end)
