local t = require("harness")

local function kinds(message)
  return vim.tbl_map(function(block)
    return block.type
  end, message.content)
end

local function thoughtful_turn(world, ed)
  world:write("a.txt", "hidden content\n")
  local step = {
    blocks = {
      { thinking = "Look first." },
      { redacted = "opaque" },
      { tool = "Read", input = { file_path = "a.txt" } },
    },
  }
  return ed:turn("Read it", step, { blocks = { { thinking = "Now answer." }, "It is short." } })
end

local function begins_with(later, earlier)
  t.eq({ later.body.system, later.body.tools }, { earlier.body.system, earlier.body.tools })
  t.eq(vim.list_slice(later.body.messages, 1, #earlier.body.messages), earlier.body.messages)
end

t.test("thinking and tool calls come back unchanged after a restart and a rename", function(world)
  local ed = world:chat()
  local before, path = thoughtful_turn(world, ed), ed:name()
  t.eq(kinds(before.body.messages[2]), { "thinking", "redacted_thinking", "tool_use" })
  ed:kill()
  os.rename(path, world:path("moved.vibing"))
  ed = world:editor()
  ed:chat("moved.vibing")
  local edit = t.call("Edit", { file_path = "a.txt", old_string = "hidden", new_string = "known" })
  local after = ed:turn("Go on", edit, "Fine.")
  begins_with(after, before)
  t.eq({ kinds(after.body.messages[4]), world:read("a.txt") }, { { "thinking", "text" }, "known content\n" })
end)

t.test("an edited message is what the model sees, and the thinking after it is dropped once", function(world)
  local ed = world:chat()
  thoughtful_turn(world, ed)
  ed:cmd("%s/^Read it$/Read it, please/")
  local first = ed:turn("Next", { blocks = { { thinking = "Fresh." }, "Yes." } })
  t.eq({ first:texts()[1], kinds(first.body.messages[2]) }, { "Read it, please", { "tool_use" } })
  local second = ed:turn("Last", "Done.")
  begins_with(second, first)
  t.has(second:json(), "Fresh.")
end)

t.test("an edited reply is sent as its text, and a deleted turn not at all", function(world)
  local ed = world:chat()
  thoughtful_turn(world, ed)
  ed:cmd("%s/It is short/It is long/")
  local request = ed:turn("Second", "Two.")
  t.eq({ #request.body.messages, kinds(request.body.messages[2]) }, { 3, { "text" } })
  t.has(request:texts()[2], "It is long.")
  ed:cmd([[0/^## User/;/^## User/-1 delete]])
  t.eq(ed:turn("Third", "Three."):texts(), { "Second", "Two.", "Third" })
end)

t.test("messages that read alike keep their own records", function(world)
  local ed = world:chat()
  local previous
  for n = 1, 4 do
    local request = ed:turn("again", { blocks = { { thinking = "Thought " .. n }, "Same." } })
    t.eq(t.count(request:json(), "Thought "), n - 1)
    begins_with(request, previous or request)
    previous = request
  end
end)

t.test("over 50 turns of changing modes, context and dates, each request begins with the one before", function(world)
  local ed, previous = world:chat(), nil
  for n = 1, 50 do
    if n % 10 == 0 then
      -- These two zones are always on different days.
      local path = ed:name()
      ed:quit()
      ed = world:editor(nil, { env = { TZ = n % 20 == 0 and "<-12>12" or "<+14>-14" } })
      ed:chat(path)
    end
    world:write("CLAUDE.md", "Rule " .. math.floor(n / 7))
    world:write("f" .. n, "file " .. n)
    ed:turn("/mode " .. ({ "code", "plan", "explore", "auto" })[n % 4 + 1])
    ed:turn("/context f" .. n)
    local request = ed:turn("Message " .. n, { blocks = { { thinking = "Hm." }, "Reply " .. n } })
    t.has(request:text(), "file " .. n)
    begins_with(request, previous or request)
    previous = request
  end
  t.eq({ t.count(previous:json(), "Today is") >= 5, t.count(previous:json(), "Rule ") }, { true, 8 })
end)

t.test("a cancel keeps the text so far, and drops unsigned thinking", function(world)
  local ed = world:chat()
  world.server:add({
    blocks = { { thinking = "Cut off here and never signed" } },
    chunk = 7,
    fault = { kind = "stall", after = 1 },
  })
  ed:send("First")
  ed:wait_text("Cut off")
  ed:keys("<C-c>")
  ed:wait_state("idle")
  world.server:add(t.stall("Half an answer\n```lua\nlocal"))
  ed:send("Second")
  ed:wait_text("Half an answer")
  ed:cmd("VibingCancel")
  ed:wait_state("idle")
  local request = ed:turn("Third", "Fine.")
  t.eq(request:texts(), { "First\nSecond", "Half an answer\n```lua\nlocal", "Third" })
  t.lacks(request:json(), "Cut off")
end)

t.test("on a refused signature the request goes again without thinking, and says so", function(world)
  local ed = world:chat()
  thoughtful_turn(world, ed)
  local refusal = { status = 400, type = "invalid_request_error", message = "Invalid `signature` in `thinking` block" }
  local request = ed:turn("Next", refusal, "Fine.")
  t.lacks(request:json(), "Look first.")
  t.has(ed:text(), "refused the earlier thinking")
  begins_with(ed:turn("Last", "Done."), request)
end)

t.test("an image that the API refuses is left out from then on", function(world)
  local png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
  world:write("dot.png", vim.base64.decode(png))
  local ed = world:chat()
  local refusal = {
    status = 400,
    type = "invalid_request_error",
    message = "messages.0.content.1.image.source.base64: Could not process image",
  }
  ed:turn("See @file:dot.png", refusal, "I cannot.")
  t.has(world.server.requests[1]:json(), '"image/png"')
  t.lacks(ed:turn("Well?", "No."):json(), '"image/png"')
end)

t.test("empty replies and blank text never reach a request", function(world)
  local ed = world:chat()
  ed:turn("First", { blocks = {} })
  t.has(ed:text(), "nothing more to say")
  local request = ed:turn("Second", { blocks = { "\n\n", { tool = "TodoWrite", input = "" } } }, "Fine.")
  t.has(request:json(), '"input":{}')
  t.eq(request:results()[1].is_error, true)
end)

t.test("a call that was cut off is not run, and repeats stop at a limit", function(world)
  local cut = {
    blocks = { { tool = "Write", input = '{"file_path":"a","content":"hal' } },
    stop_reason = "max_tokens",
    ["repeat"] = true,
  }
  local ed = world:chat()
  t.has(ed:turn("Write", cut):results()[1].text, "cut off")
  t.eq({ world:read("a"), #world.server.requests }, { nil, 4 })
  t.has(ed:text(), "**Error:** Stopped")
end)

t.test("unknown tools and wrong types give error results", function(world)
  local results = world
    :chat()
    :turn(
      "Go",
      { blocks = { { tool = "Nope", input = { a = 1 } }, { tool = "Read", input = { file_path = 3 } } } },
      "Oh."
    )
    :results()
  t.eq({ results[1].is_error, results[2].is_error }, { true, true })
  t.has(results[2].text, "file_path")
end)

t.test("text that was cut off is continued, and a pause is resumed", function(world)
  local ed = world:chat()
  local request = ed:turn("Go", { blocks = { "One" }, stop_reason = "max_tokens" }, "Two")
  t.has(request:text(), "output limit")
  t.eq(request.body.max_tokens > world.server.requests[1].body.max_tokens, true)
  local search = { type = "server_tool_use", id = "srvtoolu_1", name = "web_search", input = { query = "x" } }
  local found = { type = "web_search_tool_result", tool_use_id = "srvtoolu_1", content = {} }
  request = ed:turn(
    "Search",
    { blocks = { { raw = search } }, stop_reason = "pause_turn" },
    { blocks = { { raw = found }, "Found." } }
  )
  t.eq(request.body.messages[#request.body.messages].role, "assistant")
end)

t.test("a refusal takes its partial text back, and says why", function(world)
  local ed = world:chat()
  ed:turn("Go", {
    blocks = { "Partial words" },
    stop_reason = "refusal",
    stop_details = { category = "cyber", explanation = "Not that." },
  })
  t.has(ed:text(), "Not that.")
  t.lacks(ed:text(), "Partial words")
  t.eq(ed:draft(), "Go")
end)

t.test("a history that is too long is summarised in requests that fit, and the file keeps all", function(world)
  local ed = world:chat()
  for n = 1, 6 do
    ed:turn("Part " .. n, string.rep(("line %d of a long reply\n"):format(n), 2500))
  end
  world.server:configure({ max_body = 200000 })
  world.server:add({ blocks = { "THE SUMMARY" }, side = true, when = "<conversation>", ["repeat"] = true })
  local request = ed:turn("The last question", "The answer.")
  t.eq(#request.body.messages, 1)
  t.has(request:text(), "THE SUMMARY")
  t.has(request:text(), "The last question")
  t.eq(t.count(world:read(ed:name()), "line 1 of a long reply"), 2500)
  local path = ed:name()
  ed:quit()
  ed = world:editor()
  ed:chat(path)
  begins_with(ed:turn("And then?", "Then that."), request)
end)

t.test("a window that is nearly full is compacted before the next step", function(world)
  world:write("a.txt", "content\n")
  local ed = world:chat()
  local read = vim.tbl_extend("error", t.call("Read", { file_path = "a.txt" }), { usage = { input_tokens = 900000 } })
  local request = ed:turn("Go", read, { blocks = { "THE SUMMARY" }, side = true, when = "<conversation>" }, "Done.")
  t.has(request:text(), "THE SUMMARY")
  t.has(world.server.side_requests[1]:text(), "[Call Read]")
  t.has(ed:text(), "◇ Compacted")
end)

t.test("/compact takes a focus, and holds until the past is edited", function(world)
  local ed = world:chat()
  ed:turn("The secret word is plum", "Noted.")
  ed:turn("/compact the fruit", { blocks = { "THE SUMMARY" }, side = true, when = "<focus>the fruit" })
  local request = ed:turn("Next", "Fine.")
  t.has(request:json(), "THE SUMMARY")
  t.lacks(request:json(), "plum")
  ed:cmd("%s/plum/pear/")
  t.has(ed:turn("Last", "Done."):json(), "pear")
end)

t.test("a message sent during a turn reaches the model at the next step", function(world)
  world:write("a.txt", "content\n")
  local ed = world:chat()
  world.server:add({
    blocks = { "Looking.", { tool = "Read", input = { file_path = "a.txt" } } },
    fault = { kind = "stall", after = 1 },
  }, "Understood.")
  ed:send("Go")
  ed:wait_text("Looking.")
  ed:send("Leave the API alone")
  ed:wait_text("Queued: Leave the API alone")
  world.server:release()
  ed:wait_state("idle")
  local request = world.server:last()
  t.eq({ kinds(request.body.messages[3]), request:text() }, { { "tool_result", "text" }, "Leave the API alone" })
  t.has(ed:text(), "-->\n\nLeave the API alone\n\n## Assistant\n\nUnderstood.")
  t.lacks(ed:text(), "Queued")
  begins_with(ed:turn("Thanks", "Welcome."), request)
end)

t.test("a message sent during the last step is answered, or goes back to the draft on a cancel", function(world)
  local ed = world:chat()
  world.server:add(t.stall("First answer."), t.stall("Second answer."))
  ed:send("One")
  ed:wait_text("First answer.")
  ed:send("Two")
  ed:wait_text("Queued: Two")
  world.server:release()
  ed:wait_text("Second answer.")
  ed:send("Three")
  ed:wait_text("Queued: Three")
  ed:keys("<C-c>")
  ed:wait_state("idle")
  t.eq({ world.server:last():texts(), ed:draft() }, { { "One", "First answer.", "Two" }, "Three" })
end)

t.test("/retry replaces a reply, but does not have work done twice", function(world)
  local ed = world:chat()
  ed:turn("Question", "A poor answer.")
  t.eq(ed:turn("/retry", "A better one."):texts(), { "Question" })
  t.lacks(ed:text(), "A poor answer.")
  ed:turn(
    "Write",
    t.call("Write", { file_path = "a", content = "x" }),
    { status = 400, type = "invalid_request_error", message = "No." }
  )
  local request = ed:turn("/retry", "Finished.")
  t.eq(#request:results(), 1)
  t.has(request:text(), "Go on")
end)

t.test("/retry that cannot send leaves the last message and its reply alone", function(world)
  local ed = world:chat()
  ed:turn("My question", "The answer.")
  ed:cmd("%s/^model: .*/&\\reffort: utmost/")
  ed:turn("/retry")
  local text = ed:wait_text("is no effort")
  t.has(text, "My question")
  t.has(text, "The answer.")
end)

t.test("the model hears of a reject once, though the message that told of it failed or was retried", function(world)
  local ed = world:chat()
  ed:turn("Write", t.call("Write", { file_path = "a.txt", content = "x" }), "Done.")
  ed:cmd("VibingReject")
  t.wait("the file to go", function()
    return not world:read("a.txt")
  end)
  ed:turn("And now?", { status = 401, type = "authentication_error", message = "invalid x-api-key" })
  for _, message in ipairs({ "", "/retry", "Thanks" }) do
    t.eq({ message, t.count(ed:turn(message, "I see."):json(), "rejected changes") }, { message, 1 })
  end
end)

t.test("a plan that is approved ends a plan mode that began in mid-turn", function(world)
  local ed = world:chat()
  local plan = { "Thinking.", { tool = "ExitPlanMode", input = { plan = "A plan" } } }
  world.server:add(vim.tbl_extend("force", t.stall(""), { blocks = plan }), "Done.")
  ed:send("Go")
  ed:wait_text("Thinking.")
  ed:send("/mode plan")
  ed:wait_text("\nmode: plan\n")
  world.server:release()
  ed:wait_state("waiting")
  ed:keys("gy")
  ed:wait_state("idle")
  t.has(ed:text(), "\nmode: code\n")
end)

t.test("a chat that has given its memory back sends the same bytes, and knows its cost and its reads", function(world)
  local ed = world:chat()
  local before, first, cost = thoughtful_turn(world, ed), ed:buf(), ed:status(0).cost
  for _ = 1, 5 do
    ed:chat()
    ed:turn("Elsewhere", "Yes.")
  end
  ed:cmd("buffer " .. first)
  ed:turn("/mode")
  t.eq(ed:status(0).cost, cost)
  ed:turn("/save")
  t.eq(ed:status(0).cost, cost)
  local edit = t.call("Edit", { file_path = "a.txt", old_string = "hidden", new_string = "known" })
  begins_with(ed:turn("Go on", edit, "Fine."), before)
  t.eq(world:read("a.txt"), "known content\n")
end)

t.test("a replay that goes on from the last sends what one from the start does", function(world)
  local ed = world:chat()
  for number, change in ipairs({
    "",
    "",
    "0/^Read it$/s//Read that/",
    "",
    "/compact",
    "",
    "0/^## User/;/^## User/-1 delete",
    "0/It is short/s//It is long/",
    "/retry",
  }) do
    thoughtful_turn(world, ed)
    if change == "/compact" then
      ed:turn(change, { blocks = { "THE SUMMARY" }, side = true, when = "<focus>" })
    elseif change == "/retry" then
      ed:turn(change, "Again.")
    else
      ed:cmd(change)
    end
    if number % 2 == 0 then
      ed:lua([[require("vibing.chat").request(require("vibing.chat").get(), "chat.autosave")]])
    end
    local refused = { status = 401, type = "authentication_error", message = "invalid x-api-key" }
    local continued = ed:turn("Probe", refused).body.messages
    ed:cmd("edit!")
    t.eq({ change, ed:turn("", "Fine.").body.messages }, { change, continued })
    t.eq(
      { number, t.count(world.server:last():json(), "THE SUMMARY") },
      { number, (number == 5 or number == 6) and 1 or 0 }
    )
  end
end)
