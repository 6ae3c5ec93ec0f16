local t = require("harness")

local CLAUDE = t.root .. "/.tools/claude/node_modules/.bin/claude"

local function run(world, words, opts)
  return world:run(vim.list_extend({ t.program }, vim.split(words, " ")), opts)
end

-- Writes a transcript of one message, sent on 9 March 2026 at 15:30 UTC, and returns its path.
local function transcript(world, id, message, cwd, more)
  cwd = cwd or world.project
  local path = ("%s/.claude/projects/%s/%s.jsonl"):format(world.home, cwd:gsub("%W", "-"), id)
  local row =
    { type = "user", sessionId = id, cwd = cwd, timestamp = "2026-03-09T15:30:00Z", message = { content = message } }
  world:write(path, vim.json.encode(row) .. "\n" .. (more or ""))
  return path
end

local function captured(world)
  return vim.fn.glob(world.state .. "/captured/*.vibing", false, true)
end

t.test("the real Claude Code runs the hook, and its session reaches the report", function(world)
  world:commit()
  world:git("checkout", "-qb", "greeting")
  t.eq(run(world, "init").code, 0)
  world.server:add(
    t.call("Write", { file_path = world:path("a.txt"), content = "hi\n" }),
    t.call("Bash", { command = "echo out$((6*7))" }),
    "I chose a text file because it is simple."
  )
  local command = { CLAUDE, "--permission-mode=acceptEdits", "--allowedTools=Bash", "-p", "Write a greeting" }
  local ran = world:run(command, { stdin = "", env = { CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1" } })
  t.eq({ ran.code, ran.stderr }, { 0, "" })
  local copy = t.wait("the capture", function()
    local text = captured(world)[1] and world:read(captured(world)[1])
    return text and text:find("it is simple") and text
  end)
  t.lacks(copy, "out42")
  t.eq(run(world, "capture").stdout, "Sessions captured: 0 new or changed, 1 unchanged\n")
  vim.fn.delete(world.home .. "/.claude/projects", "rf")
  local turns = vim.json.decode(run(world, "report standup --no-model --json").stdout).turns
  t.eq(
    { #turns, turns[1].source, turns[1].branch, turns[1].prompt },
    { 1, "claude-code", "greeting", "Write a greeting" }
  )
  t.eq({ turns[1].files, turns[1].commands[1].line }, { { "a.txt" }, "echo out$((6*7))" })
  t.eq({ turns[1].decisions, turns[1].dollars > 0 }, { { "I chose a text file because it is simple." }, true })
  t.has(run(world, "search greeting").stdout, "/captured/")
end)

t.test("capture takes this folder's sessions or all, once, privately, and not the engine's", function(world)
  transcript(world, "here", "Asked here", nil, '{"type":"assistant","mess')
  transcript(world, "there", "Asked there", "/other/place")
  transcript(world, "ours", "In a chat already")
  world:write(world.state .. "/cli-sessions/ours", "")
  local first = run(world, "capture")
  t.eq({ first.stdout, first.stderr }, { "Sessions captured: 1 new or changed, 0 unchanged\n", "" })
  t.has(run(world, "capture --all").stdout, "1 new or changed, 1 unchanged")
  t.eq(vim.tbl_map(vim.fn.getfperm, captured(world)), { "rw-------", "rw-------" })
  t.eq(vim.fn.getfperm(world.state .. "/captured"), "rwx------")
  local tokyo = { env = { TZ = "Asia/Tokyo" } }
  t.has(run(world, "report daily --no-model --date 2026-03-09", tokyo).stdout, "total_messages: 0\n")
  t.has(run(world, "report daily --no-model --date 2026-03-10", tokyo).stdout, "total_messages: 1\n")
  t.has(run(world, "report daily --no-model --date 2026-03-10 --all", tokyo).stdout, "## place\n")
end)

t.test("a broken transcript is named, and the rest is captured", function(world)
  local broken = transcript(world, "broken", "Before the break", nil, '{"type":"assis\n')
  assert(vim.uv.fs_symlink("loop.jsonl", vim.fs.dirname(broken) .. "/loop.jsonl"))
  local result = run(world, "capture")
  t.has(result.stderr, "broken.jsonl: line 2 ")
  t.has(result.stderr, "loop.jsonl")
  t.has(world:read(captured(world)[1]), "Before the break")
  t.eq(run(world, "capture --transcript missing.jsonl").code, 1)
end)

t.test("the hook prints nothing and succeeds, whatever it is given", function(world)
  world:write(world.home .. "/.config/vibing/config.yaml", "agent: [")
  local function hook(words, stdin, env)
    local result = run(world, words, { stdin = stdin, env = env })
    t.eq({ result.code, result.stdout, result.stderr }, { 0, "", "" })
  end
  hook("hook", "")
  hook("hook --help more", "not json")
  hook("hook", '{"transcript_path":"/missing"}')
  hook("hook", vim.json.encode({ transcript_path = transcript(world, "engine", "Ours") }), { VIBING_ENGINE = "1" })
  hook("hook", vim.json.encode({ transcript_path = transcript(world, "theirs", "Theirs") }))
  t.wait("the capture", function()
    return captured(world)[1]
  end)
  t.eq(captured(world), { world.state .. "/captured/theirs.vibing" })
end)

t.test("init adds and removes the hook, with a dry run and a backup, and doctor follows", function(world)
  local path, mine = world.home .. "/.claude/settings.json", '{"model": "opus"}'
  world:write(path, mine)
  transcript(world, "old", "Not yet captured")
  t.has(run(world, "init --dry-run").stdout, "Would add")
  local before = run(world, "doctor")
  t.has(before.stdout, "`vibing init` adds it")
  t.has(before.stdout, "1 to capture")
  t.eq({ before.code, world:read(path), captured(world) }, { 0, mine, {} })
  t.has(run(world, "init").stdout, "Added")
  t.eq(world:read(path .. ".vibing-backup-1"), mine)
  t.has(run(world, "init").stdout, "already")
  t.has(run(world, "doctor").stdout, "ok    Hook")
  world:write(path, (world:read(path):gsub("/vibing'", "/moved'")))
  local moved = run(world, "doctor")
  t.eq(moved.code, 1)
  t.has(moved.stdout, "which is gone")
  t.has(run(world, "init --remove").stdout, "Removed")
  t.eq(vim.json.decode(world:read(path)), { model = "opus" })
  world:write(path, "{ broken")
  t.has(run(world, "init").stderr, "settings.json: it is no JSON object")
  t.eq(world:read(path), "{ broken")
end)

t.test("doctor names the keys of config.yaml that are no options", function(world)
  local yaml = "permissions: { denny: [Bash], ask: [Edit] }\nproviders: { mine: { base_url: 'http://127.0.0.1' } }"
  world:write(world.home .. "/.config/vibing/config.yaml", yaml)
  local said = run(world, "doctor").stdout
  t.has(said, "config.yaml: permissions.denny is not an option")
  t.eq(t.count(said, "is not an option"), 1)
end)
