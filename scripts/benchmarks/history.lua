-- What is done with a chat that has a real history, by key, by command and through the program.
local bench = require("bench")
local t = require("harness")

local REPLY = ("The **reader** takes `chunk` and passes each token on, as the guide says.\n\n"):rep(12)
local USAGE = { input_tokens = 1, cache_read_input_tokens = 0, cache_creation_input_tokens = 0 }

-- The time of `work` until `probe` holds, and the longest stall in it.
local function report(ed, name, work, probe)
  vim.wait(1000)
  local stall = bench.watch_stalls(ed)
  local took = bench.time(function()
    work()
    t.wait(name, probe, 120000)
  end)
  bench.report(name, took)
  bench.report(name .. ": longest stall", stall())
end

local function command(ed, name, line, probe)
  local buf = ed:buf()
  report(ed, name, function()
    ed:cmd(line)
  end, probe or function()
    return ed:buf() ~= buf
  end)
end

for _, turns in ipairs({ 100, 1000 }) do
  t.test(("a chat of %d turns"):format(turns), function(world)
    local server, size = world.server, (", in %d turns"):format(turns)
    server:configure({ report_bodies = false })
    world:write("a.txt", ("a line of text of about forty bytes long\n"):rep(50))
    local ed = world:chat()
    for turn = 1, turns do
      local read = vim.tbl_extend("error", t.call("Read", { file_path = "a.txt" }), { usage = USAGE })
      ed:turn("Question " .. turn, read, { blocks = { REPLY }, chunk = 1e6, usage = USAGE })
    end
    local function send(name)
      server:add({ blocks = { "Fine." }, usage = USAGE })
      local count = #server.requests
      ed:type("One more")
      vim.wait(300)
      local pressed = bench.now()
      ed:keys("<CR>")
      bench.report(name .. size, server:request(count + 1).arrived * 1000 - pressed)
      ed:wait_state("idle", 0)
    end
    send("Send")

    local id = vim.json.decode(world:run({ t.program, "sessions", "--json" }).stdout)[1].id
    local sent = bench.median(5, function()
      server:add({ blocks = { "Fine." }, usage = USAGE })
      return bench.time(function()
        t.has(world:run({ t.program, "send", id }, { stdin = "From outside" }).stdout, "Fine.")
      end)
    end)
    bench.report("`vibing send`, start to end" .. size, sent)

    local path = ed:name()
    ed:quit()
    ed = world:editor()
    ed:chat(path)
    send("The first send after a restart")
    for _, file in ipairs({ "out.html", "out.json" }) do
      command(ed, "Save as " .. file .. size, "VibingChat save " .. file, function()
        return vim.uv.fs_stat(world:path(file))
      end)
    end
    command(ed, "Fork" .. size, "VibingChat fork")
    ed:cmd(("call search('^Question %d$')"):format(turns / 2))
    local lines = ed:eval("line('$')")
    command(ed, "Rewind by half" .. size, "VibingRewind", function()
      return ed:eval("line('$')") < lines * 0.6
    end)
    command(ed, "Load from JSON" .. size, "VibingChat load out.json")
  end)
end
