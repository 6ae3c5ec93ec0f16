local bench = require("bench")
local contenders = require("contenders")
local t = require("harness")

local PATIENCE_MS = 300000

local function markdown(bytes, last_word)
  local section = "### Part %d\n\nA **reader** takes `chunk_%d` and passes each token on, as [the guide](guide.md) says.\n\n"
    .. "- mind the edges\n- keep little state\n\n```lua\nlocal function part(list)\n  return #list + %d\nend\n```\n\n"
  local parts = {}
  for n = 1, bytes / #section do
    parts[n] = section:format(n, n, n)
  end
  return table.concat(parts) .. last_word
end

-- Defines the benchmark for this plugin, and for each peer that was named. `body` gets `start`, which gives a fresh
-- contender, and `report`.
local function compare(name, needs_editor, body)
  for _, who in ipairs(vim.list_extend({ "vibing" }, vim.tbl_keys(bench.peers))) do
    if who ~= "claude" or not needs_editor then
      t.test(("%s: %s"):format(name, who), function(world)
        local function start(bare)
          local it = contenders[who](world, bench.peers[who])
          if it.setup and not bare then
            it.ed:lua(it.setup)
          end
          return it
        end
        body(world, start, function(work, value, unit)
          bench.report(work, value, unit, who ~= "vibing" and who or nil)
        end, who == "vibing")
      end)
    end
  end
end

local function await(what, probe)
  return t.wait(what, function()
    vim.wait(50)
    return probe()
  end, PATIENCE_MS)
end

-- From the send key to the last byte of the request.
local function send(world, it, text, ...)
  local count = #world.server.requests
  world.server:add(...)
  it.type(text)
  vim.wait(300)
  local pressed = bench.now()
  it.submit()
  local request = await("a request", function()
    return world.server.requests[count + 1]
  end)
  return request.arrived * 1000 - pressed
end

-- The gap between the end of one reply and the arrival of the next request, for the `count` after request `first`.
local function step(server, first, count)
  return bench.median(count, function(n)
    return (server.requests[first + n].arrived - server.replies[first + n - 1].ended) * 1000
  end)
end

-- The step of a client that does nothing but send a ready-made `body` again as soon as a reply has ended.
local function bare_step(server, body)
  local head = "POST /v1/messages HTTP/1.1\r\nx-api-key: dummy\r\nanthropic-version: 2026-10-21\r\n"
  local request = ("%scontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"):format(head, #body, body)
  local socket, first, left = vim.uv.new_tcp(), #server.requests + 1, 20
  server:add({ blocks = { "Done." }, ["repeat"] = true })
  socket:connect("127.0.0.1", tonumber(server.url:match("%d+$")), function()
    socket:write(request)
    socket:read_start(function(_, data)
      if left > 0 and vim.endswith(data or "", "0\r\n\r\n") then
        left = left - 1
        socket:write(request)
      end
    end)
  end)
  await("the requests", function()
    return server.replies[first + 20]
  end)
  socket:close()
  return step(server, first, 20)
end

compare("start-up", true, function(_, start, report)
  local took = bench.median(9, function()
    local it = start(true)
    return it.ed:lua("local began = vim.uv.hrtime() " .. it.setup .. " return (vim.uv.hrtime() - began) / 1e6")
  end)
  report("`require` and `setup()` with options", took)
end)

compare("sending", false, function(world, start, report)
  local first, later, shown = {}, {}, {}
  for n = 1, 7 do
    local it = start()
    it.open()
    first[n] = send(world, it, "Hello", "Hi.")
    await("the reply", it.idle)
    local seen = it.ed and bench.watch_text(it.ed, "Opening")
    later[n] = send(world, it, "Again", { blocks = { "Opening words" }, chunk = 7, pace = 0.02 })
    await("the reply", it.idle)
    shown[n] = seen and seen() - world.server.replies[#world.server.replies].first_delta * 1000
  end
  report("`<CR>` to the first request", bench.median(first))
  report("`<CR>` to a later request", bench.median(later))
  if shown[1] then
    report("First delta to text in the buffer", bench.median(shown))
  end
  local body = world.server:last().body
  report("System prompt and tools", (#vim.json.encode(body.system) + #vim.json.encode(body.tools)) / 1000, "KB")
end)

compare("steps", false, function(world, start, report, ours)
  local it, count, server = start(), ours and 500 or 20, world.server
  server:configure({ report_bodies = false })
  for n = 1, count do
    world:write("f" .. n, string.rep("a line of text of about forty bytes long\n", 50))
    server:add(it.read("f" .. n))
  end
  it.open()
  if ours then
    bench.keep_going(it.ed)
  end
  send(world, it, "Read them", "Done.")
  await("the last step", function()
    return server.requests[count + 1]
  end)
  report("One Read step", step(server, 1, 20))
  if ours then
    report(
      ("One Read step, at step 500 (%.1f MB a request)"):format(server.requests[501].bytes / 1e6),
      step(server, 481, 20)
    )
    await("the reply", it.idle)
    server:configure({ report_bodies = true })
    send(world, it, "Once more", "Done.")
    await("the reply", it.idle)
    server:configure({ report_bodies = false })
    report("A client that only sends that request", bare_step(server, vim.json.encode(server:last().body)))
  end
end)

t.test("steps with an OpenAI-compatible server", function(world)
  local server = world.server
  server:configure({ report_bodies = false })
  world:write("f", string.rep("a line of text of about forty bytes long\n", 50))
  for _ = 1, 500 do
    server:add(vim.tbl_extend("error", t.call("Read", { file_path = "f" }), { usage = { input_tokens = 1 } }))
  end
  server:add("Done.")
  local other = { api = "openai", base_url = server.url .. "/v1", models = { "scripted" } }
  local ed = world:chat({ providers = { other = other }, agent = { default_provider = "other" } })
  bench.keep_going(ed)
  ed:send("Read it")
  await("the last step", function()
    return server.requests[501]
  end)
  bench.report("One Read step, with an OpenAI-compatible server", step(server, 1, 20))
  bench.report("The same at step 500", step(server, 481, 20))
end)

compare("streaming", true, function(world, start, report, ours)
  world.server:configure({ report_bodies = false })
  for _, run in ipairs({ { "200 KB", 2e5, 0 }, { "200 KB over 10 s", 2e5, 0.001 }, ours and { "2 MB", 2e6, 0 } or nil }) do
    local it, name, bytes, pace = start(), unpack(run)
    local function cpu()
      return it.ed:lua("return os.clock() * 1000")
    end
    it.open()
    local held = { kind = "stall", after = -1 }
    send(world, it, "Write", { blocks = { markdown(bytes, "TheEnd") }, chunk = 20, pace = pace, fault = held })
    vim.wait(1000)
    local seen, stall, used, began = bench.watch_text(it.ed, "TheEnd"), bench.watch_stalls(it.ed), cpu(), bench.now()
    world.server:release()
    local took = seen() - began
    await("the reply", it.idle)
    report(name .. (pace > 0 and ": Neovim's CPU" or " in 20-byte deltas, unpaced"), pace > 0 and cpu() - used or took)
    report(name .. ": longest stall", stall())
  end
end)

compare("long chats", true, function(world, start, report, ours)
  world.server:configure({ report_bodies = false })
  local usage = { input_tokens = 1, cache_read_input_tokens = 0, cache_creation_input_tokens = 0 }
  for _, megabytes in ipairs({ 1, ours and 10 or nil }) do
    local it = start()
    it.open()
    for part = 1, 4 * megabytes do
      local seen = bench.watch_text(it.ed, "End" .. part)
      send(world, it, "More", { blocks = { markdown(25e4, "End" .. part) }, chunk = 5000, usage = usage })
      seen()
      await("the reply", it.idle)
    end
    if ours then
      local path = it.ed:name()
      local took = bench.median(7, function()
        it.ed:quit()
        it = start()
        return bench.time(function()
          it.ed:cmd("VibingChat " .. path)
          it.ed:cmd("redraw")
        end)
      end)
      report(("Open a chat of %d MB"):format(megabytes), took)
    end
    vim.wait(1000)
    report(("Send in a chat of %d MB"):format(megabytes), send(world, it, "One more", "Fine."))
    await("the reply", it.idle)
  end
end)

compare("memory", false, function(world, start, report)
  local it, kilobytes = start(), 0
  for n = 1, 4 do
    it.open()
    send(world, it, "Chat " .. n, t.stall("Thinking it over."))
  end
  vim.wait(1000)
  for _, pid in ipairs(it.helpers()) do
    kilobytes = kilobytes + world:run({ "ps", "-o", "rss=", "-p", tostring(pid) }).stdout
  end
  report("Helper processes, with 4 chats running", kilobytes / 1024, "MB")
end)
