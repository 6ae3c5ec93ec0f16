-- Two things at nearly the same moment. Each test holds one side still, so that they always meet.
local t = require("harness")

local function journal(world)
  return world:read(vim.fn.glob(world.state .. "/journal/*"))
end

-- Lets the stalled turn end while Neovim is busy, and runs `command` before Neovim has heard of that.
local function end_unseen(world, ed, command)
  local busy, done = world:path("busy"), world:path("done")
  local code = [[
    local busy, done, command = ...
    vim.fn.writefile({}, busy)
    local limit = os.time() + 30
    while not vim.uv.fs_stat(done) and os.time() < limit do vim.uv.sleep(5) end
    vim.cmd(command)]]
  vim.rpcnotify(ed.job, "nvim_exec_lua", code, { busy, done, command })
  t.wait("Neovim to be busy", function()
    return world:read(busy)
  end)
  world.server:release()
  t.wait("the turn to end", function()
    return journal(world):find('{"ended"', 1, true)
  end)
  world:write(done, "")
end

local function stalled_chat(world)
  local ed = world:chat()
  -- This tool needs nothing of Neovim.
  local call = { tool = "TodoWrite", input = { todos = {} } }
  world.server:add(vim.tbl_extend("force", t.stall(""), { blocks = { "Looking.", call } }), "The last words.")
  ed:send("Go")
  ed:wait_text("Looking.")
  return ed
end

t.test("a cancel that crosses the end of a turn leaves the whole reply in the file", function(world)
  local ed = stalled_chat(world)
  end_unseen(world, ed, "VibingCancel")
  ed:wait_state("idle")
  t.has(world:read(ed:name()), "The last words.")
end)

t.test("a message that crosses the end of a turn is sent after the whole reply", function(world)
  local ed = stalled_chat(world)
  world.server:add("Second reply.")
  ed:type("Next")
  end_unseen(world, ed, [[execute "normal \<CR>"]])
  ed:wait_text("Second reply.")
  t.eq(world.server:last():texts(), { "Go", "Looking.", "", "The last words.", "Next" })
  t.eq(ed:draft(), "")
end)

t.test("a chat that is closed while its draft is being saved keeps all its text", function(world)
  local ed, chats = world:editor(), {}
  for n = 1, 6 do
    chats[n] = { buf = ed:chat(), path = ed:name() }
    ed:turn("Question", "Answer.")
  end
  vim.uv.kill(ed:server_pid(), "sigstop")
  for _, chat in ipairs(chats) do
    ed:lua(
      [[
      local buf = ...
      vim.api.nvim_buf_set_lines(buf, -1, -1, true, { "My draft" })
      require("vibing.chat").request(require("vibing.chat").get(buf), "chat.autosave", { draft_only = false })
      vim.api.nvim_buf_delete(buf, { force = true })]],
      chat.buf
    )
  end
  vim.uv.kill(ed:server_pid(), "sigcont")
  for _, chat in ipairs(chats) do
    local text = t.wait("the draft to be saved", function()
      return world:read(chat.path):match(".*My draft")
    end)
    t.has(text, "Answer.")
  end
end)

t.test("a rule or a mode that is set while a turn waits for its key holds in that turn", function(world)
  for command, refusal in pairs({ ["/deny Write"] = "deny", ["/mode explore"] = "read-only" }) do
    local options = { agent = { api_key_cmd = { "sh", "-c", "until rm unlocked; do sleep 0.01; done; echo key" } } }
    local ed = world:chat(options, { env = { ANTHROPIC_API_KEY = false } })
    world.server:add(t.call("Write", { file_path = "a.txt", content = "x" }), "Refused.")
    ed:send("Go")
    ed:wait_text("## Assistant")
    ed:send(command)
    ed:wait_text("◇ ")
    world:write("unlocked", "")
    ed:wait_state("idle")
    t.eq(world:read("a.txt"), nil)
    t.has(world.server:last():results()[1].text, refusal)
  end
end)

t.test("a cancel keeps the result of a call that ended before the one above it", function(world)
  local ed = world:chat()
  world:write("a.txt", "READ ALREADY\n")
  local slow = { tool = "Agent", input = { description = "Look", prompt = "SLOW TASK" } }
  local quick = { tool = "TodoWrite", input = { todos = {} } }
  world.server:add({ blocks = { slow, { tool = "Read", input = { file_path = "a.txt" } }, quick } }, t.stall("Half"))
  ed:send("Go")
  world.server:request(2)
  ed:wait_text("Read(a.txt)")
  ed:cmd("VibingCancel")
  ed:wait_state("idle")
  local results = ed:turn("Go on", "Fine."):results()
  t.has(results[1].text, "interrupted")
  t.has(results[2].text, "READ ALREADY")
  t.has(results[3].text, "not run")
end)

t.test("a cancel during the wait for a retry takes the countdown along", function(world)
  local ed = world:chat()
  world.server:add({ status = 429, headers = { ["retry-after"] = "30" } })
  ed:send("Go")
  ed:wait_text("Attempt 1 of 5 failed. Retrying in")
  ed:cmd("VibingCancel")
  ed:wait_state("idle")
  t.lacks(ed:text(), "Retrying")
end)

t.test("a cancel between two questions gives the first answer back", function(world)
  local ed = world:chat()
  local options = { { label = "Red" }, { label = "Green" } }
  local questions = { { question = "First?", options = options }, { question = "Second?", options = options } }
  world.server:add(t.call("AskUserQuestion", { questions = questions }))
  ed:send("Go")
  ed:wait_text("Question? First?")
  ed:send("A long answer of my own")
  ed:wait_text("Question? Second?")
  ed:cmd("VibingCancel")
  ed:wait_state("idle")
  t.eq(ed:draft(), "A long answer of my own")
end)

t.test("another Neovim's draft is kept, though the chat has said those words before", function(world)
  local ed = world:chat()
  ed:turn("Hello", "Shall I go on?")
  world:write(ed:name(), world:read(ed:name()) .. "go on\n")
  ed:turn("/save")
  t.eq(ed:draft(), "go on")
end)

t.test("a request that the daemon cannot read does not leave it with an older draft", function(world)
  local ed = world:chat()
  ed:turn("Hello", "Hi.")
  ed:type("My draft")
  ed:lua([[require("vibing.chat").send(require("vibing.chat").get(), "/title caf\233")]])
  ed:wait_text("cannot read this request")
  t.eq(ed:turn("", "Fine."):texts(), { "Hello", "Hi.", "My draft" })
end)
