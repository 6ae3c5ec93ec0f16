local bench = require("bench")
local endure = require("harness.endurance")
local t = require("harness")

t.test("with kills", function(world)
  for name, count in vim.spairs(endure(world, 1000, 2, 0.02)) do
    bench.report("Endurance, 1,000 messages: " .. name:gsub("_", " "), count, "")
  end
end)

-- Linux also tells what is not the program's own code, which is most of a debug build.
local function report_memory(world, ed, when)
  local pid = tostring(ed:server_pid())
  bench.report("The server " .. when, world:run({ "ps", "-o", "rss=", "-p", pid }).stdout / 1024, "MB")
  local anonymous = (world:read("/proc/" .. pid .. "/status") or ""):match("RssAnon:%s*(%d+)")
  if anonymous then
    bench.report("The server " .. when .. ": anonymous", anonymous / 1024, "MB")
  end
end

t.test("memory", function(world)
  endure(world, 1000, 3, 0, function(number, ed)
    if number == 100 or number % 500 == 0 then
      report_memory(world, ed, ("after %d messages in eight chats"):format(number))
    end
    if number == 1000 then
      vim.wait(65000)
      report_memory(world, ed, "after a minute of rest")
    end
  end)
end)
