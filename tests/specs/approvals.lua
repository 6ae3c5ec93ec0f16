-- An approval shows all that it asks, and a yes counts only for what is on screen.
local t = require("harness")

local ASK = { permissions = { ask = { "Bash", "Write" } } }

local function numbered(count)
  local lines = {}
  for number = 1, count do
    lines[number] = "line " .. number .. "."
  end
  return table.concat(lines, "\n") .. "\n"
end

t.test("the command answers the corner, and not a hidden chat that asked first", function(world)
  world:write("a.txt", "red\n")
  local ed = world:chat(ASK)
  local chat = ed:buf()
  world.server:add(t.call("Bash", { command = "touch hidden" }))
  ed:send("Go")
  ed:wait_state("waiting")
  world.server:add(t.call("Write", { file_path = "corner", content = "x" }), "Done.")
  ed:cmd("edit a.txt | 1VibingInline fix")
  t.wait("the corner", function()
    return ed:screen():find("Approve? Write corner", 1, true)
  end)
  ed:cmd("tabnew")
  t.wait("the corner to follow", function()
    return ed:screen():find("Approve? Write corner", 1, true)
  end)
  ed:cmd("VibingApprove")
  t.wait("the write", function()
    return world:read("corner")
  end)
  t.eq({ ed:status(chat).state, world:read("hidden") }, { "waiting" })
end)

t.test("a long approval is folded, with its title and keys in view and all its lines there", function(world)
  local ed = world:chat(ASK)
  t.has(ed:asks("Write", { file_path = "long.txt", content = numbered(1000) }), "+line 500.")
  for _, needle in ipairs({ "Approve? Write long.txt", "+line 1.", " lines", "+line 1000.", "[gn] no" }) do
    t.has(ed:screen(), needle)
  end
  ed:answer("VibingDeny")
  t.lacks(ed:text(), "line 500")

  world.server:add(t.call("Write", { file_path = "long.txt", content = numbered(100) }), "Done.")
  ed:cmd("enew | call setline(1, 'red') | 1VibingInline fix")
  ed:wait_state("waiting")
  for _, needle in ipairs({ "Approve? Write long.txt", "more lines", "[:VibingDeny] no" }) do
    t.has(ed:screen(), needle)
  end
  ed:keys("<C-w>wzRG")
  t.has(ed:screen(), "+line 100.")
  ed:keys("gy")
  ed:wait_state("idle")
  t.eq(world:read("long.txt"), numbered(100))
end)

t.test("an edited approval is not carried out, and the model is told the new text", function(world)
  local ed = world:chat(ASK)
  ed:asks("Bash", { command = "touch old" })
  ed:cmd("%s/│ touch old/│ touch new/ | $")
  t.has(ed:answer("VibingApprove").text, "as I wrote it:\ntouch new")
  t.lacks(ed:text(), "Approve?")
  ed:asks("Bash", { command = "touch old" })
  ed:cmd("g/│ touch old/d")
  t.eq({ ed:answer("VibingApprove").is_error, world:read("old") }, { true })
end)

t.test("a second press of the key does not approve the next call unseen", function(world)
  local ed = world:chat(nil)
  world:write("a.pem", "CANARY A")
  world:write("b.pem", "CANARY B")
  local calls =
    { { tool = "Read", input = { file_path = "a.pem" } }, { tool = "Read", input = { file_path = "b.pem" } } }
  world.server:add({ blocks = calls }, "Done.")
  ed:send("Go")
  ed:wait_state("waiting")
  ed:cmd("execute 'VibingApprove' | execute 'VibingApprove'")
  ed:wait_text("Approve? Read b.pem")
  ed:wait_state("waiting")
  ed:answer("VibingDeny")
  t.eq({ world.server:was_sent("CANARY A"), world.server:was_sent("CANARY B") }, { true, false })
end)

t.test("a chat's file does not choose the provider, for a turn or a summary", function(world)
  local options = { providers = { other = { base_url = world.server.url .. "/v1", models = { "small" } } } }
  local text =
    "---\nvibing.nvim: true\nprovider: other\n---\n\n## User\n\nOld\n\n## Assistant\n\nYes\n\n## User <!-- unsent -->\n\n"
  world:write("cloned.vibing", text)
  local ed = world:editor(options)
  ed:chat("cloned.vibing")
  for _, message in ipairs({ "/summarize", "Hello" }) do
    ed:send(message)
    ed:wait_state("waiting")
    t.has(ed:screen(), "Send this chat to other (127.0.0.1)")
    ed:cmd("VibingDeny")
    ed:wait_text("Nothing was sent to other")
    ed:wait_state("idle")
  end
  t.eq(world.server:was_sent("Old"), false)
  world.server:add("Hi.")
  ed:keys("<CR>")
  ed:wait_state("waiting")
  ed:cmd("VibingApprove")
  ed:wait_state("idle")
  ed:turn("Again", "First answer.")
  ed:wait_text("First answer.")
  ed:chat()
  ed:send("/provider other")
  ed:wait_text("The provider is now other")
  ed:turn("Chosen", "Second answer.")
  ed:wait_text("Second answer.")
end)

t.test("a yes does not count while a float covers the command, or its start or end is cut off", function(world)
  local cases = {
    ["touch covered"] = function(ed)
      ed:lua([[vim.api.nvim_open_win(vim.api.nvim_create_buf(false, true), false,
        { relative = "editor", row = 0, col = 0, width = vim.o.columns, height = vim.o.lines - 2 })]])
    end,
    ["touch tall; : " .. ("word "):rep(600)] = function() end,
    [": " .. ("word "):rep(30) .. "; touch wide"] = function(ed)
      ed:cmd("setlocal nowrap")
    end,
  }
  for command, hide in pairs(cases) do
    local ed = world:chat(ASK)
    ed:asks("Bash", { command = command })
    hide(ed)
    ed:cmd("redraw | VibingApprove")
    ed:wait_message("partly hidden")
    t.eq(ed:status().state, "waiting")
    ed:answer("VibingApprove")
    t.eq(world:read(command:match("touch (%a+)")), "")
  end
end)

t.test("the corner shows the start of a long command", function(world)
  local ed = world:editor(ASK)
  world.server:add(t.call("Bash", { command = "touch first; : " .. ("word "):rep(180) }), "Done.")
  ed:cmd("call setline(1, 'red') | 1VibingInline fix")
  ed:wait_state("waiting")
  t.has(ed:screen(), "│ touch first")
end)
