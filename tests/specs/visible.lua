-- What a chat shows of the work, and how it gets the user's attention.
local t = require("harness")

local function call(tool, input)
  return { tool = tool, input = input }
end

local function tasks(first, second)
  local function task(name, status)
    return { content = name, activeForm = name, status = status }
  end
  return t.call("TodoWrite", { todos = { task("Look", first), task("Mend", second) } })
end

local function wide(world, opts)
  local ed = world:editor(opts)
  ed:cmd("set columns=120 lines=60")
  ed:chat()
  return ed
end

t.test("results are true summaries with relative paths, and K shows all", function(world)
  world:write("src/a.txt", ("line\n"):rep(691) .. "last\n")
  local ed, path = wide(world), world:path("src/a.txt")
  ed:turn("Go", {
    blocks = {
      call("Read", { file_path = path, limit = 1000 }),
      call("Edit", { file_path = path, old_string = "last", new_string = "final\nword" }),
      call("Bash", { command = "seq 101 160" }),
      call("Bash", { command = "seq 200; printf 'early\\rbroken'; exit 3" }),
    },
  }, "Done.")
  local screen = ed:see("gp reviews")
  for _, shown in ipairs({
    "Read(src/a.txt)",
    "692 lines",
    "+2 -1",
    "last",
    "final",
    "Exit code 0",
    "160",
    "Exit code 3",
    "broken",
  }) do
    t.has(screen, shown)
  end
  for _, hidden in ipairs({ "     102", "earlybroken", "Not checked" }) do
    t.lacks(screen, hidden)
  end
  t.lacks(ed:text(), world.project)
  t.lacks(ed:text(), "gp reviews")
  ed:see("src/a.txt +2 -1")
  ed:cmd("call search('Exit code 0', 'b')")
  ed:keys("K")
  ed:see("102")
  ed:keys("q:VibingAccept<CR>")
  ed:see("Modified Files reviewed")
end)

t.test("there is one task list, and the bar shows the time", function(world)
  local ed = wide(world)
  world.server:add(tasks("in_progress", "pending"), tasks("completed", "in_progress"), t.stall("Nearly"))
  ed:send("Go")
  t.eq(t.count(ed:wait_text("Nearly"), "Mend"), 1)
  t.wait("the clock to go on", function()
    return ed:screen():find("running [1-9]%d?s")
  end)
  world.server:release()
  ed:wait_state("idle")
  t.eq({ t.count(ed:text(), "Mend"), t.count(ed:text(), "✅ Look") }, { 1, 1 })
end)

t.test("an approval is short, K says why, and a message refuses it", function(world)
  local ed = wide(world, { permissions = { ask = { "Bash" } } })
  local later = call("Write", { file_path = "later", content = "" })
  world.server:add({ blocks = { call("Bash", { command = "touch made" }), later } }, "Done.")
  ed:send("Go")
  t.lacks(ed:see("[K] why"), "Always allow")
  ed:keys("K")
  ed:see("Always allow")
  ed:keys("q")
  ed:send("Use the Makefile")
  ed:wait_state("idle")
  t.eq({ world.server:last():results()[1].is_error, world:read("made"), world:read("later") }, { true })
  t.has(world.server:last():json(), "Use the Makefile")
end)

t.test("a chat says that it has ended only if it is hidden, or has no focus", function(world)
  local ed = world:chat()
  ed:turn("Go", "Done.")
  t.lacks(ed:messages(), "has finished")
  ed:cmd("doautocmd FocusLost")
  ed:turn("Go", "Done.")
  ed:wait_message("The chat has finished")
  ed:cmd("doautocmd FocusGained")
  world.server:add(t.stall("Working"))
  ed:send("Go")
  ed:wait_text("Working")
  ed:keys("q")
  world.server:release()
  ed:wait_message("A hidden chat has finished")
end)

t.test("a side chat at 80 columns has no inherited columns, and wraps no path", function(world)
  local ed = world:editor()
  ed:cmd("set number relativenumber signcolumn=yes")
  local breakat = ed:eval("&breakat")
  ed:chat("right")
  ed:turn("Go", "The fault is in some/long-name.file.py today.")
  ed:see("long-name.file.py")
  t.eq(ed:eval("getwininfo(win_getid())[0].textoff"), 0)
  ed:chat("right")
  t.eq(ed:eval("winnr('$')"), 2)
  ed:keys("q")
  t.wait("'breakat' to be restored", function()
    return ed:eval("&breakat") == breakat
  end)
  t.eq(ed:eval("[&number, &signcolumn]"), { 1, "yes" })
end)

t.test("a path, the buffer, the selection and the terminal can be mentioned", function(world)
  world:write("a.txt", "alpha\nbeta\ngamma\n")
  world:write("src/b.txt", "bravo\n")
  local ed = world:editor({ chat = { auto_context = false } })
  ed:cmd("terminal echo terminal-text; cat")
  ed:wait_text("terminal-text")
  ed:cmd("edit a.txt | call setline(3, 'unsaved')")
  ed:keys("jV<Esc>")
  ed:chat("right")
  local text = ed:turn("See @selection, @src/b.txt and @terminal. Ask @someone", "Seen."):json()
  for _, sent in ipairs({ "beta", "bravo", "terminal-text", "@someone" }) do
    t.has(text, sent)
  end
  t.lacks(text, "alpha")
  t.has(ed:turn("And @buffer", "Seen."):text(), "alpha\nbeta\nunsaved")
end)

t.test("/model opens a picker", function(world)
  local ed = world:chat()
  ed:will_pick("opus")
  ed:send("/model")
  ed:wait_text("model: opus")
  t.has(table.concat(ed:lua("return _G.menu"), "\n"), "sonnet (current)")
end)

t.test("gf follows Markdown links, and a bare name with a line", function(world)
  world:write("src/deep/name.py", ("pass\n"):rep(20))
  world:write("src/a b.md", ("text\n"):rep(20))
  local ed = world:editor()
  ed:chat("right")
  world:write("b.md", "")
  world:write("app/[id]/page.tsx", ("code\n"):rep(20))
  ed:turn(
    "Go",
    "[Here:4](src/deep/name.py), see name.py:12\n\n[the notes](src/a%20b.md#L7), `a b.md:3`, `app/[id]/page.tsx:5`."
  )
  for needle, place in pairs({
    ["name.py:12"] = "name.py:12",
    ["Here"] = "name.py:4",
    ["the notes"] = "a b.md:7",
    ["b.md:3"] = "a b.md:3",
    ["page"] = "page.tsx:5",
  }) do
    ed:cmd(("wincmd b | call search('%s', 'bw')"):format(needle))
    ed:keys("gf")
    t.wait(place, function()
      return ed:eval("expand('%:t') .. ':' .. line('.')") == place
    end)
  end
end)

t.test("the toggle opens the latest chat after a restart, and floats where no split fits", function(world)
  local ed = world:chat()
  ed:turn("Remember me", "Yes.")
  ed:quit()
  ed = world:editor()
  ed:cmd("VibingToggleChat")
  ed:wait_text("Remember me")
  ed:cmd("enew | exe 'silent! ' .. repeat('vsplit | silent! ', 60) .. 'redraw'")
  ed:chat("right")
  t.eq(ed:lua("return vim.api.nvim_win_get_config(0).relative"), "editor")
end)

t.test("a secret that a terminal has wrapped is masked in every row", function(world)
  local token = "ghp_" .. ("a1B2c3D4e5"):rep(3) .. "zYxWvU"
  world:write("out", ("%s %s\n%s %s\nthe end\n"):format(("x"):rep(37), token, ("y"):rep(9), token))
  local ed = world:editor()
  ed:cmd("40vsplit | terminal cat out; cat")
  ed:wait_text("the end")
  ed:cmd("wincmd p")
  ed:chat()
  local text = ed:turn("@terminal", "Seen."):json()
  t.has(text, "the end")
  t.lacks(text, "a1B2c3")
  t.lacks(text, "zYxWvU")
end)

t.test("a narrow bar leaves out whole details", function(world)
  local ed = world:editor()
  ed:chat("right")
  world.server:add(t.call("Glob", { pattern = "*" }), t.stall("Working"))
  ed:send("Go")
  ed:see("Working")
  assert(ed:screen():match("[^\n]*"):find("running %d+s  code · <?%$0%.01$"))
end)

t.test("build output does not bury the modified files, and a reject still removes it", function(world)
  world:write(".gitignore", "*.o\n")
  world:commit()
  local ed = world:chat()
  ed:use("Bash", { command = "touch a.c 1.o 2.o 3.o 4.o" })
  t.has(ed:text(), "### Modified Files\n\na.c\n\n")
  ed:cmd("VibingReject")
  ed:wait_message("Reverted 5 files")
end)
