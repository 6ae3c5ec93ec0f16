local endure = require("harness.endurance")
local t = require("harness")

t.test("cancels, dropped streams and kills lose no message and repeat no command", function(world)
  local counts = endure(world, 80, 1, 0.06)
  for _, name in ipairs({ "server_kills", "editor_kills", "visits", "commands" }) do
    t.eq({ name, counts[name] > 0 }, { name, true })
  end
end)
