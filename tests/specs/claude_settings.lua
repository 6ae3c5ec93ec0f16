-- The deny and ask rules in Claude Code's settings files.
local t = require("harness")

local function settings(world, name, permissions)
  world:write(name, vim.json.encode({ permissions = permissions }))
end

t.test("the user's, the project's and the local rules hold, also from a subfolder, and allow nothing", function(world)
  settings(world, world.home .. "/.claude/settings.json", { deny = { "Agent(Explore)" }, allow = { "Bash" } })
  settings(world, ".claude/settings.json", { deny = { "Read(./app/payroll/**)" }, ask = { "Bash(git push:*)" } })
  world:write(".claude/settings.local.json", '\239\187\191{\r\n"permissions": {"ask": ["MultiEdit(/app/db/**)"]}}\r\n')
  world:write("app/payroll/may.csv", "CANARY\n")
  world:commit()
  local ed = world:chat({ permissions = { mode = "acceptEdits" } }, { cwd = world:path("app") })
  t.has(ed:use("Read", { file_path = "payroll/may.csv" }).text, "denied by `Read(./app/payroll/**)` in ")
  t.has(ed:use("Grep", { pattern = "CAN" }).text, "rules deny, or ask for, were left out")
  t.has(ed:use("Agent", { description = "a", prompt = "b", subagent_type = "Explore" }).text, "denied by")
  t.has(ed:use("Bash", { command = "sh -c 'grep -r . .; touch ~/x'" }).text, "Read-only file system")
  t.has(ed:asks("Write", { file_path = "db/a.sql", content = "" }), "settings.local.json")
  ed:answer("VibingDeny")
  t.eq(world.server:was_sent("CANARY"), false)
end)

t.test("a rule that cannot be read is named once and makes its tool ask", function(world)
  settings(world, ".claude/settings.json", { deny = { "Read(payroll/[", 42, "Edit(locked.txt)" } })
  world:write("CLAUDE.md", "PROJECT RULE")
  local ed = world:chat()
  t.has(ed:asks("Read", { file_path = "a.txt" }), "Until that is fixed, Read will ask.")
  ed:answer("VibingDeny")
  t.has(ed:use("Write", { file_path = "locked.txt", content = "" }).text, "denied by")
  t.eq(ed:use("Write", { file_path = "free.txt", content = "" }).is_error, false)
  t.eq(t.count(ed:text(), "Cannot read the rule `Read(payroll/[`"), 1)
  t.eq(world.server:was_sent("PROJECT RULE"), true)
end)

t.test("a file that is not JSON makes the tools in its deny list ask, and no others", function(world)
  world:write(".claude/settings.json", '{ "permissions": { "allow": ["Write"], "deny": ["Read(./a.txt)",] } }')
  local ed = world:chat()
  t.has(ed:asks("Read", { file_path = "a.txt" }), ".claude/settings.json is not valid JSON")
  ed:answer("VibingDeny")
  t.eq(ed:use("Write", { file_path = "b.txt", content = "" }).is_error, false)
end)

t.test("a deny pattern in Lua's syntax is an error, and one for a URL is not", function(world)
  local function rules(pattern)
    return { permissions = { rules = { { tools = { "Bash" }, patterns = { pattern }, action = "deny" } } } }
  end
  for _, pattern in ipairs({ "^rm%s+%-r", "%.env$", "[%w_]+", "%d+" }) do
    local ed = world:chat(rules(pattern))
    ed:send("Go")
    ed:wait_text("is Lua pattern syntax")
  end
  t.eq(#world.server.requests, 0)
  t.has(world:chat(rules("a%2Fb%d0|100% sure|[%]s")):turn("Go", "Done."):text(), "Go")
end)
