local t = require("harness")

-- The innermost syntax group at the start of `needle`.
local function group_at(ed, needle)
  return ed:lua(
    [[local row, col = unpack(vim.fn.searchpos("\\V" .. ..., "nw"))
    return vim.fn.synIDattr(vim.fn.synID(row, col, 1), "name")]],
    needle
  )
end

local function chat_file(world, body)
  world:write("a.vibing", "---\nsession_id: s\n---\n\n" .. body .. "\n\n## User <!-- unsent -->\n\n")
  local ed = world:editor()
  ed:chat("a.vibing")
  return ed
end

t.test("settings, thinking and results are folded, and header comments concealed", function(world)
  world:write("a.txt", "first\nsecond\nthird\n")
  local ed = world:chat({ ui = { tool_result_display = "full" } })
  ed:cmd("set lines=50")
  local read =
    { blocks = { { thinking = "Plan one.\nPlan two." }, { tool = "Read", input = { file_path = "a.txt" } } } }
  ed:turn("Hello", read, t.call("Read", { file_path = "gone.txt" }), "It is **short**, says `a.txt`.")
  ed:cmd("normal! Gzb")
  local screen = ed:see("first  +2 lines")
  for _, shown in ipairs({ "▸ Settings", "┊ Plan one.  +1 line", "✗ ", "It is short, says a.txt.", "<CR> sends" }) do
    t.has(screen, shown)
  end
  for _, hidden in ipairs({ "session_id", "Plan two", "third", "<!--" }) do
    t.lacks(screen, hidden)
  end
  t.has(screen:match("[^\n]*"), "sonnet · code · $0.0")
end)

t.test("a long chat is folded to its start, and a fold that was opened stays open", function(world)
  local ed = chat_file(world, ("## User\n\nQ\n\n## Assistant\n\n┊ One\n┊ Two\n\nA\n\n"):rep(300))
  t.wait("the first fold", function()
    return ed:eval("foldclosed(12)") == 11
  end)
  t.eq(ed:eval("len(filter(range(1, line('$')), {_, row -> foldclosed(row) == row}))"), 301)
  ed:cmd("11foldopen")
  ed:turn("More", { blocks = { { thinking = "Three" }, "Done." } })
  t.eq(ed:eval("[foldclosed(11), foldlevel(11), foldclosed(search('Three', 'nw')) > 0]"), { -1, 1, 1 })
end)

t.test("code is coloured in its language, and an open fence ends at the next message", function(world)
  local ed =
    chat_file(world, "## Assistant\n\n```py\nimport os\n```\n\n**Bold** a*b*c src/**/*.rs\n\n```nonsense\n# open")
  t.wait("the language", function()
    ed:screen()
    return group_at(ed, "import") == "pythonInclude"
  end)
  t.eq(
    { group_at(ed, "Bold"), group_at(ed, "# open"), group_at(ed, "## User") },
    { "vibingBold", "vibingFence", "vibingUser" }
  )
  t.has(ed:screen(), "Bold a*b*c src/**/*.rs")
end)

t.test("the end of a long fence, and what follows it, are coloured without reading from the top", function(world)
  local ed =
    chat_file(world, "## Assistant\n\n" .. ("```text\n" .. ("# code\n"):rep(150) .. "```\n\n"):rep(20) .. "# Prose")
  t.eq(group_at(ed, "# Prose"), "vibingHeading")
  t.eq(ed:eval("synIDattr(synID(line('$') - 700, 1, 1), 'name')"), "vibingFence")
end)

t.test("a command that waits for approval is shown with every character", function(world)
  local ed = world:chat({ permissions = { ask = { "Bash" } } })
  world.server:add(t.call("Bash", { command = "echo `id` **a** *b*" }))
  ed:send("Run it")
  ed:wait_state("waiting")
  t.has(ed:see("│ echo `id` **a** *b*"), "● waiting")
  t.eq({ group_at(ed, "Approve?"), group_at(ed, "[gy]") }, { "vibingQuestion", "vibingKey" })
end)

t.test("a title is text in the window bar", function(world)
  local ed = world:chat()
  ed:turn("/title 100%{execute('let g:ran=1')} 日本語")
  ed:see(" 100%{execute('let g:ran=1')} 日本語")
  t.eq(ed:eval("exists('g:ran')"), 0)
  t.wait("the fold to hold the new key and the closing line", function()
    return ed:eval("getline(foldclosedend(1))") == "---"
  end)
end)

t.test("wrapping follows the option, and no option reaches another buffer", function(world)
  world:write("a.txt", "text\n")
  local names =
    "[&wrap, &linebreak, &breakindent, &conceallevel, &winbar, &winhl, &fillchars, &foldtext, &foldminlines, &cot]"
  for wrap, expected in pairs({ on = { 1, 1 }, off = { 0, 0 }, nvim = { 1, 0 } }) do
    local ed = world:editor({ ui = { wrap = wrap } })
    local before = ed:eval(names)
    ed:chat()
    t.eq(ed:eval("[&wrap, &linebreak]"), expected)
    t.eq(ed:eval((names:gsub("&", "&g:"))), before)
    for _, command in ipairs({ "split a.txt", "close | new", "close | edit b.txt" }) do
      ed:cmd(command)
      t.eq(ed:eval(names), before)
    end
  end
end)

t.test("what a FileType autocommand sets is kept, however the chat is opened", function(world)
  world:write("a.vibing", "---\nsession_id: s\n---\n\n## User\n")
  for _, command in ipairs({ "VibingChat", "VibingChat a.vibing", "edit a.vibing" }) do
    local ed = world:editor()
    ed:cmd("autocmd FileType vibing setlocal nofoldenable conceallevel=0")
    ed:cmd(command)
    ed:cmd("VibingToggleChat")
    ed:cmd("VibingToggleChat")
    t.eq(ed:eval("[&foldenable, &conceallevel, &linebreak]"), { 0, 0, 1 })
    t.eq(ed:lua([[return vim.treesitter.language.get_lang("vibing")]]), "markdown")
  end
end)

t.test("the gradient moves while a turn runs, and then goes", function(world)
  for _, enabled in ipairs({ true, false }) do
    local ed =
      world:chat({ ui = { gradient = { enabled = enabled, colors = { "#000000", "#0000ff" }, interval = 10 } } })
    ed:cmd("setlocal number")
    world.server:add(t.stall("Working"))
    ed:send("Go")
    ed:wait_text("Working")
    t.has(ed:screen(), "● running")
    local shades = {}
    t.wait("three shades", function()
      shades[ed:eval("&winhighlight")] = true
      return not enabled or vim.tbl_count(shades) >= 3
    end)
    t.eq(ed:eval("&winhighlight"):find("LineNr") ~= nil, enabled)
    t.eq(ed:lua([[return vim.api.nvim_get_hl(0, { name = "VibingGradient10" }).fg]]), enabled and 0xff or nil)
    ed:keys("<C-c>")
    ed:wait_state("idle")
    t.lacks(ed:eval("&winhighlight"), "LineNr")
  end
end)

t.test("the view follows the stream only while the cursor is at the end", function(world)
  local ed = world:chat()
  ed:turn("First", ("line\n"):rep(60) .. "The end")
  t.has(ed:screen(), "The end")
  t.eq(ed:eval("winline() == winheight(0)"), 1)
  world.server:add({ blocks = { ("more\n"):rep(60) }, fault = { kind = "stall", after = -1 } })
  ed:send("Second")
  world.server:request(2)
  ed:cmd("call search('^First', 'w') | normal! zt")
  local view = ed:eval("[line('.'), line('w0')]")
  world.server:release()
  ed:wait_state("idle")
  t.eq(ed:eval("[line('.'), line('w0')]"), view)
end)

t.test("]] and [[ go from turn to turn, past quoted headers, and g? lists the keys", function(world)
  local ed = chat_file(world, "## User\n\nA\n\n## Assistant\n\n```\n## User\n```\n\n## User\n\nB\n\n## Assistant\n\nC")
  for keys, row in vim.spairs({ ["G3[["] = 5, ["gg]]]]"] = 15, ["gg9]]"] = 23 }) do
    ed:keys(keys)
    t.eq(ed:eval("line('.')"), row)
  end
  ed:keys("g?")
  t.has(ed:text(), "Delete the turn under the cursor")
  ed:keys("q")
  t.eq(ed:eval("[winnr('$'), &filetype]"), { 1, "vibing" })
end)

t.test("]q keeps the chat in view", function(world)
  world:write("a.txt", "one\ntwo\n")
  local ed = world:editor()
  local chat = ed:chat("right")
  ed:cmd("call setqflist([{'filename': 'a.txt', 'lnum': 1}, {'filename': 'a.txt', 'lnum': 2}])")
  ed:keys("]q")
  t.eq(ed:eval(("[getline('.'), bufwinnr(%d)]"):format(chat)), { "two", 2 })
end)

t.test("]q with nowhere to go leaves the cursor in the chat", function(world)
  local ed = world:editor()
  local chat = ed:chat("right")
  ed:keys("]q")
  ed:wait_message("No Errors")
  t.eq(ed:buf(), chat)
end)

t.test("plugins hear of a reply's last words, also in a window that is not current", function(world)
  local ed = world:editor()
  local chat = ed:chat("right")
  ed:cmd("autocmd TextChanged <buffer> let g:seen = join(getline(1, '$'))")
  world.server:add(t.stall("Half"))
  ed:send("Go")
  ed:wait_text("Half")
  ed:cmd("wincmd p")
  world.server:release()
  ed:wait_state("idle")
  t.wait("TextChanged", function()
    return ed:eval("get(g:, 'seen')") == ed:text(chat):gsub("\n", " ")
  end)
end)

t.test("a cost of under half a cent is not shown as nothing", function(world)
  local ed = world:chat()
  ed:turn("Hello", { blocks = { "Hi." }, usage = { input_tokens = 10, cache_creation_input_tokens = 0 } })
  ed:see("code · <$0.01")
end)

t.test("diff mode's fold of unchanged turns is not called the settings", function(world)
  local ed = chat_file(world, ("## User\n\nA\n\n## Assistant\n\nB\n\n"):rep(3))
  world:write("b.txt", world:read("a.vibing") .. "more\n")
  ed:cmd("vertical diffsplit b.txt | wincmd p")
  t.has(ed:eval("foldtextresult(1)"), "---  +")
end)

t.test("the window stays full when a long approval goes away", function(world)
  local ed = world:chat({ permissions = { mode = "default" } })
  world.server:add(t.call("Write", { file_path = "a.txt", content = ("line\n"):rep(30) }), "Done.")
  ed:send("Go")
  ed:see("[gy] yes")
  ed:keys("gy")
  assert(t.count(ed:see("Done."), "+ line") > 3, "the window has scrolled past the call")
end)
