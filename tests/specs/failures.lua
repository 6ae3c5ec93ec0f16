local t = require("harness")

local function fails_with(ed, words)
  ed:send("My draft")
  ed:wait_text(words)
  ed:wait_state("idle")
  t.eq({ t.count(ed:text(), "**Error:**"), ed:draft() }, { 1, "My draft" })
  t.lacks(ed:text(), "## Assistant")
end

t.test("with no key, one line says how to give one", function(world)
  fails_with(world:chat(nil, { env = { ANTHROPIC_API_KEY = false } }), "ANTHROPIC_API_KEY")
end)

t.test("the key can come from a command", function(world)
  local ed = world:chat(
    { agent = { api_key_cmd = { "echo", "from-command" } } },
    { env = { ANTHROPIC_API_KEY = false } }
  )
  t.has(vim.inspect(ed:turn("Hello", "Hi.").headers), "from-command")
end)

t.test("a refused key is not retried, and the draft can be sent again", function(world)
  local ed = world:chat()
  world.server:add({ status = 401, type = "authentication_error", message = "invalid x-api-key" })
  fails_with(ed, "invalid x-api-key")
  t.eq({ ed:turn("", "Now it works."):texts(), #world.server.requests }, { { "My draft" }, 2 })
  t.lacks(ed:text(), "**Error:**")
end)

t.test("an unreachable server is named", function(world)
  local socket = vim.uv.new_tcp()
  socket:bind("127.0.0.1", 0)
  world:defer(function()
    socket:close()
  end)
  local address = "127.0.0.1:" .. socket:getsockname().port
  fails_with(world:chat({ agent = { retries = 0 } }, { env = { ANTHROPIC_BASE_URL = "http://" .. address } }), address)
end)

t.test("a missing, outdated or broken program says to build it", function(world)
  fails_with(world:chat(nil, { program = world.folder .. "/none" }), "missing. Run ./build.sh")
  local programs = {
    outdated = [[read line; echo '{"id":1,"result":{"version":"0.0.0"}}'; cat >/dev/null]],
    ["did not start"] = "exit 2",
  }
  for problem, script in pairs(programs) do
    local program = world.folder .. "/" .. #script
    world:write(
      program,
      "#!/bin/sh\n" .. script:gsub('"id":1', [["id":'$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')']]) .. "\n"
    )
    vim.fn.setfperm(program, "rwx------")
    fails_with(world:chat(nil, { program = program }), problem)
  end
end)

t.test("retries count down, and the answer appears once", function(world)
  local ed = world:chat()
  world.server:add(
    { status = 429, type = "rate_limit_error", message = "Slow down", headers = { ["retry-after"] = "2" } },
    { status = 529, type = "overloaded_error", message = "Overloaded", headers = { ["retry-after-ms"] = "1" } },
    { blocks = { "The answer, at last." }, chunk = 10, pace = 0.05, fault = { kind = "error", after = 2 } },
    "The answer, at last."
  )
  ed:send("Go")
  ed:wait_text("Retrying in 2 s")
  ed:wait_text("Retrying in 1 s")
  ed:wait_state("idle")
  t.eq({ t.count(ed:text(), "The answer"), t.count(ed:text(), "Retrying"), #world.server.requests }, { 1, 0, 4 })
end)

t.test("a cancel during the wait sends nothing more", function(world)
  local ed = world:chat()
  world.server:add({
    status = 429,
    type = "rate_limit_error",
    message = "Slow down",
    headers = { ["retry-after"] = "30" },
  })
  ed:send("Go")
  ed:wait_text("Retrying in")
  ed:keys("<C-c>")
  ed:wait_state("idle")
  t.lacks(ed:text(), "Retrying")
  t.eq({ ed:turn("Later", "Fine."):texts(), #world.server.requests }, { { "Go\nLater" }, 2 })
end)

t.test("silence is retried as often as the options say", function(world)
  local ed = world:chat({ agent = { idle_timeout = 0.3, retries = 1 } })
  world.server:add({ blocks = { "never" }, fault = { kind = "stall", after = -1 } }, t.stall("half"))
  fails_with(ed, "**Error:**")
  t.eq(#world.server.requests, 2)
end)

t.test("a dead server is reported, and the next send restores the turn and goes on", function(world)
  local ed = world:chat()
  world.server:add(t.stall("So far so good"))
  ed:send("Go")
  ed:wait_text("So far so good")
  ed:type("Still there?")
  vim.uv.kill(ed:server_pid(), "sigkill")
  ed:wait_text("**Error:** The server stopped")
  t.eq({ ed:status().state, ed:draft() }, { "idle", "Still there?" })
  t.eq(ed:turn("", "Yes."):texts(), { "Go", "So far so good", "Still there?" })
  t.eq({ t.count(ed:text(), "So far so good"), t.count(ed:text(), "Interrupted") }, { 1, 1 })
end)

t.test("after Neovim is killed, the chat holds all that had arrived or was queued", function(world)
  local ed = world:chat()
  world.server:add(t.call("Write", { file_path = "a.txt", content = "x" }), t.stall("So far so good"))
  ed:send("Go")
  ed:wait_text("So far so good")
  ed:send("And this")
  ed:wait_text("Queued")
  local path, daemon = ed:name(), ed:server_pid()
  vim.uv.kill(daemon, "sigstop")
  ed:kill()
  vim.uv.kill(daemon, "sigkill")
  t.wait_gone(daemon)
  ed = world:editor()
  ed:chat(path)
  t.has(
    ed:wait_text("◇ Interrupted"),
    "So far so good\n\n◇ Interrupted. Send a message to go on.\n\n### Modified Files\n\na.txt\n"
  )
  ed:wait_text("And this")
  local request = ed:turn("", "Going on.")
  t.eq({ #request.body.messages, request:texts()[4], request:texts()[5] }, { 5, "So far so good", "And this" })
end)

t.test("with on_quit = cancel, the server ends with Neovim, and its turn is kept", function(world)
  for _, ending in ipairs({ "quit", "kill" }) do
    local ed = world:chat({ agent = { on_quit = "cancel" } })
    world.server:add(t.stall("Unfinished"))
    ed:send("Go")
    ed:wait_text("Unfinished")
    local path, daemon = ed:name(), ed:server_pid()
    ed[ending](ed)
    t.wait_gone(daemon)
    ed = world:editor()
    ed:chat(path)
    t.has(ed:wait_text("◇ Interrupted"), "Unfinished")
    ed:quit()
  end
end)

t.test("a half-written record is dropped, with a notice", function(world)
  local ed = world:chat()
  ed:turn("Hello", { blocks = { { thinking = "Kept." }, "Hi." } })
  local path, journal = ed:name(), vim.fn.glob(world.state .. "/journal/*")
  ed:quit()
  world:write(journal, world:read(journal) .. '{"sent":{"tu')
  ed = world:editor()
  ed:chat(path)
  ed:wait_text("half-written")
  t.has(ed:turn("Again", "Fine."):json(), "Kept.")
end)

t.test("a file that went another way is never overwritten", function(world)
  local ed = world:chat()
  ed:turn("One", "Ours.")
  local theirs = world:read(ed:name()):gsub("Ours", "Theirs, and longer")
  world:write(ed:name(), theirs)
  ed:send("Two")
  ed:wait_text("has changed since it was read")
  t.eq({ world:read(ed:name()), ed:draft() }, { theirs, "Two" })
end)
