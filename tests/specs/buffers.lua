-- The file tools against a real editor's buffers.
local t = require("harness")

local function read(name)
  return t.call("Read", { file_path = name })
end

local function edit(name, old, new)
  return t.call("Edit", { file_path = name, old_string = old, new_string = new })
end

-- Loads a file, opens a chat beside it, and returns the editor and the file's buffer.
local function beside(world, name, opts, how)
  local ed = world:editor(opts, how)
  ed:cmd("edit " .. name)
  local buf = ed:buf()
  ed:chat("right")
  return ed, buf
end

-- Has the model read and edit a file, and returns the edit's result.
local function change(ed, name, old, new)
  return ed:turn("Go", read(name), edit(name, old, new), "Done."):results()[1]
end

local function modified(ed, buf)
  return ed:eval(("getbufvar(%d, '&modified')"):format(buf)) == 1
end

local function reject(ed)
  ed:cmd("messages clear | VibingReject")
  ed:wait_message("Reverted")
end

t.test("unsaved text is read, searched and edited, and stays unsaved", function(world)
  world:write("f", "old\n")
  local ed, buf = beside(world, "f")
  ed:set_text("old\ndraft", buf)
  local grep = t.call("Grep", { pattern = "draft", output_mode = "content" })
  t.has(ed:turn("Look", grep, "Seen."):results()[1].text, "f\n2:draft")
  t.has(ed:turn("Look", read("f"), "Seen."):results()[1].text, "2\tdraft")
  t.has(change(ed, "f", "old", "new").text, "disk differs")
  t.eq({ ed:text(buf), modified(ed, buf), world:read("f") }, { "new\ndraft", true, "old\n" })
  reject(ed)
  t.eq({ ed:text(buf), modified(ed, buf), world:read("f") }, { "old\ndraft", true, "old\n" })
end)

t.test("a clean buffer changes with its file, with no formatter and no prompt", function(world)
  world:write("f", "old\n")
  local ed, buf = beside(world, "f")
  ed:cmd("set noautoread | let g:fired = 0 | autocmd BufWritePre,FileChangedShell */f let g:fired += 1")
  change(ed, "f", "old", "newer")
  ed:cmd("checktime " .. buf)
  t.eq({ ed:text(buf), modified(ed, buf), world:read("f"), ed:eval("g:fired") }, { "newer", false, "newer\n", 0 })
  ed:keys("<C-w>pA!<Esc>:w<CR>")
  t.wait("the save", function()
    return world:read("f") == "newer!\n"
  end)
end)

t.test("a buffer loaded through a link, or out of date, is found and refreshed", function(world)
  world:write("f", "stale\n")
  vim.uv.fs_symlink("f", world:path("link"))
  local ed, buf = beside(world, "link")
  world:write("f", "fresh text\n")
  change(ed, "f", "fresh", "edited")
  t.eq(ed:text(buf), "edited text")
  ed:set_text("draft", buf)
  change(ed, "f", "draft", "edited")
  t.eq({ ed:text(buf), vim.fn.getftype(world:path("link")) }, { "edited", "link" })
end)

t.test("a write is refused if the file or its buffer has changed since the read", function(world)
  world:write("f", "x=1\n")
  vim.uv.fs_utime(world:path("f"), 1e9, 1e9)
  local ed, buf = beside(world, "f", { permissions = { mode = "default" } })
  local write = t.call("Write", { file_path = "f", content = "x=3\n" })
  ed:turn("Look", read("f"), "Seen.")
  world:write("f", "x=2\n")
  vim.uv.fs_utime(world:path("f"), 1e9, 1e9)
  t.has(ed:turn("Write", write, "No."):results()[1].text, "read it again")

  world.server:add(read("f"), write, "No.")
  ed:send("Again")
  ed:wait_state("waiting", 0)
  ed:set_text("typed", buf)
  ed:cmd("VibingApprove")
  ed:wait_state("idle", 0)
  t.has(world.server:last():results()[1].text, "read it again")
  t.eq({ ed:text(buf), world:read("f") }, { "typed", "x=2\n" })
end)

t.test("marks, cursor and options survive an edit, and one u undoes only that", function(world)
  world:write("f", table.concat(vim.fn.map(vim.fn.range(1, 100), "'line ' .. v:val .. '.'"), "\n") .. "\n")
  local ed, buf = beside(world, "f")
  ed:cmd("wincmd p | set winfixbuf | call setline(70, 'mine') | 90mark a | 5mark b | call cursor(50, 3) | wincmd p")
  local options = [[return vim.tbl_map(function(option)
    return option.scope == "global" and { pcall(vim.api.nvim_get_option_value, option.name, {}) }
  end, vim.api.nvim_get_all_options_info())]]
  local before = ed:lua(options)
  ed:turn("Go", read("f"), edit("f", "line 5.", "five"), edit("f", "line 2.", "two\nmore"), "Done.")
  t.eq(ed:lua(options), before)
  ed:cmd("wincmd p")
  t.eq(ed:eval([=[[line("'a"), line("'b"), line('.'), col('.')]]=]), { 91, 6, 51, 3 })
  ed:cmd("undo")
  t.eq(ed:call("nvim_buf_get_lines", buf, 1, 5, true), { "line 2.", "line 3.", "line 4.", "five" })
  ed:cmd("undo")
  t.eq(ed:eval("[getline(5), getline(70)]"), { "line 5.", "mine" })
end)

t.test("an edit in the middle of typing is an undo step of its own", function(world)
  world:write("f", "a\nb\n")
  local ed, buf = beside(world, "f", { permissions = { mode = "default" } })
  ed:set_text("a\nb typed", buf)
  world.server:add(read("f"), edit("f", "a\n", "agent\n"), "Done.")
  ed:send("Go")
  ed:wait_state("waiting")
  ed:keys("<C-w>pGA<Cmd>VibingApprove<CR>")
  ed:wait_state("idle")
  ed:keys(" more<Esc>u")
  t.eq(ed:text(buf), "agent\nb typed")
  ed:keys("u")
  t.eq(ed:text(buf), "a\nb typed")
end)

t.test("a swap file, 'readonly' and 'nomodifiable' never lead to a prompt", function(world)
  for _, name in ipairs({ "swapped", "readonly", "locked" }) do
    world:write(name, "a\n")
  end
  local other = world:editor(nil, { args = { "--cmd", "set updatecount=200" } })
  other:cmd("set updatecount=200 | edit swapped | call setline(1, 'lost') | preserve")
  t.eq(vim.fn.filereadable(other:eval("swapname('%')")), 1)
  other:kill()
  local ed = world:editor()
  ed:cmd("set updatecount=200 | view readonly | edit locked | setlocal nomodifiable")
  ed:chat()
  t.eq(change(ed, "swapped", "a", "b").is_error, false)
  t.eq(change(ed, "readonly", "a", "b").is_error, false)
  t.has(change(ed, "locked", "a", "b").text, "not modifiable")
  t.eq({ world:read("swapped"), world:read("readonly"), world:read("locked") }, { "b\n", "b\n", "a\n" })
  t.eq(ed:eval("[getbufvar('readonly', '&readonly'), getbufline('readonly', 1)]"), { 1, { "b" } })
end)

local BYTES = {
  { "a\r\nb\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\n" },
  { "a\r\nb\nc\r\n", "b", "B", "a\r\nB\nc\r\n" },
  { "\239\187\191a\n", "a", "b", "\239\187\191b\n" },
  { "a", "a", "b", "b" },
  { "a\n\n", "a", "b", "b\n\n" },
  { "\ta  \n", "a", "b", "\tb  \n" },
  { "a\n", "a\n", "", "" },
  { "", "", "a\n", "a\n" },
  { "caf\233 x\n", "x", "y", "caf\233 y\n" },
  { "caf\233 x\n", "café", "thé", "th\233 x\n", loaded = true },
  { "\255\254a\0\n\0", "a", "b", "\255\254b\0\n\0", loaded = true },
  { "\254\255\0a\0\n", "a", "b", "\254\255\0b\0\n", loaded = true },
}

for _, state in ipairs({ "unloaded", "clean", "unsaved" }) do
  t.test(("an edit and its reject keep every other byte of an %s file"):format(state), function(world)
    local ed = world:chat()
    for index, case in ipairs(BYTES) do
      local name = "f" .. index
      world:write(name, case[1])
      local buf = state ~= "unloaded" and ed:lua("local b = vim.fn.bufadd(...) vim.fn.bufload(b) return b", name)
      local function check(bytes)
        if state == "unsaved" then
          t.eq(world:read(name), case[1])
        else
          t.eq(world:read(name), bytes)
        end
        if buf then
          t.eq(modified(ed, buf), state == "unsaved")
          local save = "vim.cmd('setlocal nofixeol | silent write! copy')"
          ed:lua("vim.api.nvim_buf_call(..., function() " .. save .. " end)", buf)
          t.eq(world:read("copy"), bytes)
        end
      end
      if state == "unsaved" then
        ed:call("nvim_set_option_value", "modified", true, { buf = buf })
      end
      if buf or not case.loaded then
        t.eq(change(ed, name, case[2], case[3]).is_error, false)
        check(case[4])
        reject(ed)
        check(case[1])
      end
    end
  end)
end

t.test("text that a loaded file's encoding cannot hold is refused", function(world)
  world:write("f", "caf\233 x\n")
  local ed, buf = beside(world, "f")
  t.has(change(ed, "f", "x", "日").text, "latin1")
  t.eq({ ed:text(buf), world:read("f") }, { "café x", "caf\233 x\n" })
end)

t.test("a loaded file keeps its mode and its other name", function(world)
  world:write("f", "a\n")
  vim.fn.setfperm(world:path("f"), "rwxr-xr-x")
  vim.uv.fs_link(world:path("f"), world:path("twin"))
  local ed = beside(world, "f")
  change(ed, "f", "a", "b")
  t.eq({ world:read("twin"), vim.fn.getfperm(world:path("f")) }, { "b\n", "rwxr-xr-x" })
  vim.fn.setfperm(world:path("f"), "r--r--r--")
  t.has(change(ed, "f", "b", "c").text, "read-only")
end)

t.test("a write that fails midway leaves the old content", function(world)
  local old = ("x\n"):rep(1000)
  world:write("f", old)
  local grow = t.call("Edit", { file_path = "f", old_string = "x", new_string = ("y"):rep(2000), replace_all = true })
  -- After this the ledger holds both versions, so only the file itself meets the limit.
  local ed = world:chat()
  ed:turn("Go", read("f"), grow, t.call("Write", { file_path = "f", content = old }), "Done.")
  local chat, server = ed:name(), ed:server_pid()
  ed:quit()
  t.wait_gone(server)
  local limited = world.folder .. "/limited"
  world:write(limited, ('#!/bin/sh\nulimit -f 1000\nexec %s "$@"\n'):format(vim.fn.shellescape(t.program)))
  vim.fn.setfperm(limited, "rwx------")
  ed = world:editor(nil, { program = limited })
  ed:chat(chat)
  for _ = 1, 2 do
    t.has(ed:turn("Again", read("f"), grow, "No."):results()[1].text, "cannot write f")
    t.eq({ world:read("f"), vim.fn.glob(world:path(".vibing-*")) }, { old, "" })
    -- With a second name, it is written in place.
    vim.uv.fs_link(world:path("f"), world:path("twin"))
  end
end)

t.test("work waits while the editor is at a prompt, and goes on after it", function(world)
  world:write("f", "a\n")
  local ed, buf = beside(world, "f")
  world.server:add({
    blocks = { "Wait.", { tool = "Read", input = { file_path = "f" } } },
    chunk = 1e6,
    fault = { kind = "stall", after = 1 },
  })
  world.server:add(edit("f", "a", "b"), "Done.")
  ed:send("Go")
  ed:wait_text("Wait.")
  ed:keys("f")
  world.server:release()
  -- Longer than a call stays fresh.
  vim.wait(250)
  t.eq(#world.server.requests, 1)
  ed:keys("<Esc>")
  ed:wait_state("idle", 0)
  t.eq(ed:text(buf), "b")
end)

t.test("a call that has waited too long is not run", function(world)
  local ed = world:editor()
  local call =
    { operation = "buffers.replace", arguments = { buf = 1, tick = ed:eval("b:changedtick"), content = "x" } }
  local dispatch = "return require('vibing.editor').dispatch(...)"
  t.eq(ed:lua(dispatch, vim.tbl_extend("error", call, { expires = 0 })), "again")
  t.eq(ed:text(), "")
  ed:lua(dispatch, vim.tbl_extend("error", call, { expires = 1e12 }))
  t.eq(ed:text(), "x")
end)

t.test("a command's changes reach clean buffers, and a save during it stays the user's", function(world)
  for _, name in ipairs({ "changed", "removed", "saved" }) do
    world:write(name, "a\n")
  end
  local ed = world:editor({ permissions = { mode = "bypassPermissions", deny = {} } })
  ed:cmd("set noautoread | edit changed | edit removed | edit saved")
  ed:chat("right")
  local command = "touch ../started; until [ -e ../go ]; do sleep 0.01; done; echo b > changed; rm removed"
  world.server:add(t.call("Bash", { command = command }), "Done.")
  ed:send("Go")
  t.wait("the command", function()
    return world:read("../started")
  end)
  ed:cmd("wincmd p | call setline(1, 'mine') | silent write | wincmd p")
  world:write("../go", "")
  ed:wait_state("idle", 0)
  t.has(ed:text(), "### Modified Files\n\nchanged\nremoved\n\n")
  local buffers = "map(['changed', 'removed', 'saved'], {_, n -> getbufline(n, 1)[0] .. getbufvar(n, '&modified')})"
  ed:cmd("checktime")
  t.eq(ed:eval(buffers), { "b0", "a0", "mine0" })
  reject(ed)
  t.eq(ed:eval(buffers), { "a0", "a0", "mine0" })
  t.eq(world:read("removed"), "a\n")
end)
