-- What rules, the shell and an MCP server add to a tool step. `cargo bench -p vibing-tools --bench permissions` times
-- a decision alone.
local bench = require("bench")
local t = require("harness")

local RUNS = 31

-- The median time from the request that a call answers to the next.
local function step(world, ed, call)
  local first = #world.server.requests
  for _ = 1, RUNS do
    world.server:add(call)
  end
  bench.keep_going(ed)
  ed:turn("Go", "Done.")
  return bench.median(RUNS, function(run)
    local before, after = world.server.requests[first + run], world.server.requests[first + run + 1]
    t.eq(after:results()[1].is_error, false)
    return (after.arrived - before.arrived) * 1e3
  end)
end

for _, count in ipairs({ 0, 200, 2000 }) do
  t.test("the shell under " .. count, function(world)
    local allow, deny = { "Bash(true)" }, {}
    for index = 1, count / 4 do
      vim.list_extend(allow, { ("Bash(tool%d run:*)"):format(index), ("Edit(src/part%d/**)"):format(index) })
      vim.list_extend(deny, { ("Bash(git sub%d:*)"):format(index), ("Read(secret%d/*.json)"):format(index) })
    end
    local ed = world:chat({ permissions = { allow = allow, deny = deny } })
    local call = t.call("Bash", { command = "true" })
    bench.report(("A Bash step that runs `true`, under %d rules"):format(count), step(world, ed, call))
    local turn = bench.median(5, function()
      return bench.time(function()
        ed:turn("Go", "Done.")
      end)
    end)
    bench.report(("A turn with no call, under %d rules"):format(count), turn)
  end)
end

t.test("an MCP call", function(world)
  local server = { command = "bash", args = { t.root .. "/crates/vibing-tools/src/mcp/scripted.sh", "plain" } }
  local ed = world:chat({ permissions = { allow = { "mcp__s" } }, mcp = { servers = { s = server } } })
  bench.report("A step that calls an MCP server on stdio", step(world, ed, t.call("mcp__s__a_b")))
end)
