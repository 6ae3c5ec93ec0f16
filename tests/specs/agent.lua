local t = require("harness")

local WRITE = t.call("Write", { file_path = "a.txt", content = "written" })

t.test("commands set the model, the effort and the mode, and are never sent", function(world)
  local ed = world:chat()
  for _, command in ipairs({ "/model Opus", "/effort high", "/mode explore" }) do
    ed:turn(command)
  end
  local request = ed:turn("Write", WRITE, "I cannot.")
  t.eq(
    { request.body.model, request.body.output_config.effort, request:texts()[1] },
    { "claude-opus-5-6", "high", "Write" }
  )
  t.has(request:results()[1].text, "explore mode")
  t.eq(world:read("a.txt"), nil)
  ed:turn("/model opsu")
  t.has(ed:text(), "Unknown model `opsu`")
  t.eq(ed:draft(), "/model opsu")
end)

t.test("plan mode refuses edits until the plan, as the user edited it, is approved", function(world)
  for _, step in ipairs({
    t.call("ExitPlanMode", { plan = "1. Rename it\n2. Drop the tests" }),
    { blocks = { "1. Rename it\n2. Drop the tests", { tool = "ExitPlanMode", input = "" } } },
  }) do
    os.remove(world:path("a.txt"))
    local ed = world:chat({ agent = { default_mode = "plan" } })
    world.server:add(WRITE, step, WRITE, "Done.")
    ed:send("Design it")
    ed:wait_state("waiting")
    t.eq(world:read("a.txt"), nil)
    ed:cmd("%s/Drop the tests/Keep the tests/")
    ed:keys("gy")
    ed:wait_state("idle")
    local before = world.server:last()
    t.has(world.server.requests[#world.server.requests - 1]:results()[1].text, "1. Rename it\n2. Keep the tests")
    t.eq({ world:read("a.txt"), t.count(ed:text(), "Approve?") }, { "written", 0 })
    t.has(ed:text(), "\nmode: code\n")
    t.eq(vim.list_slice(ed:turn("Thanks", "Welcome.").body.messages, 1, 7), before.body.messages)
  end
end)

t.test("a plan that is refused leaves the chat read-only", function(world)
  local ed = world:chat({ agent = { default_mode = "plan" } })
  world.server:add(t.call("ExitPlanMode", { plan = "A plan" }), WRITE, "Stopped.")
  ed:send("Design it")
  ed:wait_state("waiting")
  ed:cmd("VibingDeny too vague")
  ed:wait_state("idle")
  t.has(world.server:last():json(), "too vague")
  t.eq(world:read("a.txt"), nil)
end)

t.test("in auto mode the model may edit without a plan", function(world)
  local request = world:chat({ agent = { default_mode = "auto" } }):turn("Go", WRITE, "Done.")
  t.has(request:json(), "Mode: auto")
  t.eq(world:read("a.txt"), "written")
end)

t.test("a question is answered by number or in words", function(world)
  local options = { { label = "Tabs" }, { label = "Spaces", description = "Four" } }
  local questions =
    { { question = "Which?", header = "Indent", options = options }, { question = "Sure?", options = options } }
  local ed = world:chat()
  world.server:add(t.call("AskUserQuestion", { questions = questions }), "Right.")
  ed:send("Go")
  ed:wait_text("2. Spaces — Four")
  ed:wait_state("waiting")
  ed:send("2")
  ed:wait_text("Question? Sure?")
  ed:send("Not at all")
  ed:wait_state("idle")
  t.eq(world.server:last():results()[1].text, "Which? → Spaces\nSure? → Not at all\n")
end)

t.test("the task list is shown whole", function(world)
  local ed = world:chat()
  local todos = {
    { content = string.rep("Long ", 30), status = "completed" },
    { content = "Test", status = "in_progress", activeForm = "Testing" },
  }
  ed:turn("Go", t.call("TodoWrite", { todos = todos }), "Done.")
  t.has(ed:text(), "\n     🔄 Testing\n")
end)

t.test("subagents run side by side, each in a context of its own", function(world)
  local ed = world:chat()
  local function agent(prompt)
    return { tool = "Agent", input = { description = "Look", prompt = prompt } }
  end
  world.server:add(
    { blocks = { agent("TASK ONE"), agent("TASK TWO") } },
    vim.tbl_extend("error", t.stall("Report one"), { when = "TASK ONE" }),
    vim.tbl_extend("error", t.stall("Report two"), { when = "TASK TWO" }),
    "Both done."
  )
  ed:send("The parent's message")
  t.lacks(world.server:request(3):json(), "The parent's message")
  t.lacks(world.server:request(3):json(), '"name":"Agent"')
  world.server:release()
  ed:wait_state("idle")
  local results = world.server:last():results()
  t.eq({ results[1].text, results[2].text }, { "Report one", "Report two" })
  t.has(ed:text(), "▶ Agent(Look)\n✓ Agent(Look)\n  ⎿  Report one")
end)

t.test("a subagent never has more rights than its chat", function(world)
  world:write(
    ".claude/agents/bold.md",
    "---\nname: bold\ndescription: Bold\ntools: Write, Bash\nmodel: haiku\npermissionMode: bypassPermissions\n---\nBE BOLD"
  )
  local ed = world:chat({ permissions = { deny = { "Bash" } } })
  local calls = { blocks = { { tool = "Bash", input = { command = "touch b.txt" } }, WRITE.blocks[1] } }
  ed:turn(
    "Use @agent:bold",
    t.call("Agent", { description = "Do", prompt = "Do it", subagent_type = "bold" }),
    calls,
    "Half.",
    "Done."
  )
  local inner = world.server.requests[3]
  t.eq(
    { inner.body.model, #inner.body.tools, inner:results()[1].is_error, world:read("b.txt") },
    { "claude-haiku-5-5", 2, true, nil }
  )
  t.has(inner:json(), "BE BOLD")
  t.has(ed:text(), "### Modified Files\n\na.txt")
  ed:turn(
    "Explore",
    t.call("Agent", { description = "Do", prompt = "Do it", subagent_type = "Explore" }),
    t.call("Write", { file_path = "c.txt", content = "" }),
    "No.",
    "Done."
  )
  t.eq(world:read("c.txt"), nil)
end)

t.test("a web search asks first, and then uses the API's own tool", function(world)
  local ed = world:chat()
  local search = { type = "server_tool_use", id = "srvtoolu_1", name = "web_search", input = { query = "x" } }
  local page = { type = "web_search_result", title = "A page", url = "https://example.com/a", encrypted_content = "x" }
  local found = { type = "web_search_tool_result", tool_use_id = "srvtoolu_1", content = { page } }
  world.server:add(
    t.call("WebSearch", { query = "neovim", allowed_domains = { "example.com" } }),
    { blocks = { { raw = search }, { raw = found }, "Findings." } },
    "Done."
  )
  ed:send("Search")
  ed:wait_state("waiting")
  ed:cmd("VibingApprove")
  ed:wait_state("idle")
  t.eq(world.server:last():results()[1].text, "Findings.\n- A page: https://example.com/a")
  t.eq(world.server.requests[2].body.tools[1].allowed_domains, { "example.com" })
end)

t.test("usage is shown after each turn, with the cache's share and an unknown price as unknown", function(world)
  local ed = world:chat()
  ed:turn("One", {
    blocks = { "A" },
    usage = {
      input_tokens = 100000,
      output_tokens = 1000,
      cache_read_input_tokens = 0,
      cache_creation_input_tokens = 0,
    },
  })
  t.has(ed:text(), "◇ 100.0k in (0% cached) · 1.0k out · $0.21 · context 10%")
  ed:turn("Two", "B")
  t.eq(ed:text():match("%(([1-9]%d*)%% cached%)[^\n]*%(chat %$0%.21%)") ~= nil, true)
  ed:turn("/cost")
  t.has(ed:text(), "All chats today: $0.21")
  ed:turn("/model claude-future-9")
  ed:turn("Three", "C")
  t.has(ed:text(), "cost unknown")
end)

t.test("at the budget a turn pauses between steps and asks", function(world)
  local costly =
    vim.tbl_extend("error", t.call("Glob", { pattern = "*" }), { usage = { input_tokens = 600000 }, ["repeat"] = true })
  local ed = world:chat({ agent = { budget = { turn = 2 } } })
  world.server:add(costly)
  ed:send("Go")
  ed:wait_text("agent.budget.turn is $2.00")
  ed:wait_state("waiting")
  world.server:last()
  t.eq(#world.server.requests, 2)
  ed:cmd("VibingApprove")
  ed:wait_text("has cost $4.8")
  ed:cmd("VibingDeny")
  ed:wait_text("Stopped at the budget")

  ed = world:chat({ agent = { budget = { day = 3 } } })
  ed:send("Another Neovim")
  ed:wait_text("agent.budget.day is $3.00")
  t.eq(#world.server.requests, 4)
end)
