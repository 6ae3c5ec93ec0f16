local t = require("harness")

t.test("a message is sent, and the reply streams above a fresh draft", function(world)
  local ed = world:chat()
  local request = ed:turn("Hello", { blocks = { { thinking = "Greet them." }, "Hi there." } })
  t.eq(request:texts(), { "Hello" })
  t.eq(request.body.model, "claude-sonnet-5-6")
  local body = ed:text():match("\n(## User.*)"):gsub("<!%-%- %d.-%-%->", "TIME"):gsub("◇ %d[^\n]*", "USAGE")
  t.eq(
    body,
    "## User TIME\n\nHello\n\n## Assistant\n\n┊ Greet them.\n\nHi there.\n\nUSAGE\n\n## User <!-- unsent -->\n\n"
  )
  t.eq(world:read(ed:name()), ed:text() .. "\n")
  t.eq(ed:eval("[&modified, line('.') == line('$')]"), { 0, 1 })
  t.eq(ed:turn("Again", "Sure."):texts(), { "Hello", "Hi there.", "Again" })
end)

t.test("the model reads and edits a file, and the reply lists it", function(world)
  world:write("a.txt", "one\n")
  local ed = world:chat()
  ed:lua([[
    _G.events = {}
    vim.api.nvim_create_autocmd("User", { pattern = "Vibing*", callback = function(event)
      table.insert(_G.events, event.match .. " " .. event.data.buf)
    end })]])
  local edit = t.call("Edit", { file_path = "a.txt", old_string = "one", new_string = "two" })
  ed:turn("Change it", t.call("Read", { file_path = "a.txt" }), edit, "Done.")
  t.eq(world:read("a.txt"), "two\n")
  t.has(ed:text(), "⏺ Read(a.txt)\n  ⎿  ")
  t.has(ed:text(), "Done.\n\n### Modified Files\n\na.txt\n")
  local buf = ed:buf()
  t.eq(ed:lua("return _G.events"), { "VibingTurnStart " .. buf, "VibingChanged " .. buf, "VibingTurnEnd " .. buf })
  t.eq(ed:status(buf).tokens > 0 and ed:status(buf).cost > 0, true)
end)

t.test("a chat opens in every position, and toggles back to it", function(world)
  local ed = world:editor({ chat = { window = { width = 30, border = "double" } } })
  local function place()
    return ed:lua([[
      local config = vim.api.nvim_win_get_config(0)
      if config.relative ~= "" then return { "float", config.width, config.border[2] } end
      return { vim.fn.winlayout()[1], vim.fn.winnr(), vim.fn.winwidth(0) }]])
  end
  local expected = {
    right = { "row", 2, 30 },
    left = { "row", 1, 30 },
    top = { "col", 1, 80 },
    bottom = { "col", 2, 80 },
    float = { "float", 30, "═" },
    current = { "leaf", 1, 80 },
  }
  local names = {}
  for position, layout in pairs(expected) do
    local buf = ed:chat(position)
    names[ed:name()] = true
    t.eq(place(), layout)
    ed:cmd("VibingToggleChat")
    t.eq({ ed:eval("winnr('$')"), ed:eval("bufwinnr(" .. buf .. ")") }, { 1, -1 })
    ed:cmd("VibingToggleChat")
    t.eq({ ed:buf(), place() }, { buf, layout })
    ed:keys("q")
    t.eq(ed:eval("bufwinnr(" .. buf .. ")"), -1)
  end
  t.eq(vim.tbl_count(names), 6)
end)

t.test("the position and the keys come from the options", function(world)
  local ed =
    world:chat({ chat = { window = { position = "left", width = 0.5 } }, keymaps = { send = "gs", cancel = "gS" } })
  t.eq(ed:eval("[winnr(), winwidth(0)]"), { 1, 40 })
  world.server:add(t.stall("Started"))
  ed:type("Hello")
  ed:keys("gs")
  ed:wait_text("Started")
  ed:keys("gS")
  ed:wait_text("◇ Cancelled.")
end)

t.test("the draft can be typed in while the reply streams", function(world)
  local ed = world:chat()
  world.server:add({ blocks = { "first part, second part" }, chunk = 11, fault = { kind = "stall", after = 1 } })
  ed:send("Go")
  ed:wait_text("first part,")
  ed:keys("Ahalf a thou")
  ed:wait_text("half a thou")
  world.server:release()
  ed:wait_state("idle")
  ed:keys("ght<Esc>")
  t.eq(ed:draft(), "half a thought")
  t.has(ed:text(), "first part, second part\n")
end)

t.test("what is typed straight after the send key stays in the draft", function(world)
  local ed = world:chat()
  world.server:add("Reply.")
  ed:type("Sent")
  ed:keys("<CR>otyped at once<Esc>")
  ed:wait_text("Reply.")
  t.eq({ world.server:last():texts(), ed:draft() }, { { "Sent" }, "typed at once" })

  ed:wait_state("idle")
  world.server:add("Another.")
  ed:cmd(
    [[nmap Z <Cmd>lua require("vibing.chat").request(require("vibing.chat").get(), "chat.settle")<CR><CR>oand more<Esc>]]
  )
  ed:keys("Z")
  ed:wait_text("Another.")
  t.eq({ world.server:last():texts()[3], ed:draft() }, { "typed at once", "and more" })
end)

t.test("a hidden chat goes on, and keeps its own folder", function(world)
  world:write("a.txt", "in the project\n")
  world:write("sub/a.txt", "in the subfolder\n")
  local ed = world:editor()
  local first = ed:chat()
  local read = t.call("Read", { file_path = "a.txt" })
  world.server:add(vim.tbl_extend("error", read, { fault = { kind = "stall", after = -1 } }))
  ed:send("First")
  world.server:request(1)
  ed:cmd("cd sub")
  local second = ed:chat()
  ed:turn("Second", "Answer to the second.")
  t.eq({ ed:status().state, ed:status(second).state }, { "running", "idle" })
  t.eq(ed:lua([[return require("vibing").statusline()]]):match("^1 running · <?%$") ~= nil, true)
  world.server:add("Answer to the first.")
  world.server:release()
  ed:wait_text("Answer to the first.", first)
  t.has(world.server:last():results()[1].text, "in the project")
  t.lacks(ed:text(second), "the first")
end)

t.test("one undo removes the whole reply, and only new text is written", function(world)
  local ed = world:chat()
  ed:turn("Earlier", string.rep("an old line\n", 2000))
  ed:type("Go")
  ed:lua([[
    _G.top = math.huge
    vim.api.nvim_buf_attach(0, false, { on_lines = function(_, _, _, first) _G.top = math.min(_G.top, first) end })]])
  world.server:add({ blocks = { string.rep("a new line\n", 30) }, chunk = 20, pace = 0.01 })
  ed:keys("<CR>")
  ed:wait_text("a new line")
  ed:keys("kj")
  ed:wait_state("idle")
  t.eq({ t.count(ed:text(), "a new line"), ed:lua("return _G.top > 2000") }, { 30, true })
  ed:keys("u")
  t.eq({ t.count(ed:text(), "a new line"), t.count(ed:text(), "an old line") }, { 0, 2000 })
end)

t.test("undoing in mid-stream raises no error, and undoing the send stops the turn", function(world)
  local ed = world:chat()
  world.server:add({ blocks = { "before, after" }, chunk = 7, fault = { kind = "stall", after = 1 } })
  ed:send("Go")
  ed:wait_text("before,")
  ed:keys("u")
  ed:wait_message("The reply is still being written")
  t.has(ed:text(), "before,")
  ed:cmd("undo")
  t.lacks(ed:text(), "before,")
  world.server:release()
  ed:wait_state("idle")
  t.has(ed:text(), "after")

  world.server:add({ blocks = { string.rep("more\n", 2000) }, chunk = 5, pace = 0.01 })
  ed:send("Again")
  ed:wait_text("more")
  ed:cmd("undo | undo")
  ed:wait_state("idle")
  t.eq(ed:draft(), "Again")
end)

t.test("output waits while an expression mapping holds the text", function(world)
  local ed = world:chat()
  world.server:add({ blocks = { "before, after" }, chunk = 7, fault = { kind = "stall", after = 1 } })
  ed:send("Go")
  ed:wait_text("before,")
  ed:lua([[vim.keymap.set("n", "Z", function()
    vim.wait(20000, function() return vim.uv.fs_stat("go") ~= nil end)
    vim.wait(100)
    return ""
  end, { expr = true })]])
  ed:keys("Z")
  world.server:release()
  world:write("go", "")
  ed:wait_text("before, after")
end)

t.test("a blank draft sends nothing", function(world)
  local ed = world:chat()
  ed:send("  ")
  ed:wait_text("Type a message")
  t.eq(world.server:last(), nil)
  t.eq(ed:turn("Now", "Fine."):texts(), { "Now" })
  t.lacks(ed:text(), "Type a message")
end)

t.test("a long stream into a long chat leaves the typing in another window alone", function(world)
  local ed = world:editor()
  local code, chat = ed:buf(), ed:chat("right")
  ed:turn("Earlier", { blocks = { string.rep("an old line\n", 20000) }, chunk = 5000 })
  world.server:add({
    blocks = { string.rep("new\n", 20000) .. "Finis" },
    chunk = 4,
    fault = { kind = "stall", after = 9000 },
  })
  ed:send("Go")
  ed:keys("<C-w>pibefore, ")
  ed:wait_text("new\nnew", chat)
  ed:keys("during, ")
  world.server:release()
  t.wait("the end", function()
    world.server:release()
    return ed:status().state == "idle"
  end)
  ed:keys("after")
  t.eq({ ed:buf(), ed:eval("[mode(), col('.')]"), ed:text() }, { code, { "i", 22 }, "before, during, after" })
  t.eq(t.count(ed:text(chat), "\nnew"), 20000)
end)

t.test("two Neovims in one project get their own chats, and see their own buffers", function(world)
  world:write("a.txt", "on disk\n")
  local editors = { world:editor(), world:editor() }
  for n, ed in ipairs(editors) do
    ed:cmd(("edit a.txt | call setline(1, 'unsaved in %d')"):format(n))
    ed:chat()
  end
  for n, ed in ipairs(editors) do
    t.has(ed:turn("Read", t.call("Read", { file_path = "a.txt" }), "Done."):results()[1].text, "unsaved in " .. n)
  end
  t.eq(#vim.fn.glob(world.project .. "/.vibing/chat/*.vibing", false, true), 2)
end)
