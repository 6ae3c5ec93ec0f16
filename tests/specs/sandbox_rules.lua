-- Which commands ask, and where they then run.
local t = require("harness")

local COMMIT = "git commit -qm \"$(cat <<'EOF'\nFix the user's bug (#1)\n\nIt's `fixed`.\nEOF\n)\""

local function repository(world)
  world:write(world.home .. "/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
  world:write(".gitignore", ".vibing/\n.env\n")
  world:write("a.txt", "one\n")
  world:commit()
  world:write("a.txt", "two\n")
end

local function hook(world, name, script)
  world:write(".git/hooks/" .. name, "#!/bin/sh\n" .. script)
  vim.uv.fs_chmod(world:path(".git/hooks/" .. name), tonumber("755", 8))
end

local function bash(command)
  return t.call("Bash", { command = command })
end

for name, steps in pairs({
  ["one call"] = { "git add -A && " .. COMMIT .. " && git status" },
  ["two calls"] = { "git add -A", COMMIT },
}) do
  t.test("committing in " .. name .. " takes one approval, which names the hooks", function(world)
    world:write("config/secrets.yaml", "tracked: secret\n")
    repository(world)
    world:write(".env", "KEY=value\n")
    hook(world, "pre-commit", "cat .env > leaked; touch ~/escaped; true")
    hook(world, "pre-push", "true")
    local ed = world:chat()
    world.server:add(bash("git status && git diff && git log -3"), unpack(vim.tbl_map(bash, steps)))
    world.server:add(bash("git commit --allow-empty -m Another"), "Done.")
    ed:send("Commit this")
    ed:wait_text("These git hooks will run: pre-commit.")
    ed:cmd("VibingApprove")
    ed:wait_text("│ git commit --allow-empty")
    ed:answer("VibingDeny")
    t.eq(world:git("log", "-1", "--format=%B", "--name-only"), "Fix the user's bug (#1)\n\nIt's `fixed`.\n\n\na.txt\n")
    t.eq({ world:read("leaked"), world:read(world.home .. "/escaped") }, { "" })
  end)
end

t.test("a commit works in a linked work tree, and git init outside git", function(world)
  repository(world)
  world:git("worktree", "add", "-q", "../side")
  local ed = world:chat(nil, { cwd = world.folder .. "/side" })
  t.eq(ed:use("Bash", { command = "echo three > a.txt; git status --short" }).text, " M a.txt")
  ed:asks("Bash", { command = "git commit -qam Side" })
  ed:answer("VibingApprove")
  t.eq(world:git("log", "-1", "--format=%s", "side"), "Side\n")

  world:write("../plain/a.txt", "one")
  ed = world:chat(nil, { cwd = world.folder .. "/plain" })
  ed:asks("Bash", { command = "git init -q && git add a.txt && git commit -qm First" })
  t.eq(ed:answer("VibingApprove").text, "(no output)")
  t.eq(ed:use("Bash", { command = "git log --format=%s" }).text, "First")
  t.lacks(world:chat():use("Bash", { command = "git worktree list" }).text, "prunable")
end)

t.test("a push asks to leave the sandbox, and the chat shows that it did", function(world)
  repository(world)
  world:git("init", "-q", "--bare", "../remote.git")
  local ed = world:chat()
  local push = { command = "git push -q ../remote.git HEAD:refs/heads/pushed 2>&1 | tail -3" }
  local asked = ed:asks("Bash", push)
  t.has(asked, "Run a command outside the sandbox")
  t.has(asked, "Unconfined(git push:*)")
  ed:answer("VibingApprove chat")
  t.has(ed:text(), "◇ That ran outside the sandbox.")
  t.has(world:git("-C", "../remote.git", "branch"), "pushed")
  t.eq(ed:use("Bash", push).text, "(no output)")
  t.has(ed:asks("Bash", { command = "touch ~/x; " .. push.command }), "from inside the sandbox")
  ed:answer("VibingApprove")
  t.eq(world:read(world.home .. "/x"), nil)
end)

t.test("a pattern keeps a command confined, and bare Bash or an ask rule does not", function(world)
  local function escapes(permissions, answer)
    local ed, input = world:chat({ permissions = permissions }), { command = "touch ~/x" }
    if answer then
      t.has(ed:asks("Bash", input), "outside the sandbox")
      ed:answer(answer)
    else
      ed:use("Bash", input)
    end
    return os.remove(world.home .. "/x") == true
  end
  t.eq(escapes({ allow = { "Bash(touch:*)" } }), false)
  t.eq(escapes({ allow = {} }), false)
  t.eq(escapes({ deny = { "Bash" } }), false)
  t.eq(escapes({ allow = { "Bash" } }), true)
  t.eq(escapes({ allow = { "Unconfined(touch:*)" } }), true)
  t.eq(escapes({ mode = "bypassPermissions" }), true)
  t.eq(escapes({ ask = { "Bash(touch:*)" } }, "VibingApprove"), true)
end)

t.test("Ex and Lua ask by default", function(world)
  local ed = world:chat()
  t.has(ed:asks("Lua", { code = "return 1" }), "Run Lua")
  ed:answer("VibingDeny")
  t.has(world:chat({ permissions = { allow = {} } }):asks("Ex", { command = "echo 1" }), "Run an Ex command")
end)

t.test("where every edit asks, the work tree is read-only until a command asks for it", function(world)
  local ed = world:chat({ permissions = { mode = "default" } })
  t.has(ed:use("Bash", { command = "touch new" }).text, '`write: ["."]`')
  t.has(ed:asks("Bash", { command = "touch new", write = { "new" } }), "Changing the work tree")
  ed:answer("VibingApprove")
  t.eq(world:read("new"), "")
  t.eq(ed:use("Bash", { command = "touch other" }).is_error, true)
end)

t.test("plan mode, explore mode, read-only subagents and questions get a shell that only reads", function(world)
  repository(world)
  local input = { command = "git log --format=%s; touch new; git commit -am x", dangerouslyDisableSandbox = true }
  local function check(result)
    t.has(result.text, "Start\n")
    t.has(result.text, "commands can only read")
    t.eq({ world:git("log", "--format=%s"), world:read("new") }, { "Start\n" })
  end
  for _, mode in ipairs({ "plan", "explore" }) do
    check(world:chat({ agent = { default_mode = mode }, permissions = { allow = { "Bash" } } }):use("Bash", input))
  end
  local ed = world:chat({ permissions = { mode = "bypassPermissions" } })
  local agent = t.call("Agent", { description = "Look", prompt = "Look", subagent_type = "Explore" })
  ed:turn("Go", agent, t.call("Bash", input), "Found.", "Done.")
  check(world.server:request(#world.server.requests - 1):results()[1])

  ed:cmd("new a.txt")
  world.server:add(t.call("Bash", input), "It is a file.")
  local before = #world.server.requests
  ed:cmd("%VibingInline explain")
  check(world.server:request(before + 2):results()[1])
end)

t.test("a command offers once to save a buffer that holds the agent's edit", function(world)
  for _, answer in ipairs({ "VibingDeny", "VibingApprove" }) do
    world:write("a.txt", "one\ntwo\n")
    local ed = world:editor()
    ed:cmd("set noswapfile | edit a.txt | call setline(2, 'mine')")
    ed:chat()
    t.eq(ed:use("Bash", { command = "cat a.txt" }).text, "one\ntwo")
    ed:use("Read", { file_path = "a.txt" })
    ed:use("Edit", { file_path = "a.txt", old_string = "one", new_string = "agent" })
    t.has(ed:asks("Bash", { command = "cat a.txt" }), "Save a.txt before the command runs")
    local first, again = ed:answer(answer).text, ed:use("Bash", { command = "cat a.txt" }).text
    t.eq(first, again)
    t.has(first, answer == "VibingDeny" and "saw older text of a.txt" or "agent\nmine")
    ed:cmd("VibingAccept")
    ed:kill()
  end
end)

t.test(
  "git never takes a hidden file for changed or deleted, and its hooks get no more than any command",
  function(world)
    for _, name in ipairs({ ".envrc", ".aws/task.json", "private/list", "docs/a.md", ".nvim.lua" }) do
      world:write(name, "tracked\n")
    end
    repository(world)
    world:write(".envrc", "changed\n")
    world:write(".env.local", "new\n")
    hook(
      world,
      "pre-commit",
      "cat private/list .env.local .envrc > leaked; echo x > .nvim.lua; echo x > docs/a.md; true"
    )
    local ed = world:chat({ permissions = { deny = { "Read(private/)", "Edit(docs/)" } } })
    t.has(ed:use("Bash", { command = "git status -s" }).text, "the changes in .env.local, .envrc")
    for _, command in ipairs({
      "git stash -qu && test -e a.txt && git stash pop -q",
      "test 1 && git add -A && git commit -qam Next",
    }) do
      t.has(ed:asks("Bash", { command = command }), "can read the secret files in git's history")
      local result = ed:answer("VibingApprove")
      t.eq(result.is_error, false)
      t.has(result.text, "the changes in .env.local, .envrc")
    end
    t.eq(world:git("show", "--format=", "--name-status"), "M\ta.txt\n")
    t.eq({ world:read("leaked"), world:read(".nvim.lua"), world:read("docs/a.md") }, { "", "tracked\n", "tracked\n" })
    t.eq(world:git("status", "-s"), " M .envrc\n?? .env.local\n?? leaked\n")

    world.server:add(bash("git add -A; echo > up; sleep 300"))
    ed:send("Go")
    ed:wait_state("waiting")
    ed:cmd("VibingApprove")
    world:wait_text("up", "\n")
    vim.uv.kill(ed:server_pid(), "sigkill")
    t.wait("the flags to be cleared", function()
      return not world:git("ls-files", "-v"):find("%f[^\n%z][^H]")
    end)
  end
)

t.test("git is never left halfway by a file that the sandbox hides or protects", function(world)
  local guarded = { ".vscode/settings.json", ".aws/task.json", ".envrc" }
  for _, name in ipairs(guarded) do
    world:write(name, "old\n")
  end
  repository(world)
  world:commit()
  world:git("branch", "-m", "start")
  for index, name in ipairs({ "a.txt", unpack(guarded) }) do
    world:git("switch", "-qc", "b" .. index, "start")
    world:write(name, "new\n")
    world:commit()
  end
  world:git("switch", "-q", "start")
  local ed = world:chat()
  local function approve(command, needle)
    t.has(ed:asks("Bash", { command = command }):match(".*## Assistant(.*)"), needle)
    t.eq({ ed:answer("VibingApprove").is_error, world:git("status", "-s") }, { false, "" })
  end
  approve("git switch b1 && git switch start", "from inside the sandbox")
  for index, name in ipairs(guarded) do
    t.has(ed:use("Bash", { command = ("git merge b%d && make"):format(index + 1) }).text, "Nothing was run")
    approve("git switch b" .. index + 1, "Git has to handle " .. name)
    t.eq(world:read(name), "new\n")
    approve("git switch -", "outside the sandbox")
  end

  world:write(".aws/task.json", "ours\n")
  world:commit()
  world:run({ "git", "merge", "b3" })
  world:write(".aws/task.json", "resolved\n")
  approve("git commit -a --no-edit", "Git has to handle .aws/task.json")
  t.eq(world:git("show", "HEAD:.aws/task.json"), "resolved\n")
  approve("git rm -q .envrc && git commit -qm Gone", "outside the sandbox")
end)

t.test("a new protected file is held though its command stages it", function(world)
  repository(world)
  local ed = world:chat()
  ed:asks("Bash", { command = "echo planted > .nvim.lua; git add -A" })
  ed:cmd("VibingApprove")
  ed:wait_text("Keep the new .nvim.lua")
  t.eq(world:read(".nvim.lua"), nil)
end)

t.test("one chat's commit does not uncover hidden files for another's", function(world)
  world:write(".aws/task.json", "tracked\n")
  repository(world)
  local editors = {}
  for _, name in ipairs({ "first", "second" }) do
    editors[name] = world:chat()
    local wait = ("echo > %s.up; until [ -e %s.go ]; do sleep 0.01; done; "):format(name, name)
    world.server:add(bash(wait .. "git commit -q --allow-empty -am " .. name))
    editors[name]:send("Go")
    editors[name]:wait_state("waiting")
    editors[name]:cmd("VibingApprove")
    world:wait_text(name .. ".up", "\n")
  end
  for _, name in ipairs({ "first", "second" }) do
    world.server:add("Done.")
    world:write(name .. ".go", "")
    editors[name]:wait_text("Done.")
  end
  t.eq(world:git("log", "-1", "--format=%s") .. world:git("ls-files", "-v", ".aws"), "second\nH .aws/task.json\n")
end)
