local t = require("harness")

local function replace(text)
  return t.call("ReplaceSelection", { text = text })
end

local function insert(text)
  return t.call("InsertAfter", { text = text })
end

-- The step, held back until the server is released.
local function held(step)
  return vim.tbl_extend("error", step, { fault = { kind = "stall", after = 0 } })
end

local function open(world, text, opts, name)
  world:write(name or "a.txt", text)
  local ed = world:editor(opts)
  ed:cmd("edit " .. (name or "a.txt"))
  ed:cmd([[nmap gs <Plug>(vibing-inline)]])
  ed:cmd([[xmap gs <Plug>(vibing-inline)]])
  return ed
end

-- Types `keys`, answers with the steps, and waits for the end. Returns the last request.
local function act(ed, keys, ...)
  local server = ed.world.server
  local count = #server.requests + select("#", ...)
  server:add(...)
  ed:keys(keys)
  server:request(count)
  ed:wait_state("idle")
  t.eq(server:last(), server.requests[count])
  return server.requests[count]
end

local function selected(request)
  return request:text():match("The selection[^\n]*\n```%w*\n(.-)\n```")
end

local function records(world)
  return vim.fn.glob(world.home .. "/.local/share/nvim/vibing/inline/*/inline-*.vibing", false, true)
end

t.test("a result that brings an error gets one more request, and keeps its indent", function(world)
  local source = "def f():\n    return 1\n"
  local ed = open(world, source, nil, "a.py")
  local last = act(ed, ":2VibingInline fix<CR>", replace("return (2"), replace("    return (3"))
  t.has(last:results()[1].text, "New errors:\na.py:")
  t.eq(ed:text(), "def f():\n    return (3")
  ed:wait_message("The result has an error")
  ed:keys("u")
  t.eq(ed:text() .. "\n", source)
  act(ed, "gg:VibingInline feat<CR>", insert("    x = = 1\n"), replace("    x = 1\n"))
  t.eq(ed:text(), "def f():\n    x = 1\n    return 1")
  act(ed, ":3VibingInline fix<CR>", replace("return x"))
  t.eq(ed:text(), "def f():\n    x = 1\n    return x")
end)

t.test("a selection by character is replaced exactly", function(world)
  local ed = open(world, "")
  local cases = {
    { "a日本語b", "0lvl:VibingInline fix<CR>", "日本", "aX語b" },
    { "a日本語b", "0llvh:VibingInline fix<CR>", "日本", "aX語b" },
    { "a日本語b\nnext", "gg0llv$:VibingInline fix<CR>", "本語b", "a日X\nnext" },
    { "a日本😀e\204\129b", "0llvll<Cmd>VibingInline fix<CR>", "本😀e\204\129", "a日Xb" },
    { "ab\ncd\nef", "gg0lvjj0:VibingInline fix<CR>", "b\ncd\ne", "aXf" },
    { "f(one, two)", "0gsi(fix<CR>", "one, two", "f(X)" },
    { "a日本語b", ":set selection=exclusive<CR>0lvll:VibingInline fix<CR>", "日本", "aX語b" },
    { "a日本語b", "0lvllgsfix<CR>", "日本", "aX語b" },
    { "one two", "0gsefix<CR>", "one", "X two" },
  }
  for _, case in ipairs(cases) do
    ed:set_text(case[1])
    t.eq({ selected(act(ed, case[2], replace("X"))), ed:text() }, { case[3], case[4] })
  end
end)

t.test("a typed range means whole lines, whatever the old Visual marks", function(world)
  local ed = open(world, "one\ntwo\nthree\nfour\n")
  ed:cmd("xnoremap gf :VibingInline fix<CR>")
  t.eq(selected(act(ed, "2Glvj<Esc>:2,3VibingInline fix<CR>", replace("2\n3\n"))), "two\nthree")
  t.eq(ed:text(), "one\n2\n3\nfour")
  t.eq(selected(act(ed, "u2G0lvjgf", replace("-"))), "wo\nth")
  t.eq(selected(act(ed, "u2G0lvj<Esc>:2,3VibingInline fix<CR>", replace(""))), "two\nthree")
  t.eq(ed:text(), "one\nfour")
  ed:cmd("VibingReject")
  ed:wait_message("Reverted")
  t.eq(ed:text(), "one\ntwo\nthree\nfour")
end)

t.test("a block is read and replaced by screen column", function(world)
  local ed = open(world, "abcd\nあcd\nabcd\n")
  t.eq(selected(act(ed, "gg0ll<C-v>jjl:VibingInline fix<CR>", replace("X\nY\nZ"))), "cd\ncd\ncd")
  t.eq(ed:text(), "abX\nあY\nabZ")
  ed:set_text("abcde\na\nabcde")
  local request = act(ed, "gg0ll<C-v>jjlgsfix<CR>", replace("1\n2"), replace("X"))
  t.has(request:results()[1].text, "The block has 3 rows")
  t.eq(ed:text(), "abXe\na X\nabXe")
  ed:set_text("abcdef\nabc")
  t.eq(selected(act(ed, "gg0l<C-v>j$:VibingInline fix<CR>", replace("1\n2\n"))), "bcdef\nbc")
  t.eq(ed:text(), "a1\na2")
end)

t.test("one request holds the surroundings, cursor and diagnostics, and the file is not saved", function(world)
  local ed = open(world, "above\r\n```bad\r\nbelow\r\n", { language = { chat = "de", inline = "ja" } })
  ed:lua([[vim.diagnostic.set(vim.api.nvim_create_namespace("t"), 0, {
    { lnum = 1, col = 0, message = "bad is bad" }, { lnum = 2, col = 0, message = "elsewhere" } })]])
  local text = act(ed, [[2G0l:.VibingInline fix "keep it short"<CR>]], replace("good\r\nfine\n")):text()
  for _, part in ipairs({ "a.txt:2,", "line 2, character 2", "above", "````text\n```bad\n````", "below", "Japanese" }) do
    t.has(text, part)
  end
  t.has(text, "line 2: error: bad is bad")
  t.lacks(text, "elsewhere")
  t.eq(text:match("[^\n]*\n[^\n]*$"), "Fix what is wrong in this code.\nkeep it short")
  t.eq({ world:read("a.txt"), ed:status().tokens > 0 }, { "above\r\n```bad\r\nbelow\r\n", true })
  ed:cmd("write")
  t.eq(world:read("a.txt"), "above\r\ngood\r\nfine\r\nbelow\r\n")
end)

t.test("one u undoes the action alone, and registers, marks and the cursor stay", function(world)
  local ed = open(world, "one\ntwo\nthree\nfour\n")
  local both = { blocks = { replace("ONE\ntwo\nTHREE").blocks[1], insert("more").blocks[1] } }
  world.server:add(held(both))
  ed:keys("yyma2Gmb3GlmC4Gmd:1,3VibingInline refactor<CR>GAx<Esc>")
  world.server:request(1)
  world.server:release()
  ed:wait_state("idle")
  t.eq(ed:text(), "ONE\ntwo\nTHREE\nmore\nfourx")
  local state = [=[[@", line("'a"), line("'b"), line("'C"), col("'C"), line("'d"), line("."), col(".")]]=]
  t.eq(ed:eval(state), { "one\n", 1, 2, 3, 2, 5, 5, 5 })
  local marks = [[return #vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, {})]]
  t.eq(ed:lua(marks), 3)
  ed:keys("u")
  t.eq(ed:text(), "one\ntwo\nthree\nfourx")
  t.eq(ed:lua(marks), 0)
end)

t.test("queued actions run in order, and follow their text", function(world)
  local ed = open(world, "1\n2\n3\n4\n5\n6\n7\n8\n9\n")
  world.server:add(held(replace("2\na\nb\nc")), replace("eight"), replace("EIGHT"))
  t.eq(ed:lua([[vim.cmd("2VibingInline fix") return require("vibing").status().state]]), "running")
  ed:cmd("8VibingInline feat")
  ed:cmd("8VibingInline shout")
  world.server:request(1)
  t.has(ed:screen(), "8  ◌ feat · queued")
  ed:keys("ggOtop<Esc>")
  t.eq(world.server:last(), world.server.requests[1])
  world.server:release()
  ed:wait_state("idle")
  t.eq(ed:eval("getline(11, 13)"), { "7", "EIGHT", "9" })
  t.has(world.server:request(2):text(), "a.txt:12,")
  t.eq(selected(world.server:request(3)), "eight")
  t.lacks(ed:screen(), "◌")
end)

t.test("a changed, deleted or wiped target stops with a message, and the queue goes on", function(world)
  local ed = open(world, "one\nsame\nsame\nlast\n")
  local buf = ed:buf()
  world.server:add(held(replace("the model's work")), replace("LAST"))
  ed:cmd("1VibingInline fix")
  ed:cmd("2VibingInline fix")
  ed:cmd("new | call setline(1, 'doomed') | exe '1VibingInline fix' | bwipeout!")
  ed:cmd("4VibingInline fix")
  world.server:request(1)
  ed:keys("2GddggA!<Esc>")
  ed:wait_text("one!")
  world.server:release()
  ed:wait_state("idle")
  t.eq({ ed:buf(), ed:text(), #world.server.requests }, { buf, "one!\nsame\nLAST", 2 })
  t.has(ed:messages(), "Conflict: the text at line 1 has changed")
  t.has(ed:messages(), "was deleted")
  t.has(ed:messages(), "the buffer was closed")
  t.has(ed:screen(), "the model's work")
end)

t.test("the operator asks once, and . repeats it", function(world)
  local ed = open(world, "a\nb\n\nc\nd\n\ne\nf\n")
  act(ed, "jgsipreturn a Result<CR>", replace("A\nb"))
  t.eq(ed:eval("line('.')"), 2)
  world.server:add(held(replace("C")), replace("E"))
  ed:keys("4G.7G.gg10Ox<Esc>")
  t.has(world.server:request(2):text(), "return a Result")
  ed:wait_text("x\nx")
  world.server:release()
  ed:wait_state("idle")
  t.eq(ed:text(), ("x\n"):rep(10) .. "A\nb\n\nC\n\nE")
  ed:keys("gsip<Esc>")
  t.eq({ ed:status().state, world.server:last() }, { "idle", world.server.requests[3] })
end)

t.test("with no range the text goes in at the cursor, also in an unnamed buffer", function(world)
  local ed = world:editor()
  act(ed, ":VibingInline write a table test<CR>", insert("f()\nend\n"))
  t.eq(ed:text(), "f()\nend")
  act(ed, "gg0l:VibingInline arguments<CR>", insert("x"))
  act(ed, "gg0:VibingInline a body<CR>", replace("  body"))
  t.eq(ed:text(), "f(x)\n  body\nend")
  ed:cmd("VibingReject")
  ed:wait_message("Reverted")
  t.eq(ed:text(), "f(x)\nend")
end)

t.test("an operator that was given up leaves . as it was, and an empty text object is a place", function(world)
  local ed = open(world, "f() g()\n")
  act(ed, "gsi(arguments<CR>", replace("a"))
  ed:keys("gs<Esc>")
  t.eq(ed:eval("mode(1)"), "n")
  act(ed, "$.", replace("b"))
  t.eq(ed:text(), "f(a) g(b)")
end)

t.test("a change that lands in Insert mode is an undo step of its own", function(world)
  local ed = open(world, "one two\n")
  world.server:add(held(replace("1")))
  ed:keys("gsefix<CR>A th")
  world.server:request(1)
  ed:wait_text("two th")
  world.server:release()
  ed:wait_state("idle")
  ed:keys("ree<Esc>")
  t.eq(ed:text(), "1 two three")
  ed:keys("uu")
  t.eq(ed:text(), "one two th")
end)

t.test("any selection is what Vim would yank, and is replaced as Vim would", function(world)
  local problem = world:editor():lua([[
    math.randomseed(5)
    local pieces = { "a", "b", " ", "\t", "語", "😀", "e\204\129", "\n", "\n" }
    local function random_text(length)
      return table.concat(vim.tbl_map(function() return pieces[math.random(#pieces)] end, vim.fn.range(length)))
    end
    local function text() return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), "\n") end
    local function go() return ("%dG%d|"):format(math.random(vim.fn.line("$")), math.random(8)) end
    local targets = require("vibing.inline.target")
    for _ = 1, 1000 do
      vim.o.selection = math.random(2) == 1 and "inclusive" or "exclusive"
      local old, new = "x" .. random_text(20):gsub("\n", "x\nx"), random_text(math.random(0, 8)) .. "y"
      vim.api.nvim_buf_set_lines(0, 0, -1, true, vim.split(old, "\n"))
      local keys = go() .. (math.random(3) == 1 and "V" or "v") .. go()
      vim.cmd("silent normal! " .. keys .. "y")
      local args = { range = 2, line1 = vim.fn.line("'<"), line2 = vim.fn.line("'>") }
      local selection = require("vibing.inline.selection").of_command(args, "cursor")
      local target, span = targets.new(selection), selection.spans[1]
      local start = vim.api.nvim_buf_get_offset(0, span.row) + span.col
      local expected = old:sub(1, start) .. new .. old:sub(start + #target.text + 1)
      local exact = target.text:gsub("\n$", "") == vim.fn.getreg('"'):gsub("\n$", "")
      require("vibing.inline.edit").put(target, selection.spans, true, new)
      if not exact or text() ~= expected or target.text ~= new then
        return vim.inspect({ old, keys, vim.o.selection, vim.fn.getreg('"'), new, text() })
      end
      targets.release(target)
    end]])
  t.eq(problem, nil)
end)

t.test("the picker runs an action with its instruction, or nothing", function(world)
  local ed = open(world, "one two\n")
  ed:keys("ve:VibingInline<CR><Tab>never<C-c>")
  t.eq({ ed:eval("winnr('$')"), ed:eval("mode()"), ed:status().state }, { 1, "n", "idle" })
  local request = act(ed, "0wve:VibingInlineAction<CR>j<Down><Tab>no loops<S-Tab>j<CR>", replace("2"))
  t.has(request:text(), "Make this code clearer, and keep its behaviour.\nno loops")
  t.eq({ ed:text(), ed:eval("winnr('$')"), ed:eval("col('.')") }, { "one 2", 1, 5 })
  t.eq(ed:eval([[getcompletion("'<,'>VibingInline f", "cmdline")]]), { "fix", "feat" })
  t.eq(ed:eval([[getcompletion("VibingInline fix f", "cmdline")]]), {})
end)

t.test("in the picker, an instruction by itself gets no action before it, and no completion menu", function(world)
  local ed = open(world, "one\n")
  ed:keys("V:VibingInline<CR><Tab>in capitals")
  ed:wait_text("in capitals")
  t.eq(ed:lua("return vim.b.completion"), false)
  local picked = act(ed, "<CR>", replace("ONE")):text()
  ed:keys("u")
  t.eq(picked, act(ed, "V:VibingInline in capitals<CR>", replace("ONE")):text())
end)

t.test("a cancel stops the running action and its queue", function(world)
  local ed = open(world, "one\ntwo\n")
  world.server:add(held(replace("never")))
  ed:cmd("1VibingInline fix")
  ed:cmd("2VibingInline fix")
  world.server:request(1)
  ed:cmd("VibingCancel")
  ed:wait_state("idle")
  world.server:release()
  t.eq(ed:lua([[return require("vibing.inline.tasks").cancel()]]), false)
  act(ed, ":2VibingInline fix<CR>", replace("TWO"))
  t.eq(ed:text(), "one\nTWO")
end)

t.test("a failed action leaves everything as it was, and the queue goes on", function(world)
  local ed = open(world, "one\ntwo\n")
  local write = t.call("Write", { file_path = "new.txt", content = "new\n" })
  local both = { blocks = { write.blocks[1], replace("ONE").blocks[1] } }
  act(ed, ":1VibingInline test<CR>:2VibingInline fix<CR>", both, { status = 400, message = "No good" }, replace("TWO"))
  t.has(ed:messages(), "No good")
  t.eq({ ed:text(), world:read("new.txt") }, { "one\nTWO" })
end)

t.test("the server's death frees the queue, and the next action starts another", function(world)
  local ed = open(world, "one\ntwo\n")
  world.server:add(held(replace("never")))
  ed:cmd("1VibingInline fix")
  ed:cmd("2VibingInline fix")
  world.server:request(1)
  vim.uv.kill(ed:server_pid(), "sigkill")
  ed:wait_state("idle")
  t.has(ed:messages(), "The server stopped")
  t.lacks(ed:screen(), "◌")
  act(ed, ":2VibingInline fix<CR>", replace("TWO"))
  t.eq(ed:text(), "one\nTWO")
end)

t.test("a selection that may not be read is never sent", function(world)
  local ed = open(world, "KEY=CANARY1\n", { permissions = { deny = { "Read(.env)" } } }, ".env")
  for _, command in ipairs({ "1VibingInline fix", "VibingInline fix", "VibingQuery why?" }) do
    ed:cmd("messages clear | " .. command)
    ed:wait_message("Read(.env)")
  end
  local unruled = open(world, "KEY=CANARY1\n", nil, ".env")
  unruled:cmd("1VibingInline fix")
  unruled:wait_state("waiting")
  unruled:cmd("VibingDeny")
  unruled:wait_message("refused")
  t.eq({ world.server:last(), records(world) }, { nil, {} })
end)

t.test("the rules for changes hold for the selection", function(world)
  local ed = open(world, "one\n", { permissions = { deny = { "Edit(a.txt)" } } })
  t.has(act(ed, ":1VibingInline fix<CR>", replace("x"), "I may not."):results()[1].text, "Edit(a.txt)")
  local asked = open(world, "one\n", { permissions = { mode = "default" } })
  world.server:add(replace("two"))
  asked:cmd("1VibingInline fix")
  asked:wait_state("waiting")
  t.has(asked:screen(), "+two")
  t.eq(asked:text(), "one")
  asked:cmd("VibingApprove")
  asked:wait_text("two")
end)

t.test("what cannot be rewritten is refused with the reason", function(world)
  local ed = open(world, (("x"):rep(99) .. "\n"):rep(6000))
  ed:cmd("%VibingInline fix")
  ed:wait_message("586 KB, and the limit is 512 KB")
  ed:lua([[vim.api.nvim_buf_set_lines(0, 0, -1, true, { "a\255", "b" })]])
  ed:cmd("1VibingInline fix")
  ed:wait_message("not valid UTF-8")
  act(ed, ":2VibingInline fix<CR>", replace("c"))
  ed:cmd("VibingReject")
  ed:wait_message("Reverted")
  t.eq(ed:text(), "a\255\nb")
  act(ed, ":set nomodifiable<CR>:2VibingInline fix<CR>", replace("c"))
  t.has(ed:messages(), "not modifiable")
end)

t.test("the latest action can be previewed, rejected and accepted, and is recorded", function(world)
  world:write("a.txt", "")
  world:commit()
  world:git("checkout", "-q", "-b", "topic")
  local ed = open(world, "secret one\ntwo\n", { preview = { enabled = true } })
  act(ed, ":1VibingInline fix quickly<CR>", { blocks = { "Capitals.", replace("ONE").blocks[1] } })
  t.wait("the preview", function()
    local screen = ed:screen()
    return screen:find("Response.*Capitals") and screen:find("Diff: a.txt")
  end)
  ed:keys("r")
  ed:wait_text("secret one")
  ed:cmd("VibingReject!")
  ed:wait_message("Brought back")
  ed:cmd("VibingAccept")
  ed:wait_message("Accepted the changes to 1 file")
  local path = t.wait("the record", function()
    return records(world)[1]
  end)
  local record = world:read(path)
  t.has(record, ("source: inline\naction: fix\nproject: %s\nbranch: topic\n"):format(world.project))
  t.has(record, "quickly\n\n`a.txt:1`\n\n## Assistant\n\nCapitals.\n\n⏺ ReplaceSelection(line 1)")
  t.has(record, "### Modified Files\n\na.txt\n\n◇ ")
  t.lacks(record, "secret")
  t.eq(vim.fn.getfperm(path), "rw-------")
end)

t.test("a reply with no change is shown in a float, which takes no focus from a user who has moved on", function(world)
  local ed = open(world, "one\ntwo\n")
  local buf = ed:buf()
  world.server:add(held({ blocks = { "It counts." } }))
  ed:keys(":1VibingInline what is this?<CR>j")
  world.server:request(1)
  world.server:release()
  ed:wait_state("idle")
  t.has(ed:screen(), "It counts.")
  t.eq(ed:buf(), buf)
  ed:keys("<C-w>wq")
  act(ed, ":1VibingInline and now?<CR>", "Still.")
  ed:keys("c")
  t.has(
    ed:wait_text("## User <!-- unsent -->"),
    "and now?\n\n`a.txt:1`:\n\n```text\none\n```\n\n## Assistant\n\nStill."
  )
end)
