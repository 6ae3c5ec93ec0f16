local t = require("harness")

local function open(world, text, opts)
  world:write("a.txt", text)
  local ed = world:editor(opts)
  ed:cmd("edit a.txt")
  return ed, ed:buf()
end

-- Types `keys`, answers with the steps, and waits for the end. Returns the last request.
local function ask(ed, keys, ...)
  local server = ed.world.server
  local count = #server.requests + select("#", ...)
  server:add(...)
  ed:keys(keys)
  local request = server:request(count)
  ed:wait_state("idle")
  return request
end

local function prompted(ed, keys)
  ed:keys(keys)
  t.wait("the question's float", function()
    return ed:name():find("vibing://question")
  end)
end

t.test("a question of several lines is answered in a split, and can be followed up", function(world)
  local ed, source = open(world, "one\ntwo\n", { query = { position = "left", size = 50 } })
  prompted(ed, ":VibingQuery<CR>never<Esc>")
  ed:keys("q")
  t.eq({ ed:buf(), ed:eval("winnr('$')") }, { source, 1 })
  prompted(ed, ":VibingQuery<CR>Why<CR>so?<Esc>")
  local first = ask(ed, ":wq<CR>", "Because.")
  t.has(first:text(), "The whole buffer:\n```text\n1\tone\n2\ttwo\n```")
  t.has(first:text(), "Why\nso?")
  t.eq(ed:eval("[winnr(), winnr('$'), winwidth(0)]"), { 1, 2, 50 })
  t.has(ed:screen(), "f follow up  a apply  c chat  q close")
  prompted(ed, "fAnd?<Esc>")
  t.eq(vim.list_slice(ask(ed, ":w<CR>", "That is all."):texts(), 2), { "Because.", "And?" })
  t.eq(ed:text():gsub("◇[^\n]*", "USAGE"), "> Why\n> so?\n\nBecause.\n\nUSAGE\n\n> And?\n\nThat is all.\n\nUSAGE")
end)

t.test("q cancels, and then closes", function(world)
  local ed, source = open(world, "one\n")
  world.server:add(t.stall("So far"))
  ed:cmd("VibingExplain the name")
  ed:wait_text("So far")
  ed:keys("q")
  t.has(ed:wait_text("Cancelled."), "So far")
  ed:wait_state("idle")
  ed:keys("q")
  t.eq({ ed:buf(), ed:eval("winnr('$')") }, { source, 1 })
end)

t.test("nothing can be changed, in any permission mode", function(world)
  local ed, source = open(world, "one\n", { permissions = { mode = "bypassPermissions", deny = {} } })
  local calls = {
    { tool = "Write", input = { file_path = "b.txt", content = "x" } },
    { tool = "Bash", input = { command = "touch b.txt" } },
    { tool = "ReplaceSelection", input = { text = "x" } },
  }
  for _, command in ipairs({ "VibingQuery why?", "VibingExplain", "VibingReview", "1VibingInline explain" }) do
    local results = ask(ed, (":%s<CR>"):format(command), { blocks = calls }, "Fine."):results()
    t.has(results[1].text, "There is no tool Write")
    t.has(results[2].text, "read-only")
    t.eq({ results[3].is_error, ed:text(source), world:read("b.txt") }, { true, "one" })
    ed:keys("q")
  end
end)

t.test("an explanation in a float goes on as a saved chat, and is counted once", function(world)
  local ed = open(world, "match ^a+$ here\n")
  ask(ed, "wvE:VibingInline explain<CR>", "One or more a.")
  t.eq(ed:lua("return vim.api.nvim_win_get_config(0).relative"), "editor")
  ed:keys("c")
  ed:wait_text("## User <!-- unsent -->")
  t.has(ed:name(), "/.vibing/chat/chat-")
  local texts = ed:turn("And b?", "No."):texts()
  t.eq(texts, { "Explain this code.\n\n`a.txt:1`:\n\n```text\n^a+$\n```", "One or more a.", "And b?" })
  t.eq(vim.fn.glob(world.home .. "/.local/share/nvim/vibing/inline/*/*"), "")
end)

t.test("a review of the branch fills quickfix, stands beside the code, and has a finding fixed", function(world)
  world:write("b.txt", "same\nkept\n")
  world:write(".env", "A=1\n")
  world:commit()
  world:git("branch", "-M", "main")
  world:git("checkout", "-q", "-b", "topic")
  world:write("b.txt", "same\nkept\nsame\n")
  world:write(".env", "A=CANARY1\n")
  world:commit()
  local ed, source = open(world, "one\ntwo\n")
  local findings = {
    { tool = "Propose", input = { line = 2, message = "Vague", severity = "info" } },
    { tool = "Propose", input = { line = 9, message = "Lower case", old_string = "one\n", new_string = "One\n" } },
    {
      tool = "Propose",
      input = { file_path = "b.txt", line = 3, message = "Twice", old_string = "same", new_string = "new" },
    },
  }
  local last = ask(ed, ":VibingReview the branch<CR>", { blocks = findings }, "Three things.")
  t.has(world.server:request(1):text(), "2\t kept\n3\t+same")
  t.lacks(world.server:request(1):text(), "The whole buffer")
  t.lacks(last:json(), "CANARY1")
  t.has(ed:text(), "**3.** `b.txt:3` Twice\n```diff\n-same\n+new\n```")
  local quickfix = [[map(getqflist(), {_, it -> bufname(it.bufnr)->fnamemodify(':t') .. it.lnum .. it.type})]]
  t.eq(ed:eval(quickfix), { "a.txt2I", "a.txt1W", "b.txt3W" })
  t.has(ed:screen(), "■ Lower case")
  ed:lua([[vim.ui.select = function(items, _, choose) choose(items[2]) end]])
  ed:keys("a")
  ed:wait_message("Applied at b.txt:3")
  t.eq(ed:text(ed:eval("bufnr('b.txt')")), "same\nkept\nnew")
  ed:keys("a")
  ed:wait_message("Applied at a.txt:1")
  t.eq({ ed:text(source), #world.server.requests }, { "One\ntwo", 2 })
  t.lacks(ed:screen(), "■ Lower case")
  ed:keys("q")
  t.eq(ed:lua("return vim.diagnostic.get()"), {})
end)

t.test("a query goes to the chat that it is aimed at, unless its source may not be read", function(world)
  world:write(".env", "CANARY1\n")
  local ed = open(world, "one\n", { permissions = { deny = { "Read(.env)" } } })
  ed:lua([[require("vibing.sessions").deliver = function(message) _G.taken = message return true end]])
  ed:cmd("1VibingQuery why?")
  ed:wait_state("idle")
  local expected = ("why?\n\n`%s:1`:\n\n```text\none\n```"):format(world:path("a.txt"))
  t.eq({ ed:lua("return _G.taken"), ed:eval("winnr('$')") }, { expected, 1 })
  ed:cmd("edit .env | VibingQuery why?")
  ed:wait_message("Read(.env)")
  t.eq({ ed:lua("return _G.taken"), world.server:last() }, { expected })
end)

t.test("a proposed change whose text is gone is a conflict", function(world)
  local ed, source = open(world, "one\n")
  local proposal = t.call("Propose", { line = 1, message = "Capital", old_string = "one", new_string = "One" })
  ask(ed, ":VibingQuery better?<CR>", proposal, "Yes.")
  ed:set_text("mine", source)
  ed:keys("a")
  ed:wait_message("Conflict")
  t.eq({ ed:text(source), ed:eval("getqflist()") }, { "mine", {} })
end)

t.test("an answer looks like a chat's reply", function(world)
  local ed = open(world, "one\n")
  ask(ed, ":VibingExplain<CR>", "It is **bold**, in `code`.")
  t.has(ed:screen(), "It is bold, in code.")
end)
