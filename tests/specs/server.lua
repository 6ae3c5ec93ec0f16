local t = require("harness")

local ASKS = { permissions = { ask = { "Bash" } } }

local function vibing(world, ...)
  return world:run({ t.program, ... })
end

local function sessions(world)
  return vim.json.decode(vibing(world, "sessions", "--json").stdout)
end

local function wait_session(world, state)
  return t.wait("a chat that is " .. state, function()
    return vim.iter(sessions(world)):find(function(session)
      return session.state == state
    end)
  end)
end

-- A reply that stops after "First half." until the model is released, and then writes a file.
local function two_halves(world)
  local blocks = { "First half. Second half.", { tool = "Write", input = { file_path = "made", content = "x" } } }
  world.server:add({ blocks = blocks, chunk = 11, fault = { kind = "stall", after = 1 } }, "All done.")
end

local function running_chat(world, opts)
  local ed = world:chat(opts)
  two_halves(world)
  ed:send("Go")
  ed:wait_text("First half.")
  return ed, ed:name()
end

local function socket(world)
  return vim.fn.glob(world.state .. "/run/*.sock")
end

local LEAVING = {
  quits = function(ed)
    ed:quit()
  end,
  ["is killed"] = function(ed)
    ed:kill()
  end,
  ["is suspended"] = function(ed)
    vim.uv.kill(ed.pid, "sigstop")
    ed.alive = false
    ed.world:defer(function()
      vim.uv.kill(ed.pid, "sigkill")
    end)
  end,
  ["wipes the buffer"] = function(ed)
    ed:cmd("bwipeout")
  end,
}

for how, leave in vim.spairs(LEAVING) do
  t.test("a turn goes on when its Neovim " .. how, function(world)
    local ed, path = running_chat(world)
    leave(ed)
    world.server:release()
    local text = world:wait_text(path, "All done.")
    t.eq({ t.count(text, "First half. Second half."), world:read("made") }, { 1, "x" })
    t.lacks(text, "Interrupted")
  end)
end

t.test("no process and no socket remains when nothing is left to do", function(world)
  local ed, path = running_chat(world)
  local processes, address = { ed:relay_pid(), ed:server_pid() }, socket(world)
  t.eq(vim.tbl_map(vim.fn.getfperm, { address, vim.fs.dirname(address) }), { "rw-------", "rwx------" })
  ed:quit()
  world.server:release()
  vim.tbl_map(t.wait_gone, processes)
  t.has(world:read(path), "All done.")
  t.eq(vim.fn.readdir(world.state .. "/run"), {})
end)

t.test("quitting says what is still running, and nothing if nothing is", function(world)
  local script = world.folder .. "/quit.lua"
  world:write(
    script,
    ([[vim.opt.rtp:prepend(%q); vim.g.vibing_program = %q; vim.cmd.runtime("plugin/vibing.lua")
    vim.cmd.VibingChat()
    local function wait(text) assert(vim.wait(20000, function() return vim.fn.search(text, "nw") > 0 end)) end
    wait("## User")
    vim.fn.append("$", "Fix the parser")
    require("vibing.chat").send(require("vibing.chat").get())
    wait("Working")
    vim.wait(20000, function() return not vim.env.FINISH or require("vibing").status().state == "idle" end)
    vim.cmd.qall()]]):format(t.root, t.program)
  )
  local command = { vim.v.progpath, "--clean", "--headless", "-c", "luafile " .. script }
  world.server:add("Working", t.stall("Working"))
  t.eq(world:run(command, { env = { FINISH = "1" } }).stderr, "")
  local line, id = world:run(command).stderr, wait_session(world, "running").id
  t.has(line, '"Fix the parser" is still running')
  t.eq({ t.count(line, "\n"), t.count(line, "attach " .. id), t.count(line, "cancel " .. id) }, { 1, 1, 1 })
end)

t.test("a reloaded buffer and a later Neovim join the turn, with nothing missing or doubled", function(world)
  local first, path = running_chat(world)
  first:cmd("edit!")
  local second = world:editor()
  second:chat(path)
  second:wait_text("First half.")
  second:wait_state("running")
  world.server:release()
  for _, ed in ipairs({ first, second }) do
    ed:wait_text("All done.")
    ed:wait_state("idle")
    t.eq(ed:text() .. "\n", world:read(path))
  end
  t.eq(t.count(world:read(path), "First half. Second half."), 1)
end)

t.test("two Neovims share a chat's past, and each has its own draft", function(world)
  local first, second = world:chat(), world:editor()
  first:turn("One", "Reply one.")
  second:chat(first:name())
  first:type("first's thought")
  t.eq(second:turn("Two", "Reply two."):texts(), { "One", "Reply one.", "Two" })
  first:wait_text("Reply two.")
  t.eq({ first:draft(), second:draft() }, { "first's thought", "" })
  second:cmd("%s/Reply one/Edited one/ | write")
  first:wait_text("Edited one.")
  second:type("second's thought")
  local texts = first:turn("", "Reply three."):texts()
  t.eq(texts, { "One", "Edited one.", "Two", "Reply two.", "first's thought" })
  second:wait_text("Reply three.")
  t.eq(second:draft(), "second's thought")
  local path = first:name()
  first:type("unsent in the first")
  first:quit()
  second:quit()
  t.has(world:wait_text(path, "second's thought"), "unsent in the first")
end)

t.test("an approval waits with no editor, and a shell answers it", function(world)
  local ed = world:chat(ASKS)
  world.server:add(t.call("Bash", { command = "touch one" }), t.call("Bash", { command = "touch two" }), "Done.")
  ed:send("Go")
  ed:wait_state("waiting")
  local path = ed:name()
  ed:quit()
  local id = wait_session(world, "waiting").id
  t.has(vibing(world, "approve", id).stdout, "touch one")
  world.server:request(2)
  wait_session(world, "waiting")
  t.has(vibing(world, "deny", vim.fs.basename(path), "not", "that").stdout, "touch two")
  world:wait_text(path, "Done.")
  t.eq({ world:read("one"), world:read("two") }, { "" })
  t.has(world.server:last():results()[1].text, "not that")
  t.has(vibing(world, "approve", id).stderr, "not waiting")
end)

t.test("a Neovim that opens a waiting chat can answer it", function(world)
  world:write(world.home .. "/.config/vibing/config.yaml", "permissions: { ask: [Bash] }\n")
  world.server:add(t.call("Bash", { command = "touch one" }), "Done.")
  local started = vim.json.decode(vibing(world, "ask", "--detach", "--json", "Go").stdout)
  wait_session(world, "waiting")
  local ed = world:editor()
  ed:chat(started.chat)
  ed:wait_state("waiting")
  ed:answer("VibingApprove")
  t.eq(world:read("one"), "")
end)

t.test("the agent's own command cannot answer an approval", function(world)
  local waiting = world:chat(ASKS)
  world.server:add(t.call("Bash", { command = "touch one" }))
  waiting:send("Go")
  local id, agent = wait_session(world, "waiting").id, world:chat({ permissions = { allow = { "Bash" }, deny = {} } })
  for _, prefix in ipairs({ "", "env -u VIBING_SERVER_PID " }) do
    local command = ("%s%s approve %s"):format(prefix, t.program, id)
    t.has(agent:use("Bash", { command = command }).text, "Only the user")
  end
  t.eq({ waiting:status().state, world:read("one") }, { "waiting" })
end)

t.test("what `vibing ask` changed is reviewed from a shell", function(world)
  world:write("a.txt", "old\n")
  local edit = t.call("Edit", { file_path = "a.txt", old_string = "old", new_string = "new" })
  for _, verb in ipairs({ "reject", "accept" }) do
    world.server:add(t.call("Read", { file_path = "a.txt" }), edit, "Done.")
    local chat = vim.json.decode(vibing(world, "ask", "--json", "Change it").stdout).chat
    t.eq(vibing(world, "diff", chat).stdout, "--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new\n")
    t.eq(vibing(world, verb, chat).code, 0)
    t.eq({ world:read("a.txt"), vibing(world, "diff", chat).stdout }, { verb == "reject" and "old\n" or "new\n", "" })
  end
  t.eq(#world.server.side_requests, 0)
  t.has(vibing(world, "report", "daily", "--no-model").stdout, "Change it")
end)

t.test("attach follows a turn from its start, and cancel stops one", function(world)
  local ed, path = running_chat(world)
  local follower = world:start({ t.program, "attach", path })
  t.wait("the follower", function()
    return world:run({ "sh", "-c", ("ls -l /proc/%d/fd || echo socket:"):format(follower.pid) }).stdout:find("socket:")
  end)
  vibing(world, "sessions")
  world.server:release()
  t.eq(follower:wait(20000).stdout, "First half. Second half.\nAll done.\n")
  ed:wait_state("idle")
  world.server:add(t.stall("Working"))
  ed:send("Again")
  ed:wait_text("Working")
  t.eq(vibing(world, "cancel", path).stdout, "Cancelled.\n")
  ed:wait_text("Cancelled")
end)

t.test("stop interrupts the turns and saves them, and the next send starts another server", function(world)
  local ed, path = running_chat(world)
  local server = ed:server_pid()
  t.eq(vibing(world, "stop").stdout, "The server has stopped.\n")
  t.wait_gone(server)
  t.has(world:read(path), "First half.\n\n◇ Interrupted")
  ed:wait_state("idle")
  t.eq(ed:turn("Go on"):texts(), { "Go", "First half.", "Go on" })
  t.eq(t.count(ed:text(), "Interrupted"), 1)
end)

t.test("serve stays up with no client, and refuses to run twice", function(world)
  local server = world:start({ t.program, "serve" })
  t.wait("the server", function()
    return world:server_pid() == server.pid and socket(world) ~= ""
  end)
  t.has(vibing(world, "serve").stderr, "running already")
  world.server:add("Hi.")
  t.eq(vibing(world, "ask", "Hello").stdout, "Hi.\n")
  t.eq(world:server_pid(), server.pid)
  vibing(world, "stop")
  t.eq(server:wait(20000).code, 0)
end)

t.test("each turn has its own client's environment and options", function(world)
  local open = { permissions = { allow = { "Bash" }, deny = {} } }
  local first = world:chat(open, { env = { COLOUR = "red", ONLY_FIRST = "yes" } })
  local second, third =
    world:chat(open, { env = { COLOUR = "blue" } }), world:chat({ permissions = { deny = { "Bash" } } })
  local call = { command = "echo $COLOUR-$ONLY_FIRST" }
  t.eq({ first:use("Bash", call).text, second:use("Bash", call).text }, { "red-yes", "blue-" })
  t.eq(third:use("Bash", call).is_error, true)
  second:cmd("let $COLOUR = 'green'")
  t.eq(second:use("Bash", call).text, "green-")
  local keyless = world:chat({ agent = { engine = "api" } }, { env = { ANTHROPIC_API_KEY = false } })
  keyless:send("Hello")
  keyless:wait_text("ANTHROPIC_API_KEY")
end)

t.test("clients that start at once over a stale socket share one server", function(world)
  local ed = world:chat()
  local killed = ed:server_pid()
  vim.uv.kill(killed, "sigkill")
  t.wait_gone(killed)
  ed:kill()
  t.has(socket(world), ".sock")
  local relays, answers, ended = {}, 0, 0
  for n = 1, 6 do
    relays[n] = vim.fn.jobstart({ t.program, "daemon" }, {
      env = world:environment(),
      clear_env = true,
      on_exit = function()
        ended = ended + 1
      end,
      on_stdout = function(_, lines)
        answers = answers + t.count(table.concat(lines), '"id":1')
      end,
    })
    vim.fn.chansend(relays[n], '{"id":1,"method":"ping","params":{}}\n')
  end
  t.wait("six answers", function()
    return answers == 6
  end)
  t.eq(vibing(world, "stop").code, 0)
  t.wait("every relay to end", function()
    return ended == 6
  end)
end)

t.test("a client of another version, or one that sends rubbish or stops reading, affects no other", function(world)
  local ed, path = running_chat(world)
  local replies, raw = "", vim.uv.new_pipe()
  raw:connect(socket(world), function()
    raw:read_start(function(_, data)
      replies = replies .. (data or "")
    end)
    raw:write('{"id":1,"method":"hello","params":{"version":"9.0.0","folder":"/"}}\nrubbish\n')
    raw:write('{"id":2,"method":"sessions.list","params":{}}\n')
  end)
  t.wait("the refusal", function()
    return replies:find('"id":2')
  end)
  raw:close()
  t.eq(t.count(replies, "bad_request"), 2)
  local deaf = world:editor()
  deaf:chat(path)
  deaf:wait_text("First half.")
  LEAVING["is suspended"](deaf)
  world.server:release()
  ed:wait_text("All done.")
  ed:wait_state("idle")
  ed:turn("More", { blocks = { ("A long line of words.\n"):rep(50000) }, chunk = 1e4 })
  t.eq(t.count(world:read(path), "A long line"), 50000)
end)

t.test("an edit goes to whichever Neovim has the file unsaved, and the model hears if that is lost", function(world)
  world:write("a.txt", "old\n")
  local ed, other = world:chat(), world:chat()
  other:cmd("edit a.txt | call append(1, 'typed')")
  other:sync()
  t.has(ed:use("Read", { file_path = "a.txt" }).text, "typed")
  ed:use("Edit", { file_path = "a.txt", old_string = "old", new_string = "new" })
  t.eq({ other:text(), world:read("a.txt") }, { "new\ntyped", "old\n" })
  local relay = other:relay_pid()
  other:kill()
  t.wait_gone(relay)
  t.has(ed:turn("And now?", "Ok."):text(), "a.txt")
end)

t.test("with no editor, editor tools say so and file tools work", function(world)
  world:write("a.txt", "on disk\n")
  local calls =
    { { tool = "Editor", input = { operation = "buffers" } }, { tool = "Read", input = { file_path = "a.txt" } } }
  world.server:add({ blocks = calls }, "Done.")
  vibing(world, "ask", "Look")
  local results = world.server:last():results()
  t.has(results[1].text, "No Neovim")
  t.has(results[2].text, "on disk")
end)

t.test("a turn asks before it writes, if the branch has changed under it", function(world)
  world:commit()
  local ed = running_chat(world)
  world:git("checkout", "-q", "-b", "elsewhere")
  world.server:release()
  ed:wait_state("waiting")
  t.has(ed:wait_text("Approve?"), "elsewhere")
  ed:answer("VibingDeny")
  t.eq(world:read("made"), nil)
end)

t.test("a copy of a chat has its own changes and no grants", function(world)
  local ed = world:chat(ASKS)
  ed:asks("Bash", { command = "touch one" })
  ed:answer("VibingApprove chat")
  world:write("copy.vibing", world:read(ed:name()))
  ed:chat("copy.vibing")
  ed:cmd("VibingReject")
  ed:wait_message("No changes are on record")
  ed:asks("Bash", { command = "touch one" })
  ed:answer("VibingDeny")
  t.eq(world:read("one"), "")
end)

t.test("a draft is saved also when the file has changed on disk", function(world)
  local ed = world:chat()
  ed:turn("One", "Ours.")
  world:write(ed:name(), (world:read(ed:name()):gsub("Ours", "Theirs, and longer")))
  ed:type("my next thought")
  t.has(world:wait_text(ed:name(), "my next thought"), "Theirs, and longer")
end)

t.test("a formatter that replaces every line during a turn loses nothing", function(world)
  local ed, path = running_chat(world)
  ed:cmd("%!cat")
  world.server:release()
  ed:wait_text("All done.")
  ed:wait_state("idle")
  t.eq({ t.count(ed:text(), "First half. Second half."), t.count(ed:text(), "## User") }, { 1, 2 })
  t.has(world:read(path), "First half. Second half.")
end)

t.test("a yes to a call whose line the user has edited does not run the original", function(world)
  local ed = world:chat(ASKS)
  ed:asks("Bash", { command = "touch one" })
  ed:cmd("%s/Bash(touch one)/Bash(touch two)/")
  t.has(ed:answer("VibingApprove").text, "touch two")
  t.eq(world:read("one"), nil)
end)
