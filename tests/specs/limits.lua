-- A turn pauses at its budget, after many steps, and when it goes round in a circle.
local t = require("harness")

local function read(limit, more)
  return vim.tbl_extend("force", t.call("Read", { file_path = "a.txt", limit = limit }), more or {})
end

local COSTLY = { usage = { input_tokens = 100000, output_tokens = 50000 } }

t.test("a hosted model of unknown price is counted at the highest price, in a subagent too", function(world)
  local ed = world:chat()
  local agent = t.call("Agent", { description = "look", prompt = "Look", model = "claude-unlisted-1" })
  world.server:add(agent, read(1, COSTLY), read(2, COSTLY))
  ed:send("Go")
  ed:wait_state("waiting")
  t.has(ed:text(), "may have cost $5.6")
  t.eq(ed:status(0).cost < 1, true)
end)

t.test("a local model of unknown price is free", function(world)
  local provider = { base_url = world.server.url .. "/v1", models = { "small" } }
  local ed =
    world:chat({ agent = { default_provider = "own", budget = { turn = 0.01 } }, providers = { own = provider } })
  ed:turn("Go", read(1, { usage = { input_tokens = 50000 } }), "Done.")
  t.has(ed:text(), "Done.")
end)

t.test("a request that is cancelled or breaks off is counted", function(world)
  local ed = world:chat({ agent = { retries = 1 } })
  local usage = { usage = { input_tokens = 500000 } }
  world.server:add(vim.tbl_extend("force", t.stall("Half"), usage))
  ed:send("Go")
  ed:wait_text("Half")
  ed:cmd("VibingCancel")
  ed:wait_state("idle")
  t.eq(math.floor(ed:status(0).cost), 1)
  ed:turn(
    "Again",
    vim.tbl_extend("force", { blocks = { "Cut" }, fault = { kind = "drop", after = 1 } }, usage),
    "Done."
  )
  t.eq(math.floor(ed:status(0).cost), 2)
  ed:send("/cost")
  ed:wait_text("All chats today: $2.0")
end)

t.test("the same call with the same result pauses a turn after 12 times, and a no ends it", function(world)
  local ed = world:chat()
  world.server:add(read(1, { ["repeat"] = true }))
  ed:send("Go")
  for _, count in ipairs({ 12, 24 }) do
    world.server:request(count)
    ed:wait_state("waiting")
    t.has(ed:text(), "The same Read call gave the same result 12 times")
    t.eq(world.server:last(), world.server.requests[count])
    ed:cmd(count == 12 and "VibingApprove" or "VibingDeny")
  end
  ed:wait_text("**Error:** Stopped.")
end)

t.test("any turn pauses after 200 steps, and with nobody to ask it stops", function(world)
  for limit = 1, 200 do
    world.server:add(read(limit))
  end
  local run = world:run({ world.program, "ask", "Go" })
  t.has(run.stderr, "Stopped. This turn has taken 200 steps.")
  t.eq(run.code, 1)
end)
