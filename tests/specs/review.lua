-- The preview, and accepting, rejecting and rewinding.
local t = require("harness")

local TWENTY = table.concat(vim.fn.map(vim.fn.range(1, 20), "'local v' .. v:val .. ' = 0'"), "\n") .. "\n"

-- One turn in which the model reads and then writes each of `files`.
local function write(ed, files, message)
  local reads, writes = {}, {}
  for name, content in vim.spairs(files) do
    table.insert(reads, { tool = "Read", input = { file_path = name } })
    table.insert(writes, { tool = "Write", input = { file_path = name, content = content } })
  end
  return ed:turn(message or "Go", { blocks = reads }, { blocks = writes }, "Done.")
end

local function set(...)
  local text = TWENTY
  for _, line in ipairs({ ... }) do
    text = text:gsub(("v%d = 0"):format(line), ("v%d = changed"):format(line))
  end
  return text
end

local function floats(ed)
  return ed:lua([[return vim.tbl_filter(function(c) return c.relative ~= "" end,
    vim.tbl_map(vim.api.nvim_win_get_config, vim.api.nvim_list_wins()))]])
end

local function wait_closed(ed)
  t.wait("the preview to close", function()
    return #floats(ed) == 0
  end)
end

-- The text under each highlight whose group starts with `prefix`, in the current buffer.
local function highlighted(ed, prefix)
  return ed:lua(
    [[local texts = {}
    for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true })) do
      if vim.startswith(mark[4].hl_group or "", ...) then
        table.insert(texts, vim.fn.getline(mark[2] + 1):sub(mark[3] + 1, mark[4].end_col))
      end
    end
    return texts]],
    prefix
  )
end

-- A chat that has changed two lines of a.lua and created b.txt.
local function changed(world, opts, how)
  world:write("a.lua", TWENTY)
  local ed = world:chat(opts, how)
  write(ed, { ["a.lua"] = set(2, 15), ["b.txt"] = "new\n" })
  return ed
end

t.test("gp lists the files with their counts, shows each diff, and q keeps all", function(world)
  local ed = changed(world)
  local chat = ed:buf()
  ed:keys("gp")
  local screen = ed:see("2 +local v2 = changed")
  t.has(screen, "2 -local v2 = 0")
  t.eq(screen:match("M a%.lua%s+(%+%d %-%d)"), "+2 -2")
  t.eq(screen:match("A b%.txt%s+(%+%d %-%d)"), "+1 -0")
  ed:keys("<Tab>")
  t.eq(highlighted(ed, "VibingDiffAddWord"), { "changed", "changed" })
  t.eq(ed:eval("b:vibing_syntax"), "lua")
  ed:keys("<S-Tab>j<CR>")
  ed:see("1 +new")
  t.has(ed:text(), "@@ 1/1")
  ed:keys("g?")
  ed:see("Undo the last accept or reject")
  ed:keys("q")
  t.has(ed:text(), "@@ 1/1")
  ed:keys("q")
  wait_closed(ed)
  t.eq({ ed:buf(), world:read("a.lua") }, { chat, set(2, 15) })
  ed:cmd("VibingPreview")
  ed:see("Files (2)")
end)

t.test("the panes stack below 120 columns, and follow the editor's size", function(world)
  local ed = changed(world, { chat = { window = { border = "none" } } })
  ed:keys("gp")
  ed:see("v2 = changed")
  for columns, beside in pairs({ [160] = true, [120] = true, [119] = false, [20] = false }) do
    ed:cmd(("set columns=%d | doautocmd VimResized"):format(columns))
    local one, other = unpack(floats(ed))
    t.eq({ one.row == other.row, one.col == other.col }, { beside, not beside })
    t.eq(math.max(one.col + one.width, other.col + other.width), columns)
  end
  ed:cmd("close")
  wait_closed(ed)
  ed:cmd("VibingPreview")
  ed:keys("<C-w>t")
  wait_closed(ed)
end)

t.test("a name that is too long keeps its end", function(world)
  local ed = world:chat()
  write(ed, { [("folder/"):rep(20) .. "日本.txt"] = "new\n" })
  ed:keys("gp")
  ed:see("folder/日本.txt +1 -0")
  t.has(ed:text(), "A …")
end)

t.test("hunks are kept, rejected and commented on, and the model is told", function(world)
  world:write("a.lua", TWENTY)
  local ed = world:editor()
  ed:cmd("edit a.lua")
  local buf = ed:buf()
  ed:chat()
  write(ed, { ["a.lua"] = set(1, 6, 11, 16) })
  ed:call("nvim_buf_set_lines", buf, 6, 7, true, { "mine" })
  ed:keys("gp<CR>")
  for index, key in ipairs({ "y", "x", "y" }) do
    ed:see("@@ 1/" .. (5 - index))
    ed:keys(key)
  end
  ed:see("@@ 1/1 line 16")
  t.eq(ed:text(buf) .. "\n", (set(1, 11, 16):gsub("local v7 = 0", "mine")))
  t.eq(world:read("a.lua"), set(1, 11, 16))
  ed:keys("cUse a constant<CR>")
  t.has(ed:see("▌ Use a constant"), "s send comments")
  world.server:add("Will do.")
  ed:keys("s")
  local request = world.server:request(4):text()
  t.has(request, "`a.lua:16`: Use a constant")
  t.has(request, "rejected your change to a.lua: it is reverted at line 6")
end)

t.test("comments that are not sent join the draft", function(world)
  local ed = changed(world)
  ed:type("Half a thought")
  ed:keys("gp")
  ed:see("@@ 1/2")
  ed:keys("]ccWhy?<CR>s")
  wait_closed(ed)
  t.eq(ed:draft(), "Half a thought\n\nMy comments on your changes:\n\n- `a.lua:15`: Why?")
  t.eq(ed:status().state, "idle")
end)

t.test("a file or all can be accepted or rejected, and a reject undone", function(world)
  local ed = changed(world)
  ed:keys("gp")
  ed:see("Files (2)")
  ed:keys("R")
  ed:see("Files (1)")
  t.eq(world:read("a.lua"), TWENTY)
  ed:keys("u")
  ed:see("Files (2)")
  ed:keys("GA")
  ed:see("Files (1)")
  ed:keys("r")
  wait_closed(ed)
  t.eq({ world:read("a.lua"), world:read("b.txt") }, { TWENTY, "new\n" })
  ed:cmd("VibingReject!")
  world:wait_file("a.lua", set(2, 15))
  ed:keys("gpa")
  ed:wait_message("Accepted the changes to 1 file")
  wait_closed(ed)
  ed:keys("gp")
  ed:wait_message("no changes to review")
  wait_closed(ed)
end)

t.test("reject goes back to what was accepted, not to git, and touches nothing else", function(world)
  world:write("f", "a\n")
  world:write("other", "a\n")
  world:commit()
  world:write("f", "a\nmine\n")
  local function stamps()
    return vim.tbl_map(function(path)
      return vim.uv.fs_stat(path).mtime
    end, vim.list_extend(vim.fn.glob(world:path(".git/**"), true, true), { world:path("other") }))
  end
  local ed = world:chat()
  local before = stamps()
  write(ed, { f = "b\nmine\n" })
  ed:cmd("VibingAccept")
  ed:wait_message("Accepted")
  write(ed, { f = "c\nmine\n" })
  ed:cmd("new | VibingReject")
  world:wait_file("f", "b\nmine\n")
  t.eq(stamps(), before)
end)

t.test("a conflict keeps the user's text and shows both sides", function(world)
  local ed = changed(world)
  local mine = set(2, 15):gsub("v15 = changed", "v15 = mine")
  world:write("a.lua", mine)
  ed:cmd("VibingReject")
  local screen = ed:see("line 15 conflict")
  t.has(screen, "-local v15 = 0")
  t.has(screen, "+local v15 = mine")
  t.has(ed:messages(), "Conflict in a.lua")
  t.eq({ world:read("a.lua"), world:read("b.txt") or false }, { mine, false })
  ed:keys("x")
  world:wait_file("a.lua", (TWENTY:gsub("v15 = 0", "v15 = mine")))
end)

t.test("reject works after a restart, and says so when the ledger is damaged or gone", function(world)
  local ed = changed(world)
  local chat = ed:name()
  ed:kill()
  ed = world:editor()
  ed:chat(chat)
  ed:cmd("VibingReject")
  ed:wait_message("Reverted 2 files")
  t.eq({ world:read("a.lua"), world:read("b.txt") or false }, { TWENTY, false })
  ed:cmd("VibingReject!")
  ed:wait_message("Brought back")

  local log = vim.fn.glob(world.state .. "/ledger/*/log.jsonl")
  world:write(log, "junk\n" .. world:read(log))
  ed:cmd("VibingReject")
  ed:wait_message("is damaged")
  vim.fn.delete(world.state .. "/ledger", "rf")
  ed:cmd("VibingReject")
  ed:wait_message("nothing can be restored")
  t.eq(world:read("a.lua"), set(2, 15))
end)

t.test("a chat that has done nothing has nothing to review", function(world)
  local ed = world:editor()
  ed:cmd("VibingPreview")
  ed:wait_message("no changes to review")
  ed:chat()
  ed:keys("gp")
  ed:wait_message("No changes are on record")
  wait_closed(ed)
end)

t.test("binary and huge files are listed, not drawn, and can be rejected", function(world)
  local ed = world:chat({ permissions = { mode = "bypassPermissions", deny = {} } })
  ed:turn("Go", t.call("Bash", { command = [[printf 'a\0b' > blob; seq 20000 > long]] }), "Done.")
  ed:keys("gp")
  t.has(ed:see("Binary file, 0 → 3 bytes"), "+20000")
  ed:keys("<CR>x")
  ed:see("Too many changes")
  t.eq(world:read("blob"), nil)
end)

t.test("gd and gf work on a Modified Files line and on a tool line", function(world)
  world:write("odd (1) %|name.txt", "a\n")
  local ed = world:chat()
  local chat = ed:buf()
  write(ed, { ["a.txt"] = "other\n", ["odd (1) %|name.txt"] = "b\n" })
  for _, pattern in ipairs({ "^odd", "Write(odd" }) do
    ed:lua("vim.fn.search(...)", pattern)
    ed:keys("gd")
    ed:see("1 +b")
    ed:keys("qgf")
    t.wait("the file", function()
      return ed:name() == world:path("odd (1) %|name.txt")
    end)
    ed:cmd("buffer " .. chat)
  end
  ed:keys("gggd")
  ed:wait_message("names no file")
end)

t.test("d opens diff mode against the original, and gf the file at the line", function(world)
  local ed = changed(world)
  ed:keys("gp")
  ed:see("@@ 1/2")
  ed:keys("]cd")
  t.wait("diff mode", function()
    return ed:eval("&diff") == 1
  end)
  t.eq({ ed:name(), ed:eval("line('.')") }, { world:path("a.lua"), 15 })
  ed:cmd("wincmd h")
  t.eq({ ed:text() .. "\n", ed:eval("&diff") }, { TWENTY, 1 })
  ed:keys("qgp")
  ed:see("@@ 1/2")
  ed:keys("<CR>jgf")
  wait_closed(ed)
  t.eq(
    { ed:name(), ed:eval("[line('.'), &diff, &winfixbuf, tabpagenr('$')]") },
    { world:path("a.lua"), { 1, 0, 0, 1 } }
  )
end)

t.test("delta colours the diff where it is installed", function(world)
  local ed = changed(world, nil, { env = { PATH = t.root .. "/.tools/delta/bin:" .. world.env.PATH } })
  ed:keys("gp<CR>")
  t.wait("delta's colours", function()
    return vim.list_contains(highlighted(ed, "VibingDelta"), "changed")
  end)
  t.has(ed:text(), "\nlocal v2 = changed\n")
end)

t.test("rewind takes chat and code back, and keeps the user's own edit", function(world)
  world:write("a.lua", TWENTY)
  local ed = world:chat()
  write(ed, { ["a.lua"] = set(1) }, "First")
  write(ed, { ["a.lua"] = set(1, 5), ["b.txt"] = "new\n" }, "Second")
  ed:cmd("VibingAccept")
  write(ed, { ["a.lua"] = set(1, 5, 9) }, "Third")
  world:write("a.lua", set(1, 5, 9) .. "mine\n")
  ed:cmd("call search('^Second') | VibingRewind")
  t.wait("the draft", function()
    return ed:draft() == "Second"
  end)
  t.eq({ world:read("a.lua"), world:read("b.txt") or false }, { set(1) .. "mine\n", false })
  t.lacks(ed:text(), "Third")
  ed:wait_state("idle", 0)
  local request = ed:turn("Another way", "Done.")
  t.lacks(request:json(), "Third")
  t.lacks(request:json(), "b.txt")
  ed:cmd("VibingReject!")
  world:wait_file("a.lua", set(1, 5, 9) .. "mine\n")
end)

t.test("each chat reviews only its own changes", function(world)
  local ed = changed(world)
  ed:chat()
  write(ed, { ["c.txt"] = "second\n" })
  ed:cmd("VibingReject")
  ed:wait_message("Reverted c.txt")
  t.eq({ world:read("a.lua"), world:read("b.txt") }, { set(2, 15), "new\n" })
end)

t.test("gf on a path in prose opens it at its line, in the chat's working folder", function(world)
  world:write("a.lua", "not this one\n")
  world:write("tree/a.lua", TWENTY)
  local ed = world:chat()
  ed:cmd("VibingChat cd tree")
  ed:wait_text("The working folder is now")
  ed:turn("Where?", "See b.lua:3 and `a.lua:12`, near the end.")
  ed:lua([[vim.fn.search("a.lua:12")]])
  ed:keys("gf")
  t.wait("the file", function()
    return ed:eval("&filetype") == "lua"
  end)
  t.eq({ ed:name(), ed:eval("line('.')") }, { world:path("tree/a.lua"), 12 })
end)
