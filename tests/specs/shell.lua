local t = require("harness")

local OPEN = { permissions = { mode = "bypassPermissions", deny = {} } }
local STUBBORN = "trap '' TERM; sh -c 'echo $$ > pid; exec sleep 300' | cat"

local function result(ed, input)
  return ed:turn("Go", t.call("Bash", input), "Done."):results()[1]
end

local function pid(world, name)
  return t.wait(name, function()
    return tonumber(world:read(name) or "")
  end)
end

-- A reply of three commands. Each leaves a mark whenever it runs.
local function three(second)
  local blocks = {}
  for index, line in ipairs({ "echo real", second, "true" }) do
    blocks[index] = { tool = "Bash", input = { command = ("echo %d >> marks; %s"):format(index, line) } }
  end
  return { blocks = blocks }
end

local function texts(request)
  return vim.tbl_map(function(each)
    return each.text:lower()
  end, request:results())
end

t.test("commands that would never end do not hold up the turn", function(world)
  local ed = world:chat(OPEN)
  t.has(result(ed, { command = "sleep 300 & echo hi" }).text, "hi\n")
  t.eq(result(ed, { command = "cat" }).text, "(no output)")
  local flood = result(ed, { command = "yes" }).text
  t.has(flood, "MB of output")
  t.eq({ #flood < 31000, #ed:text() < 31000 }, { true, true })
  t.has(result(ed, { command = STUBBORN, timeout = 500 }).text, "goes on as job 2")
  result(ed, { job = 2, stop = true })
  t.wait_gone(pid(world, "pid"))
end)

t.test("long output is kept for this chat's Read and Grep, with secrets masked", function(world)
  world:write("token", "PASSWORD=ghp_" .. ("aB3dE6gH9"):rep(4) .. "\n")
  local ed = world:chat({ permissions = { allow = { "Bash", "Read", "Grep" } } })
  local text = result(ed, { command = "seq 9000; cat token; seq 9001 20000" }).text
  local file = text:match("open all 20001 lines: (.-)%]")
  t.eq({ #text < 13000, text:find("\n9000\n") }, { true })
  t.has(ed:use("Read", { file_path = file, offset = 9000, limit = 2 }).text, "9000\t9000\n9001\tPASSWORD=[secret")
  t.has(ed:use("Grep", { path = file, pattern = "^12345$", output_mode = "content" }).text, "12346:12345")
  local first = ed:buf()
  ed:chat()
  t.has(ed:asks("Read", { file_path = file }), "Approve?")
  ed:answer("VibingDeny")
  ed:cmd("bwipeout " .. first)
  t.wait("the output to be removed", function()
    return not vim.uv.fs_stat(file)
  end)
end)

t.test("the model is told once that a job has ended", function(world)
  local ed = world:chat(OPEN)
  result(ed, { command = "echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo built; exit 3", timeout = 100 })
  world:write("go", "")
  t.wait_gone(pid(world, "pid"))
  t.has(ed:turn("And?", "It failed."):text(), "Job 1 has ended. Its output is data:\nbuilt\nExit code 3.")
  t.lacks(ed:turn("And now?", "Nothing."):text(), "Job 1")
end)

t.test("output is shown while the command runs", function(world)
  local ed = world:chat(OPEN)
  world.server:add(t.call("Bash", { command = "echo $((6 * 7))s; until [ -e go ]; do sleep 0.01; done" }), "Done.")
  ed:send("Go")
  ed:wait_text("42s")
  world:write("go", "")
  ed:wait_text("Done.")
end)

t.test("a background job lasts across turns, and ends with its chat", function(world)
  local ed = world:chat(OPEN)
  t.eq(result(ed, { command = "echo up; " .. STUBBORN, run_in_background = true }).text, "Started as job 1.")
  local sleep = pid(world, "pid")
  t.eq(result(ed, { job = 1 }).text, "up\nJob 1 is still running.")
  ed:cmd("bwipeout!")
  t.wait_gone(sleep)
end)

t.test("commands get neither the API key nor the editor's socket", function(world)
  local ed = world:chat(OPEN, { env = { ANTHROPIC_API_KEY = "CANARY2" } })
  local environment = "\n" .. result(ed, { command = "env" }).text
  t.has(environment, "\nHOME=" .. world.home)
  t.lacks(environment, "CANARY2")
  t.lacks(environment, "\nNVIM=")
end)

for name, interrupt in pairs({
  ["a cancel"] = function(ed)
    ed:cmd("VibingCancel")
  end,
  ["the daemon's death"] = function(ed)
    vim.uv.kill(ed:server_pid(), "sigkill")
  end,
}) do
  t.test(name .. " ends the command, and every call gets a result and runs at most once", function(world)
    local ed = world:chat(OPEN)
    world.server:add(three(STUBBORN))
    ed:send("Go")
    local sleep = pid(world, "pid")
    interrupt(ed)
    ed:wait_state("idle")
    t.wait_gone(sleep)
    local results = texts(ed:turn("go on", "Done."))
    t.eq({ #results, results[1], world:read("marks") }, { 3, "real", "1\n2\n" })
    t.has(results[2], "interrupted")
    t.has(results[3], "not run")
  end)
end

t.test("a refusal, and a cancel at an approval, leave every call with a result", function(world)
  local ed = world:chat({ permissions = { ask = { "Bash(touch:*)" } } })
  world.server:add(three("touch ran"), "Done.")
  ed:send("Go")
  ed:wait_state("waiting")
  ed:cmd("VibingDeny")
  ed:wait_state("idle")
  local results = texts(world.server:last())
  t.eq({ #results, results[1], results[2] }, { 3, "real", "the user refused this." })

  world:write("marks", "")
  world.server:add(three("touch ran"))
  ed:send("Again")
  ed:wait_state("waiting")
  ed:cmd("VibingCancel")
  ed:wait_state("idle")
  t.lacks(ed:text(), "Approve?")
  ed:cmd("VibingApprove")
  results = texts(ed:turn("go on", "Done."))
  t.eq({ #results, results[1], world:read("marks"), world:read("ran") }, { 3, "real", "1\n" })
  t.has(results[3], "not run")
end)

for _, ending in ipairs({ "quit", "kill" }) do
  t.test(("with on_quit = cancel, nothing outlives Neovim (%s)"):format(ending), function(world)
    local script = t.root .. "/crates/vibing-tools/src/mcp/scripted.sh"
    local servers = { s = { command = "bash", args = { script, "deaf" } } }
    local ed =
      world:chat({ permissions = OPEN.permissions, mcp = { servers = servers }, agent = { on_quit = "cancel" } })
    world.server:add(t.call("Bash", { command = STUBBORN }))
    ed:send("Go")
    local processes = { ed:server_pid(), pid(world, "pid"), pid(world, "deaf.pid") }
    ed[ending](ed)
    vim.tbl_map(t.wait_gone, processes)
  end)
end

t.test("a background command in a process group of its own ends with the server", function(world)
  local ed = world:chat(OPEN)
  result(ed, { command = "set -m; sleep 300 >/dev/null 2>&1 & echo $! > pid" })
  local server = ed:server_pid()
  vim.uv.kill(server, "sigkill")
  t.wait_gone(pid(world, "pid"))
end)
