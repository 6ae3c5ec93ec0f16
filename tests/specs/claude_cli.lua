-- What is particular to the engine that drives the `claude` program.
local claude = require("harness.claude")
local t = require("harness")

local READ = t.call("Read", { file_path = "a.txt" })
local FORCED = { agent = { engine = "claude-cli" } }

local function prepare(world, settings)
  claude.install(world)
  claude.sign_in(world, settings)
  world:write("a.txt", "red\ngreen\n")
end

local function chat(world, opts)
  prepare(world)
  return world:chat(opts)
end

local function through_claude(request)
  return vim.startswith(request.headers["user-agent"] or "", "claude-cli")
end

local function health(ed)
  ed:cmd("checkhealth vibing")
  local text = ed:wait_text("Permissions:")
  ed:cmd("bwipeout!")
  return text
end

local function fails_with(ed, words)
  ed:send("My draft")
  ed:wait_text(words)
  ed:wait_state("idle")
  t.eq({ t.count(ed:text(), "**Error:**"), ed:draft() }, { 1, "My draft" })
end

local function send_again(ed)
  ed.world.server:add("It works now.")
  ed:keys("<CR>")
  ed:wait_text("It works now.")
  ed:wait_state("idle")
  return ed.world.server:last()
end

-- Puts a shell script named `claude` first on PATH.
local function stand_in(world, script)
  world:write(world.home .. "/bin/claude", "#!/bin/sh\n" .. script)
  vim.uv.fs_chmod(world.home .. "/bin/claude", tonumber("700", 8))
  world.env.PATH = world.home .. "/bin:" .. world.env.PATH
end

t.test("with no key, one process serves the chat, is named, and ends with Neovim", function(world)
  local ed = chat(world)
  t.has(health(ed), "Engine: claude-cli")
  t.has(health(ed), "with the API key from ANTHROPIC_API_KEY")
  local thinks =
    { blocks = { { thinking = "Let me look" }, { tool = "mcp__vibing__Read", input = READ.blocks[1].input } } }
  local first = ed:turn("One", thinks, "First.")
  local processes = claude.processes(ed)
  t.eq({ through_claude(ed:turn("Two", "Second.")), #processes, claude.processes(ed) }, { true, 1, processes })
  for _, tool in ipairs(first.body.tools) do
    t.has(tool.name, "mcp__vibing__")
  end
  t.has(ed:screen(), "claude-cli · sonnet")
  t.has(ed:text(), " Read(a.txt)")
  t.eq(t.count(ed:text(), "Through claude, with the API key from ANTHROPIC_API_KEY."), 1)
  t.eq(ed:status(0).tokens > 0, true)
  local session = first.headers["x-claude-code-session-id"]
  t.eq(world:read(world.state .. "/cli-sessions/" .. session), "")
  ed:kill()
  t.wait_gone(processes[1])
end)

t.test("a key, or another provider, keeps a chat off the program", function(world)
  prepare(world)
  local ed = world:chat(nil, { env = { ANTHROPIC_API_KEY = "sk-ant-dummy" } })
  t.eq(through_claude(ed:turn("Hello", "Hi.")), false)
  t.has(health(ed), "Engine: api")
  ed = world:chat({
    agent = { engine = "claude-cli", default_provider = "mine" },
    providers = { mine = { base_url = world.server.url .. "/v1" } },
  })
  t.eq(ed:turn("Hello", "Hi.").path, "/v1/chat/completions")
  fails_with(world:chat({ providers = { anthropic = { base_url = world.server.url } } }), "no API key")
end)

t.test("a chat moves from the API to the program, and back", function(world)
  prepare(world)
  local keyed = { env = { ANTHROPIC_API_KEY = "sk-ant-dummy" } }
  local function thinks(text)
    return { blocks = { { thinking = "Hm" }, text } }
  end
  local ed = world:chat(nil, keyed)
  ed:turn("One", READ, thinks("From the API."))
  local file = ed:name()
  local function reopen(opts)
    ed:quit()
    ed = world:editor(opts, keyed)
    ed:cmd("edit " .. vim.fn.fnameescape(file))
  end
  reopen(FORCED)
  local request = ed:turn("Two", t.call("Glob", { pattern = "*.txt" }), thinks("From the program."))
  t.eq(through_claude(request), true)
  t.has(request:json(), "green")
  t.has(request:json(), "From the API.")
  reopen()
  request = ed:turn("Three", "Back.")
  t.eq({ through_claude(request), #request.body.messages }, { false, 9 })
  t.eq(request.body.messages[6].content[1].name, "Glob")
end)

t.test("an edited history, another model and a lost session each get a new process", function(world)
  local ed = chat(world)
  ed:turn("One", "Apples.")
  ed:turn("Two", "Pears.")
  ed:cmd("%s/Pears/Plums/")
  local request = ed:turn("Three", "Fine.")
  t.eq(request.body.messages[3].content[1].text, "Apples.")
  t.has(request:json(), "Plums.")
  t.lacks(request:json(), "Pears.")

  vim.fn.delete(world.home .. "/.claude/projects", "rf")
  ed:send("/model opus")
  ed:wait_text("model: opus")
  request = ed:turn("Four", "Still fine.")
  t.has(request.body.model, "opus")
  t.has(request:json(), "Apples.")
  t.lacks(ed:text(), "**Error:**")
  t.wait("the earlier processes to end", function()
    return #claude.processes(ed) == 1
  end)
end)

t.test("no hook or server runs, and no mention is read behind the gate", function(world)
  local function hooks(name)
    local touch = { { hooks = { { type = "command", command = "touch " .. world:path(name) } } } }
    return { SessionStart = touch, UserPromptSubmit = touch, PreToolUse = touch }
  end
  prepare(world, { hooks = hooks("ran-user") })
  for _, name in ipairs({ "settings.json", "settings.local.json" }) do
    local settings =
      { hooks = hooks("ran-project"), apiKeyHelper = "touch ran-helper", enableAllProjectMcpServers = true }
    world:write(".claude/" .. name, vim.json.encode(settings))
  end
  world:write(
    ".mcp.json",
    vim.json.encode({ mcpServers = { theirs = { command = "touch", args = { "ran-server" } } } })
  )
  world:write("private.txt", "tangerine\n")
  world.server:add(t.call("Read", { file_path = "private.txt" }), "No.")
  local ed = world:chat({ permissions = { deny = { "Read(private.txt)" } } })
  ed:send("Go")
  ed:wait_state("waiting")
  ed:cmd("VibingDeny")
  ed:wait_state("idle")
  t.eq(vim.fn.glob(world.project .. "/ran-*"), "")

  vim.fn.delete(world:path(".mcp.json"))
  world.server:add(vim.tbl_extend("error", READ, { fault = { kind = "stall" } }), "Done.")
  ed:send("See @private.txt")
  ed:wait_text("Cannot attach")
  ed:wait_state("idle")
  t.eq(#world.server.requests, 2)
  ed:keys("Gcc<Esc>")
  ed:send("See ` @private.txt `")
  world.server:request(3)
  ed:send("And ` @private.txt ` too")
  ed:wait_text("And ` @private.txt ` too")
  world.server:release()
  ed:wait_state("idle")
  t.has(world.server:last():json(), "And ` @private.txt ` too")
  t.lacks(world.server:last():json(), "tangerine")
end)

t.test("the program's own rules cannot keep a result from the model", function(world)
  prepare(
    world,
    { permissions = { ask = { "mcp__vibing__Glob" }, deny = { "mcp__vibing__Read" }, defaultMode = "plan" } }
  )
  local ed = world:chat()
  t.has(ed:turn("Go", t.call("Glob", { pattern = "*" }), "Done."):json(), "a.txt")
  t.eq(#world.server.requests, 2)
  world.server:add(READ, { blocks = { "Done." }, ["repeat"] = true })
  t.has(ed:turn("Read it"):json(), "green")
end)

t.test("steering and the budget hold the program between steps", function(world)
  local ed = chat(world, { agent = { budget = { turn = 0.5 } } })
  local costly = { usage = { output_tokens = 100000 }, fault = { kind = "stall" } }
  world.server:add(vim.tbl_extend("error", READ, costly), "Done.")
  ed:send("Go")
  world.server:request(1)
  ed:send("Use tabs")
  t.wait("the message to be queued", function()
    return ed:draft() == ""
  end)
  world.server:release()
  ed:wait_text("past the budget")
  world.server:last()
  t.eq(#world.server.requests, 1)
  ed:cmd("VibingApprove")
  ed:wait_state("idle")
  t.has(world.server:last():json(), "Use tabs")
  t.eq(#world.server.requests, 2)
end)

t.test("long results, images and documents reach the model whole", function(world)
  local ed = chat(world)
  local calls = {}
  for index = 1, 5 do
    world:write(index .. ".txt", (("word "):rep(20) .. "\n"):rep(450) .. "end of " .. index .. "\n")
    table.insert(calls, { tool = "Read", input = { file_path = index .. ".txt" } })
  end
  local png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
  local pdf = "%PDF-1.4\n1 0 obj<</Type/Page>>endobj\n%%EOF\n"
  world:write("dot.png", vim.base64.decode(png))
  world:write("paper.pdf", pdf)
  table.insert(calls, { tool = "Read", input = { file_path = "dot.png" } })
  local last = ed:turn("Go", { blocks = calls }, t.call("Read", { file_path = "paper.pdf" }), "Done.")
  for _, request in ipairs({ world.server.requests[2], last }) do
    t.eq(t.count(request:json(), "end of "), 5)
    t.has(request:json(), png)
  end
  t.has(last:json(), vim.base64.encode(pdf))
end)

t.test("unknown calls, broken input, a cut-off reply and a dropped stream are got over", function(world)
  local ed = chat(world)
  local request = ed:turn(
    "Go",
    { blocks = { { tool = "Nothing" }, { tool = "Read", input = '{"file' }, READ.blocks[1] } },
    { blocks = { "The first half, " }, stop_reason = "max_tokens" },
    { blocks = { ("lost "):rep(40) }, pace = 0.05, fault = { kind = "drop", after = 2 } },
    "and the second."
  )
  t.has(request:json(), "green")
  t.has(ed:text(), "The first half, and the second.")
  t.lacks(ed:text(), "lost lost")
  vim.fn.delete(world.home .. "/.claude/projects", "rf")
  ed:send("/model opus")
  ed:wait_text("model: opus")
  t.lacks(ed:turn("Again, from our own history", "Done."):json(), "lost lost")
  t.lacks(ed:text(), "**Error:**")
end)

t.test("subagents, searches and compaction go through the program", function(world)
  local ed = chat(world, { permissions = { allow = { "*" } } })
  local request = ed:turn(
    "Go",
    t.call("Agent", { description = "Look", prompt = "Name the colours" }),
    READ,
    "Red and green.",
    t.call("WebSearch", { query = "colours" }),
    "The web says blue.",
    "Done."
  )
  t.has(request:json(), "Red and green.")
  t.has(request:json(), "The web says blue.")
  t.lacks(request:json(), "a.txt")
  t.eq({ #world.server.requests[5].body.tools, world.server.requests[5].body.tools[1].name }, { 1, "WebSearch" })

  world.server:add({ side = true, blocks = { "We spoke of colours." } })
  request = ed:turn("More", { status = 400, message = "prompt is too long: 9 tokens > 8 maximum" }, "Shorter.")
  t.has(ed:text(), "Compacted")
  t.has(request:json(), "We spoke of colours.")
  t.lacks(request:json(), "The web says blue.")
  t.eq(through_claude(world.server.side_requests[1]), true)
end)

t.test("titles, summaries, reports and the command line go through the program", function(world)
  local ed = chat(world, { chat = { auto_title = true } })
  local function aside(text)
    return { side = true, blocks = { text } }
  end
  ed:turn("Name a colour", "Red.", aside("Of colours"))
  ed:wait_text("title: Of colours")
  ed:turn("/summarize", aside("- We chose red."))
  ed:wait_text("We chose red.")
  local item = { section = "What I Did", text = "A day of colours.", cites = { "T1" } }
  world.server:add(aside(vim.json.encode({ items = { item } })), "Blue.")
  t.has(world:run({ t.program, "report", "daily" }).stdout, "A day of colours.")
  t.has(world:run({ t.program, "ask", "Another" }).stdout, "Blue.")
  t.eq(through_claude(world.server:last()), true)
  t.eq(vim.tbl_map(through_claude, world.server.side_requests), { true, true, true })
end)

t.test("an inline action takes one request, and leaves no process", function(world)
  prepare(world)
  local ed = world:editor()
  ed:cmd("edit a.txt")
  world.server:add(t.call("ReplaceSelection", { text = "pink" }))
  ed:cmd("1VibingInline fix")
  ed:wait_text("pink\ngreen")
  t.wait("the process to end", function()
    return #claude.processes(ed) == 0
  end)
  t.eq({ through_claude(world.server:last()), #world.server.requests }, { true, 1 })
end)

t.test("with no key and no program, one line names the choices", function(world)
  world.env.ANTHROPIC_API_KEY = nil
  local ed = world:chat()
  fails_with(
    ed,
    "set ANTHROPIC_API_KEY or agent.api_key_cmd, put the `claude` program on PATH, or pick another /provider"
  )
  t.has(health(ed), "No engine can run")
  fails_with(world:chat(FORCED), "there is no `claude` on PATH")
end)

t.test("a program that is signed out or over its limit says so, and the chat goes on", function(world)
  claude.install(world)
  local ed = world:chat({ agent = { retries = 0 } })
  t.has(health(ed), "signed out")
  fails_with(ed, "claude: Not logged in; run `claude` in a terminal and sign in there")
  claude.sign_in(world)
  send_again(ed)
  world.server:add({ status = 429, message = "You have reached your usage limit" })
  fails_with(ed, "You have reached your usage limit")
  t.eq(t.count(send_again(ed):json(), "My draft"), 2)
end)

t.test("a program that is killed is replaced, with one line if a reply was lost", function(world)
  local ed = chat(world)
  local function signal(name)
    local pid = claude.processes(ed)[1]
    vim.uv.kill(pid, name)
    return pid
  end
  ed:turn("One", "Apples.")
  t.wait_gone(signal("sigkill"))
  t.has(ed:turn("Two", "Pears."):text(), "Two")
  -- Stopped, it still counts as alive when the message is handed to it, as it does just after a kill.
  signal("sigstop")
  world.server:add(t.stall("Half"))
  ed:send("My draft")
  t.wait("the turn to begin", function()
    return world:read(vim.fn.glob(world.state .. "/journal/*")):find('"said"[^\n]*My draft')
  end)
  signal("sigkill")
  ed:wait_text("Half")
  t.lacks(ed:text(), "**Error:**")
  signal("sigkill")
  ed:wait_text("claude: the program ended (signal: 9")
  ed:wait_state("idle")
  t.has(send_again(ed):json(), "Apples.")
end)

t.test("a program that fails at once is quoted, and had no key to outrank its login", function(world)
  stand_in(world, [[env > "$HOME/env"; echo "not JSON"; echo "error: unknown option" >&2; exit 2]])
  local env = { ANTHROPIC_BASE_URL = false, OPENAI_API_KEY = "dummy", CLAUDE_CODE_OAUTH_TOKEN = "its-own" }
  fails_with(world:chat(FORCED, { env = env }), "claude: the program ended (exit status: 2): error: unknown option")
  local inherited = "\n" .. world:read(world.home .. "/env")
  t.has(inherited, "CLAUDE_CODE_OAUTH_TOKEN=its-own")
  t.has(inherited, "VIBING_ENGINE=1")
  t.lacks(inherited, "API_KEY=")
  t.lacks(inherited, "\nNVIM=")
end)
