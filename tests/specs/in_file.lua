-- Reviewing hunks in their file, and one turn at a time.
local t = require("harness")

local function lines(changes)
  local text = {}
  for number = 1, 30 do
    text[number] = (changes or {})[number] or ("value " .. number .. " is old")
  end
  return table.concat(text, "\n") .. "\n"
end

local function edit(name, number)
  local line = ("value %d is "):format(number)
  return { tool = "Edit", input = { file_path = name, old_string = line .. "old", new_string = line .. "new" } }
end

local function changed(...)
  local changes = {}
  for _, number in ipairs({ ... }) do
    changes[number] = ("value %d is new"):format(number)
  end
  return lines(changes)
end

-- The agent has changed lines 3 and 12 of a.txt, which is shown, and line 5 of b.txt.
local function start(world, opts, prepare)
  world:write("a.txt", lines())
  world:write("b.txt", lines())
  local ed = world:editor(opts)
  ed:cmd("set columns=160 lines=40 | edit a.txt | " .. (prepare or ""))
  local chat = ed:chat("right")
  ed:turn("Go", { blocks = { edit("a.txt", 3), edit("a.txt", 12), edit("b.txt", 5) } }, "Done.")
  ed:cmd("wincmd p")
  return ed, chat
end

local function wait_at(ed, place)
  t.wait("the cursor at " .. place, function()
    return ed:eval("expand('%:t') .. ':' .. line('.')") == place
  end)
end

local function marked(ed, group)
  return ed:lua(
    [[local group, found = ..., {}
    for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true })) do
      if mark[4].hl_group == group then
        table.insert(found, vim.api.nvim_buf_get_text(0, mark[2], mark[3], mark[4].end_row, mark[4].end_col, {})[1])
      end
    end
    return found]],
    group
  )
end

t.test("hunks are marked in their file, with removed lines, changed words and a hint", function(world)
  local ed = start(world)
  assert(ed:see("]v next  1/2"):find("\nvalue 3 is old[^\n]*\nvalue 3 is new"))
  t.eq(marked(ed, "VibingDiffAdd"), { "value 3 is new", "value 12 is new" })
  t.eq(marked(ed, "VibingDiffAddWord"), { "new", "new" })
  t.eq(ed:text() .. "\n", changed(3, 12))
  ed:keys("]v")
  ed:see("dp accept  do reject  dc comment")
  ed:keys(":vertical resize 30<CR>l")
  ed:see("\n dp accept  do reject")
end)

t.test("keys go through the hunks across files, and act on each though they are typed ahead", function(world)
  local ed, chat = start(world)
  ed:see("]v next")
  ed:keys("]vdo]vdp]v")
  wait_at(ed, "b.txt:5")
  t.eq(world:read("a.txt"), changed(12))
  ed:see("dc comment")
  ed:lua([[vim.ui.input = function(_, done) done("Why?") end]])
  ed:keys("dc")
  ed:wait_text("- `b.txt:5`: Why?", chat)
  ed:cmd("VibingReject")
  world:wait_file("b.txt", lines())
  t.eq(world:read("a.txt"), changed(12))
  t.wait("the keys to go", function()
    return ed:eval("maparg('do', 'n')") == ""
  end)
  t.eq(marked(ed, "VibingDiffAdd"), {})
end)

t.test("a range acts on the hunks that it touches, wherever typing has moved them", function(world)
  local ed = start(world)
  ed:see("]v next")
  ed:keys("ggOmine<CR>too<Esc>")
  ed:cmd("14VibingReject")
  t.wait("the reject", function()
    return ed:text() .. "\n" == "mine\ntoo\n" .. changed(3)
  end)
  ed:cmd("20VibingAccept")
  ed:wait_message("There is no pending hunk here")
  ed:cmd("write | %VibingAccept")
  t.wait("the marks to go", function()
    return #marked(ed, "VibingDiffAdd") == 0
  end)
  ed:cmd("VibingReject")
  world:wait_file("b.txt", lines())
  t.eq(world:read("a.txt"), "mine\ntoo\n" .. changed(3))
end)

t.test("no key of the user's or of another plugin is shadowed", function(world)
  local maps =
    [[exe "nnoremap do :let g:mine = 1<CR>" | exe "nnoremap <buffer> dp x" | exe "nmap ]a <Plug>(vibing-next-hunk)"]]
  local ed = start(world, nil, maps)
  ed:see("]a next")
  t.eq(ed:eval("[maparg(']v', 'n'), maparg('dp', 'n'), maparg(']c', 'n')]"), { "", "x", "" })
  ed:keys("]a")
  ed:see([[\a accept  \r reject]])
  ed:keys([[do\r]])
  world:wait_file("a.txt", changed(12))
  t.eq(ed:eval("g:mine"), 1)
end)

t.test("marks can be turned off, and the window beside the chat can follow the agent", function(world)
  local ed = start(world, { review = { in_buffer = false, follow = true } })
  wait_at(ed, "b.txt:5")
  t.eq({ marked(ed, "VibingDiffAdd"), ed:eval("maparg('do', 'n')") }, { {}, "" })
  ed:cmd(".VibingReject")
  world:wait_file("b.txt", lines())
end)

t.test("a middle turn is reviewed and rejected, and the later one stays", function(world)
  world:write("a.txt", lines())
  local ed = world:chat()
  for _, number in ipairs({ 3, 4, 20 }) do
    ed:turn("Change " .. number, { blocks = { edit("a.txt", number) } }, "Done.")
  end
  ed:cmd("call search('^Change 4$', 'b') | VibingPreview turn")
  ed:see("M a.txt")
  ed:keys("<CR>")
  t.lacks(ed:wait_text("value 4 is new"), "value 20 is")
  ed:keys("q")
  ed:wait_text("Change 4")
  ed:cmd("VibingReject turn")
  world:wait_file("a.txt", changed(3, 20))
  ed:cmd("call cursor('$', 1) | VibingReject turn")
  world:wait_file("a.txt", changed(3))
  ed:cmd("VibingReject tern")
  ed:wait_message("Unknown argument `tern`")
end)

t.test("a reject in a file is undone by u, or by ! whichever chat's it was", function(world)
  local ed = start(world)
  ed:chat("right")
  ed:turn("Go", { blocks = { edit("a.txt", 20) } }, "Done.")
  ed:cmd("wincmd p | 3VibingReject")
  world:wait_file("a.txt", changed(12, 20))
  ed:wait_message("Reverted")
  ed:cmd("VibingReject!")
  world:wait_file("a.txt", changed(3, 12, 20))
  ed:see("/3")
  ed:keys("12Gdo")
  ed:see("/2")
  ed:keys("u")
  ed:see("/3")
  ed:cmd("write | %VibingReject")
  world:wait_file("a.txt", lines())
end)

t.test("accepting a turn takes in what it has overwritten, so that the rest can be rejected", function(world)
  world:write("a.txt", lines())
  local ed = world:chat()
  ed:turn("First", { blocks = { edit("a.txt", 3), edit("a.txt", 20) } }, "Done.")
  ed:use("Edit", { file_path = "a.txt", old_string = "3 is new", new_string = "3 is newer" })
  ed:cmd("VibingAccept turn")
  ed:wait_message("Accepted")
  ed:cmd("VibingReject")
  world:wait_file("a.txt", lines({ [3] = "value 3 is newer" }))
end)
