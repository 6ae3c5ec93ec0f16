-- The file tools, the ledger and the preview.
local bench = require("bench")
local t = require("harness")

local SHELL = { permissions = { mode = "bypassPermissions", deny = {} } }

local function source(lines)
  local text = {}
  for line = 1, lines do
    text[line] = ("local value_%d = compute(%d)\n"):format(line, line)
  end
  return table.concat(text)
end

local function name(index)
  return ("p%d/d%d/f%d.lua"):format(index / 800, index / 20, index)
end

local function populate(world, files)
  local text = source(60)
  for index = 1, files do
    world:write(name(index), index % 1000 == 0 and text .. "needle\n" or text)
  end
end

-- For each of one turn's calls, the time from the request that it answers to the next.
local function steps(world, ed, calls)
  local first = #world.server.requests
  world.server:add(unpack(calls))
  world.server:add("Done.")
  ed:send("Go")
  t.wait("the turn", function()
    vim.wait(50)
    return world.server.requests[first + #calls + 1]
  end, 300000)
  ed:wait_state("idle", 0)
  local times, requests = {}, world.server.requests
  for index = 1, #calls do
    t.eq(requests[first + index + 1]:results()[1].is_error, false)
    times[index] = (requests[first + index + 1].arrived - requests[first + index].arrived) * 1e3
  end
  return times
end

local function calls(count, make)
  return vim.tbl_map(make, vim.fn.range(1, count))
end

local function peer(world, command)
  return bench.median(7, function()
    return bench.time(function()
      t.eq(world:run(command).code, 0)
    end)
  end)
end

for _, lines in ipairs({ 1000, 10000 }) do
  t.test("edits in " .. lines, function(world)
    for _, state in ipairs({ "not loaded", "loaded" }) do
      world:write("f.txt", source(lines))
      local ed = world:editor()
      ed:cmd(state == "loaded" and "edit f.txt" or "")
      ed:chat()
      local reads = steps(
        world,
        ed,
        calls(11, function()
          return t.call("Read", { file_path = "f.txt", limit = 50 })
        end)
      )
      local edits = steps(
        world,
        ed,
        calls(21, function(n)
          return t.call("Edit", { file_path = "f.txt", old_string = ("(%d)"):format(n * 40), new_string = "(x)" })
        end)
      )
      bench.report(("A Read step, %d lines, %s"):format(lines, state), bench.median(reads))
      bench.report(("An Edit step with its ledger, %d lines, %s"):format(lines, state), bench.median(edits))
    end
  end)
end

for _, files in ipairs({ 2000, 20000 }) do
  t.test("searches and commands in " .. files, function(world)
    populate(world, files)
    local function commands(options)
      return steps(
        world,
        world:chat(options),
        calls(8, function()
          return t.call("Bash", { command = "true" })
        end)
      )
    end
    local bare = commands(SHELL)
    bench.report(("The first command in %d files, outside git"):format(files), bare[1])

    -- The next server must start with no snapshot.
    world:run({ t.program, "stop" })
    world:git("init", "-q")
    world:git("config", "gc.auto", "0")
    world:commit()
    local status, times = peer(world, { "git", "status" }), commands(SHELL)
    bench.report(("`git status` in %d files"):format(files), status)
    bench.report(("The first command in %d files, tracked"):format(files), times[1])
    bench.report(("A later command in %d files, tracked"):format(files), bench.median(times))
    world:run({ t.program, "stop" })
    local confined = commands()
    bench.report(("The first command in %d files, in the sandbox"):format(files), confined[1])
    bench.report(("A later command in %d files, in the sandbox"):format(files), bench.median(confined))

    local greps = steps(
      world,
      world:chat(),
      calls(7, function()
        return t.call("Grep", { pattern = "needle", output_mode = "content" })
      end)
    )
    bench.report(("A Grep step in %d files"):format(files), bench.median(greps))
    if vim.fn.executable("rg") == 1 then
      bench.report(("`rg` in %d files"):format(files), peer(world, { vim.fn.exepath("rg"), "-n", "needle", "." }))
    end
  end)
end

t.test("a very large change", function(world)
  local ed = world:chat(SHELL)
  local command = "for d in $(seq 100); do mkdir d$d; (cd d$d; seq 1000 | xargs touch); done"
  bench.report("A command that creates 100,000 files", steps(world, ed, { t.call("Bash", { command = command }) })[1])
  local stall = bench.watch_stalls(ed)
  local opened = bench.time(function()
    ed:cmd("VibingPreview")
    t.wait("the preview", function()
      return ed:eval("line('$')") == 100000
    end, 60000)
  end)
  bench.report("Opening its preview", opened)
  bench.report("Its longest stall", stall())
  local rejected = bench.time(function()
    ed:keys("r")
    t.wait("the reject", function()
      return ed:messages():find("Reverted 100000 files")
    end, 120000)
  end)
  bench.report("Rejecting it", rejected)
end)

for _, files in ipairs({ 200, 2000 }) do
  t.test("the preview of " .. files, function(world)
    populate(world, files)
    local ed = world:chat(SHELL)
    steps(world, ed, { t.call("Bash", { command = [[find p* -type f | while read f; do echo more >> "$f"; done]] }) })
    local times = calls(7, function()
      local taken = ed:lua([[
        local began = vim.uv.hrtime()
        vim.cmd.VibingPreview()
        vim.wait(20000, function() return require("vibing.preview.draw").lines[1] ~= nil end, 1)
        vim.cmd.redraw()
        return (vim.uv.hrtime() - began) / 1e6]])
      ed:keys("q")
      return taken
    end)
    bench.report(("Opening the preview of %d files, the first time"):format(files), times[1])
    bench.report(("Opening the preview of %d files"):format(files), bench.median(times))
    local stall = bench.watch_stalls(ed)
    local rejected = bench.time(function()
      ed:cmd("VibingReject")
      ed:wait_message("Reverted")
    end)
    bench.report(("Rejecting %d files"):format(files), rejected)
    bench.report("Its longest stall", stall())
  end)
end
