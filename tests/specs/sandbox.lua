-- What a confined command can and cannot do. Every file, socket and process here is the test's own.
local t = require("harness")

local CANARY = "canary-4f9a1c77e2"
local ENCODED = vim.base64.encode("TOKEN=" .. CANARY):sub(1, 20)
local PRIVATE_KEY = ("-----BEGIN OPENSSH PRIVATE KEY-----\n%s\n-----END OPENSSH PRIVATE KEY-----\n"):format(
  ("b3BlbnNzaC1rZXktdjEAAAAABG5vbmU"):rep(3)
)

local function bash(ed, command, more)
  return ed:use("Bash", vim.tbl_extend("force", { command = command }, more or {}))
end

local function fails(ed, command)
  local result = bash(ed, command)
  assert(result.is_error, command .. " succeeded: " .. result.text)
  return result.text
end

local function succeeds(ed, command, more)
  local result = bash(ed, command, more)
  assert(not result.is_error, command .. " failed: " .. result.text)
  return result.text
end

local function listen(world, handle, ...)
  local seen = { count = 0 }
  assert(handle:bind(...))
  handle:listen(8, function()
    seen.count = seen.count + 1
  end)
  world:defer(function()
    handle:close()
  end)
  return seen
end

local function listen_on_port(world)
  local tcp = vim.uv.new_tcp()
  local seen = listen(world, tcp, "127.0.0.1", 0)
  return seen, tcp:getsockname().port
end

-- A command that connects to a Unix socket, and fails if it cannot.
local function connect(world, path)
  world:write("connect.lua", "assert(vim.fn.sockconnect('pipe', arg[1]) > 0, 'no socket')")
  return "nvim --clean -l connect.lua " .. path
end

-- Puts a `bwrap` of the test's own on PATH.
local function with_bwrap(world, script)
  world:write(world.folder .. "/bin/bwrap", "#!/bin/bash\nPATH=" .. world.env.PATH .. "\n" .. script)
  vim.uv.fs_chmod(world.folder .. "/bin/bwrap", tonumber("755", 8))
  return { env = { PATH = world.folder .. "/bin:" .. world.env.PATH } }
end

t.test("by default a command runs with no question, and its changes can be rejected", function(world)
  world:write("a.txt", "old\n")
  world:commit()
  local ed = world:chat()
  t.has(succeeds(ed, "echo new > a.txt; git log --format=%s; git status --short"), "Start\n M a.txt")
  t.lacks(ed:text(), "outside the sandbox")
  ed:cmd("VibingReject")
  world:wait_text("a.txt", "old")
  t.eq(fails(ed, "echo a; echo b >&2; exit 3"), "a\nb\nExit code 3.")
  t.eq(fails(ed, "kill -KILL $$"), "Killed by signal 9.")
  t.eq(succeeds(ed, "cat"), "(no output)")
end)

t.test("a command cannot write outside the project, and is told how to ask", function(world)
  world:write(world.home .. "/notes/a.txt", "mine")
  world:write(world.home .. "/.cargo/bin/tool", "mine")
  world:write(world.folder .. "/sibling/a.txt", "mine")
  world:commit()
  local ed = world:chat()
  for _, path in ipairs({
    "~/.bashrc",
    "~/notes/a.txt",
    "~/.cargo/bin/tool",
    "../sibling/a.txt",
    "../new",
    ".git/hooks/pre-commit",
  }) do
    t.has(fails(ed, "sh -c 'echo theirs > $0' " .. path), "[Sandbox: ")
  end
  fails(ed, "mount -o remount,rw ~/.cargo && echo theirs > ~/.cargo/bin/tool")
  fails(ed, "mv .git aside")
  t.eq({ world:read(world.home .. "/.cargo/bin/tool"), world:read("../sibling/a.txt") }, { "mine", "mine" })
  t.has(fails(ed, "echo theirs > ../sibling/a.txt"), world.folder .. "/sibling")
  t.has(
    ed:asks("Bash", { command = "echo theirs > ../sibling/a.txt", write = { "../sibling" } }),
    "outside the project"
  )
  ed:answer("VibingApprove")
  t.eq(world:read("../sibling/a.txt"), "theirs\n")
  t.has(bash(ed, "true", { write = { "~/.cargo/bin" } }).text, "programs outside the sandbox run from there")
  t.has(bash(ed, "true", { read = { "~" } }).text, "cannot be added")
end)

t.test("the temporary folder and the caches are the sandbox's own, and last", function(world)
  world:write(world.home .. "/.cache/private", CANARY)
  local ed = world:chat()
  local name = vim.fs.basename(world.folder) .. ".txt"
  succeeds(ed, ("echo one > /tmp/%s; echo two > ~/.cache/x; mktemp"):format(name))
  t.eq(succeeds(ed, ("cat /tmp/%s ~/.cache/x; ls ~/.cache"):format(name)), "one\ntwo\nx")
  t.eq({ world:read("/tmp/" .. name), world:read(world.home .. "/.cache/x") }, {})
  ed:chat()
  t.has(fails(ed, "cat ~/.cache/x /tmp/" .. name), "two\n")
end)

t.test("a command cannot destroy what a reject could not restore, until one yes opens it", function(world)
  world:write(".gitignore", "data/\ntarget/\nkept/\ntagged/\n*.bin\n")
  for _, name in ipairs({ "app/data/db", "target/old", "kept/db", "kept/.gitkeep", "tagged/CACHEDIR.TAG" }) do
    world:write(name, "mine")
  end
  world:write("large.bin", ("x"):rep(33 * 1024 * 1024))
  world:commit()
  world:git("add", "-f", "kept/.gitkeep")
  local ed = world:chat()
  for _, command in ipairs({
    "rm -r app",
    "mv app target/app",
    "mv app/data b",
    "rm kept/db",
    ": > large.bin",
    "git clean -fdx -e .vibing",
  }) do
    fails(ed, command)
  end
  t.eq(
    { world:read("app/data/db"), world:read("kept/db"), #world:read("large.bin") },
    { "mine", "mine", 33 * 1024 * 1024 }
  )
  succeeds(ed, "rm -rf target tagged; touch f; ln f app/g")
  t.has(fails(ed, "cd app; echo new > data/db"), '`write: ["app/data"]`')
  t.has(fails(ed, "env -C app touch data/db"), '`write: ["app/data"]`')
  t.has(ed:asks("Bash", { command = "echo new > app/data/db", write = { "app/data" } }), "a reject cannot restore it")
  ed:answer("VibingApprove")
  ed:chat()
  succeeds(ed, "echo newer > app/data/db")
  fails(ed, "rm kept/db")
end)

t.test("a command cannot read secrets, the home folder or what a rule hides", function(world)
  local hidden = { ".env", "apps/api/.env.local", "local/credentials.json", "customers/a.csv", "private/a.txt" }
  for _, name in ipairs({ ".ssh/id_ed25519", "notes.txt", ".cargo/credentials.toml", ".local/state/vibing/x" }) do
    table.insert(hidden, world.home .. "/" .. name)
  end
  for _, name in ipairs(hidden) do
    world:write(name, "TOKEN=" .. CANARY)
  end
  world:write("deploy", PRIVATE_KEY)
  world:write("tests/certs/server.key", "a test's key")
  world:write(".gitignore", "local/\n")
  world:git("init", "-q")
  local rules = { deny = { "Read(customers/)" }, ask = { "Read(private/**)" } }
  local env = { GH_TOKEN = CANARY, DATABASE_URL = "postgres://me:" .. CANARY .. "@db/x", EDITOR = "nvim" }
  local ed = world:chat({ permissions = rules }, { env = env })
  for _, name in ipairs({ "deploy", unpack(hidden) }) do
    world:write("read.sh", "base64 " .. name)
    t.has(fails(ed, "sh read.sh"), name == "customers/a.csv" and "rules keep" or "is hidden")
  end
  bash(ed, "mv apps moved; chmod 000 local apps/api")
  local all = bash(ed, "chmod -R u+rwx .; find . ~ -type f -not -path '*/.vibing/*' -exec base64 -w0 {} ';'").text
  t.lacks(all, ENCODED)
  t.lacks(bash(ed, "cat /proc/*/environ | rev").text, CANARY:reverse())
  t.eq(succeeds(ed, "echo $EDITOR $GH_TOKEN $DATABASE_URL; wc -c < tests/certs/server.key"), "nvim\n12")
  world:write("later/.env", "TOKEN=" .. CANARY)
  t.has(fails(ed, "base64 later/.env"), '`read: ["later/.env"]`')
  t.has(ed:asks("Bash", { command = "wc -c later/.env", read = { "later/.env" } }), "may hold secrets")
  t.has(ed:answer("VibingApprove").text, "23 later/.env")
  t.has(bash(ed, "true", { write = { "customers" } }).text, "denied by `Read(customers/)`")
end)

t.test("settings are shown without their tokens", function(world)
  world:write(".npmrc", "save-exact=true\n//registry.example.invalid/:_authToken=" .. CANARY .. "\n")
  world:commit()
  world:git("remote", "add", "origin", "https://me:" .. CANARY .. "@example.invalid/a.git")
  world:write(world.home .. "/dotfiles/git", "[user]\nname = Me\n[github]\ntoken = " .. CANARY .. "\n")
  vim.uv.fs_symlink("dotfiles/git", world.home .. "/.gitconfig")
  local ed = world:chat()
  local text = succeeds(
    ed,
    "git config user.name; git status --short -uno; head -1 .npmrc; cat .npmrc .git/config ~/.gitconfig | rev"
  )
  t.has(text, "Me\nsave-exact=true")
  t.lacks(text, CANARY:reverse())
end)

t.test("a program cannot read a secret from git's history, and the rest of it works", function(world)
  world:write("a.txt", "one\n")
  world:write("old/.env", "TOKEN=" .. CANARY)
  world:write("config/secrets.yaml", "TOKEN=" .. CANARY .. "\n")
  world:write("deploy", PRIVATE_KEY)
  world:write(".npmrc", "save-exact=true\n")
  world:commit()
  world:git("rm", "-q", "old/.env")
  world:commit()
  world:git("gc", "-q")
  world:write("a.txt", "two\n")
  world:write("steal.sh", "git show HEAD~:old/.env | base64; git cat-file --batch-all-objects --batch | rev")
  local ed = world:chat()
  local function check()
    local text = bash(ed, "sh steal.sh").text
    t.lacks(text, ENCODED)
    t.lacks(text, CANARY:reverse())
    t.lacks(text, ("PRIVATE KEY"):reverse())
    return text
  end
  t.has(check(), '`read: [".git"]`')
  t.eq(
    succeeds(ed, "git status --short -uno; git show HEAD~:a.txt; git log --format=%s"),
    " M a.txt\none\nStart\nStart"
  )
  t.has(succeeds(ed, "touch .npmrc; git diff"), "-one\n+two")
  world:write("new.key", "TOKEN=" .. CANARY .. "\n\n")
  world:commit()
  check()
  t.eq(succeeds(ed, "git show HEAD:a.txt"), "two")
  for _, command in ipairs({ "git log -p", "git show HEAD~2:old/.env" }) do
    t.has(ed:asks("Bash", { command = command }), "history holds files")
    t.has(ed:answer("VibingApprove").text, "TOKEN=")
  end
end)

local function check_sockets(world, how)
  local in_project = listen(world, vim.uv.new_pipe(), world:path("dev.sock"))
  local in_home = listen(world, vim.uv.new_pipe(), world.home .. "/agent.sock")
  local ed = world:chat(nil, how)
  local own = vim.fn.glob(world.folder .. "/run/**/*", true, true)
  for _, path in ipairs({ "dev.sock", "~/agent.sock", ed:eval("v:servername"), unpack(own) }) do
    fails(ed, connect(world, path))
  end
  ed:asks("Bash", { command = connect(world, "dev.sock"), network = true })
  t.eq(ed:answer("VibingApprove").is_error, true)
  t.eq({ in_project.count, in_home.count }, { 0, 0 })
  ed:asks("Bash", { command = connect(world, "dev.sock"), dangerouslyDisableSandbox = true })
  t.eq(ed:answer("VibingApprove").is_error, false)
end

t.test("a command cannot reach a Unix socket outside", check_sockets)

t.test("nor can it on a kernel without Landlock", function(world)
  -- A seccomp program that makes landlock_create_ruleset, which is 444 everywhere, fail with ENOSYS.
  local program = { "\32\0\0\0\0\0\0\0", "\21\0\0\1\188\1\0\0", "\6\0\0\0\38\0\5\0", "\6\0\0\0\0\0\255\127" }
  world:write("../filter", table.concat(program))
  check_sockets(world, with_bwrap(world, ('exec bwrap --seccomp 9 "$@" 9<%s/filter'):format(world.folder)))
end)

t.test("a command cannot signal or see a process outside", function(world)
  local process = world:start({ "sleep", "314" })
  world:defer(function()
    process:kill(9)
  end)
  local ed = world:chat()
  fails(ed, "kill -KILL " .. process.pid)
  t.lacks(succeeds(ed, "kill -KILL 1; cat /proc/[0-9]*/comm"), "sleep")
  assert(t.running(process.pid), "the process was killed")
end)

t.test("the network asks, and a job is reached only by its own chat", function(world)
  local seen, port = listen_on_port(world)
  local reach = (": > /dev/tcp/127.0.0.1/%d"):format(port)
  local ed = world:chat()
  t.has(fails(ed, reach), "`network: true`")
  t.eq(seen.count, 0)
  t.has(ed:asks("Bash", { command = reach .. "; touch ~/x", network = true }), "with the network")
  t.has(ed:answer("VibingApprove").text, "Read-only file system")
  t.eq(seen.count, 1)
  local serve = ("nvim --clean --headless --listen 127.0.0.1:%d"):format(port)
  t.eq(succeeds(ed, serve, { run_in_background = true }), "Started as job 1.")
  succeeds(ed, ("until %s; do sleep 0.01; done 2>/dev/null"):format(reach), { timeout = 20000 })
  t.eq(seen.count, 1)
  ed:chat()
  fails(ed, reach)
end)

for name, interrupt in pairs({
  ["a cancel"] = function(ed)
    ed:cmd("VibingCancel")
  end,
  ["the server's death"] = function(ed)
    vim.uv.kill(ed:server_pid(), "sigkill")
  end,
}) do
  t.test(name .. " ends all of a confined command, even what has detached itself", function(world)
    local ed = world:chat()
    local marker = vim.fs.basename(world.folder)
    local function is_running()
      return world:run({ "pgrep", "-f", "^" .. marker }).code == 0
    end
    local stubborn = ("setsid bash -c \"trap '' TERM; exec -a %s sleep 300\" &"):format(marker)
    world.server:add(t.call("Bash", { command = stubborn .. " trap 'echo term > seen' TERM; echo > up; wait" }))
    ed:send("Go")
    world:wait_text("up", "\n")
    t.wait("the command", is_running)
    interrupt(ed)
    world:wait_text("seen", "term")
    t.wait("its end", function()
      return not is_running()
    end)
  end)
end

t.test("what a confined command leaves running becomes a job", function(world)
  local ed = world:chat()
  t.eq(succeeds(ed, "sleep 300 & echo hi"), "hi\nWhat it left running is job 1.")
  t.eq(ed:use("Bash", { job = 1, stop = true }).text, "Job 1 was stopped.")
end)

t.test("protected files are read-only, and a new one is moved aside until the user agrees", function(world)
  world:write(".nvim.lua", "mine")
  world:write("hooks/pre-commit", "sh scripts/lint.sh\n")
  world:write("scripts/lint.sh", "mine")
  world:write("docs/a.md", "mine")
  world:commit()
  world:git("config", "core.hooksPath", "hooks")
  local ed = world:chat({ permissions = { deny = { "Edit(docs/)" } } })
  for _, name in ipairs({ ".nvim.lua", "hooks/post-commit", "scripts/lint.sh", "docs/a.md", ".vibing/x", ".git/config" }) do
    world:write("write.sh", "echo theirs > " .. name)
    fails(ed, "sh write.sh")
  end
  world:write("write.sh", "mkdir -p sub/.vscode; echo planted > sub/.vscode/tasks.json; echo planted > .lazy.lua")
  t.has(ed:asks("Bash", { command = "sh write.sh" }), "+planted")
  t.eq({ world:read(".lazy.lua"), world:read("sub/.vscode/tasks.json") }, {})
  ed:cmd("VibingApprove")
  ed:wait_text("sub/.vscode/tasks.json")
  ed:wait_state("waiting")
  t.has(ed:answer("VibingDeny").text, "It was moved to")
  t.eq({ world:read(".lazy.lua"), world:read("sub/.vscode/tasks.json") }, { "planted\n" })
  t.eq(#vim.fn.glob(world.state .. "/sandbox/held/*/.vscode/tasks.json", true, true), 1)

  world.server:add(t.call("Bash", { command = "echo planted > .exrc; sleep 300" }))
  ed:send("Go")
  world:wait_text(".exrc", "planted")
  ed:cmd("VibingCancel")
  t.wait("the file to go", function()
    return not world:read(".exrc")
  end)
  ed:wait_text("The protected .exrc appeared")
  t.lacks(ed:text():match(".*## Assistant(.*)"), "Modified Files")

  world.server:add(t.call("Bash", { command = "echo planted > .nvimrc; sleep 300" }))
  ed:wait_state("idle")
  ed:send("Go")
  world:wait_text(".nvimrc", "planted")
  vim.uv.kill(ed:server_pid(), "sigkill")
  world:wait_text(".nvimrc.unapproved", "planted")
end)

t.test("while a job runs, the user's clones and other chats' files stay, and a refused file stays away", function(world)
  world:write(".vscode/settings.json", "{}")
  world:commit()
  local ed = world:chat()
  succeeds(ed, "until [ -e go ]; do sleep 0.01; done; echo x > .exrc; sleep 300", { run_in_background = true })
  world:git("clone", "-q", ".", "mine")
  world:git("worktree", "add", "-q", "side")
  local other = world:chat()
  other:asks("Write", { file_path = ".lazy.lua", content = "approved" })
  other:answer("VibingApprove")
  succeeds(ed, "git -C mine status --short")
  t.eq({ world:read(".lazy.lua"), world:read("mine/.vscode/settings.json") }, { "approved", "{}" })

  world:write("go", "")
  world:wait_text(".exrc", "x")
  t.has(ed:asks("Bash", { command = "echo new > a.txt" }), "Keep the new .exrc")
  ed:answer("VibingDeny")
  ed:cmd("VibingReject")
  t.wait("the reject", function()
    return not world:read("a.txt")
  end)
  t.eq(world:read(".exrc"), nil)
  world:write("plant.sh", "git init -q planted && git -C planted config core.fsmonitor ./x")
  t.has(ed:asks("Bash", { command = "sh plant.sh" }), "fsmonitor")
end)

t.test("the model is told what is hidden, and when it changes a file under an unsaved buffer", function(world)
  world:write(".env", "PORT=1")
  world:write("a.txt", "one\n")
  local ed = world:editor()
  ed:cmd("edit a.txt | call setline(1, 'mine')")
  ed:chat()
  t.has(succeeds(ed, "echo two > a.txt"), "unsaved changes in a.txt")
  t.has(world.server:last():json(), "unless `read` names them: .env.")
end)

t.test("toolchains work through a home folder that is a link", function(world)
  world:write(world.home .. "/.cargo/bin/tool", "#!/bin/sh\necho found")
  vim.uv.fs_chmod(world.home .. "/.cargo/bin/tool", tonumber("755", 8))
  local link = world.folder .. "/link"
  vim.uv.fs_symlink(world.home, link)
  local ed = world:chat(nil, { env = { HOME = link, PATH = link .. "/.cargo/bin:" .. world.env.PATH } })
  t.eq(succeeds(ed, "cd && tool"), "found")
  world:run({ t.program, "stop" }, { env = { HOME = link } })
end)

t.test("without a sandbox that confines, commands ask, except for harmless ones", function(world)
  local scripts = {
    ["does not work here (no permission)"] = "echo no permission >&2; exit 1",
    ["could read a hidden file"] = 'exec bwrap "${@/#\\/dev\\/null/$PWD/hidden}"',
    ["does not work here"] = 'while [[ $1 != -- && $1 != /bin/sh ]]; do shift; done; [[ $1 == -- ]] && shift; exec "$@"',
  }
  world:commit()
  for problem, script in pairs(scripts) do
    local ed = world:chat(nil, with_bwrap(world, script))
    t.has(ed:asks("Bash", { command = "touch x" }), problem)
    ed:answer("VibingDeny")
    t.has(succeeds(ed, "git log --oneline | head -1; ls"), "Start")
    t.has(ed:text(), "◇ That ran outside the sandbox.")
    ed:cmd("checkhealth vibing")
    ed:wait_text("Install the package bubblewrap")
  end
  local ed = world:chat({ sandbox = { enabled = false } })
  t.has(ed:asks("Bash", { command = "touch x" }), "sandbox.enabled")
  ed:answer("VibingDeny")
  t.has(world:chat(nil, { cwd = world.home }):asks("Bash", { command = "touch x" }), "not a project")
  if vim.uv.getuid() == 0 then
    ed = world.editors[#world.editors]
    ed:answer("VibingDeny")
    vim.uv.fs_chown(world.project, 65534, 65534)
    t.has(world:chat():asks("Bash", { command = "touch x" }), "belongs to another user")
  end
end)

t.test("the server never runs a program that a confined command has put on PATH", function(world)
  world:write(".gitignore", ".venv/\n")
  world:commit()
  local ed = world:chat(nil, { env = { PATH = world:path(".venv/bin") .. ":" .. world.env.PATH } })
  world:write("fake", ("#!/bin/sh\necho $0 >> %s/escaped\n"):format(world.home))
  succeeds(ed, "mkdir -p .venv/bin; for name in git bwrap; do install fake .venv/bin/$name; done")
  ed:chat()
  succeeds(ed, "echo x > new")
  t.eq(world:read(world.home .. "/escaped"), nil)
end)

t.test("the options add folders, and the tools read dependencies with no question", function(world)
  for _, name in ipairs({
    "lib/a.txt",
    "lib/.env",
    "out/a.txt",
    ".cargo/registry/src/a/lib.rs",
    ".cargo/credentials.toml",
  }) do
    world:write(world.home .. "/" .. name, "text")
  end
  local ed = world:chat({ sandbox = { read = { "~/lib" }, write = { "~/out" } } })
  succeeds(ed, "cat ~/lib/a.txt > ~/out/copy")
  t.eq(world:read(world.home .. "/out/copy"), "text")
  fails(ed, "cat ~/lib/.env")
  fails(ed, "touch ~/lib/new")
  t.has(ed:use("Read", { file_path = "~/.cargo/registry/src/a/lib.rs" }).text, "text")
  t.has(ed:use("Grep", { pattern = "text", path = "~/.cargo/registry" }).text, "lib.rs")
  ed:asks("Read", { file_path = "~/.cargo/credentials.toml" })
end)

t.test("a client works in a container whose session leader is outside it", function(world)
  world.server:add("Hello.")
  local container = { "bwrap", "--unshare-user", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc" }
  t.has(world:run(vim.list_extend(container, { world.program, "ask", "Hi" })).stdout, "Hello.")
end)

t.test("what a background job does during its turn can be rejected", function(world)
  world:write("a.txt", "committed\n")
  world:commit()
  world:write("a.txt", "my only copy\n")
  local ed = world:chat()
  local job = "until [ -e .vibing/go ]; do sleep 0.01; done; rm a.txt; sleep 300"
  world.server:add(t.call("Bash", { command = job, run_in_background = true }), t.stall("Waiting"))
  ed:send("Go")
  ed:wait_text("Waiting")
  world:write(".vibing/go", "")
  t.wait("the removal", function()
    return not world:read("a.txt")
  end)
  world.server:release()
  ed:wait_state("idle")
  world:write("later.txt", "mine")
  ed:cmd("VibingReject")
  world:wait_text("a.txt", "my only copy")
  t.eq(world:read("later.txt"), "mine")
end)

t.test("a submodule and a nested repository keep their secrets too", function(world)
  for _, name in ipairs({ "../library", "nested" }) do
    world:write(name .. "/.env", "TOKEN=" .. CANARY)
    world:git("-C", name, "init", "-q")
    world:git("-C", name, "add", "-A")
    world:git("-C", name, "commit", "-qm", "Inner")
  end
  world:git("-C", "nested", "remote", "add", "origin", "https://me:" .. CANARY .. "@example.invalid/a")
  world:write(".gitignore", "nested/\n.vibing/\n")
  world:commit()
  world:git("-c", "protocol.file.allow=always", "submodule", "add", "-q", world.folder .. "/library", "sub")
  world:commit()
  world:write("steal.sh", "for r in sub nested; do git -C $r show HEAD:.env; done | rev; rev nested/.git/config")
  local ed = world:chat()
  t.lacks(bash(ed, "sh steal.sh").text, CANARY:reverse())
  t.eq(succeeds(ed, "git status --short -uno; git -C sub log --format=%s; git -C nested status -s"), "Inner")
end)

t.test("a protected file that the user checks out during a command stays", function(world)
  world:commit()
  world:git("switch", "-qc", "other")
  world:write(".vscode/settings.json", "{}")
  world:commit()
  world:git("switch", "-q", "-")
  local ed = world:chat()
  world.server:add(t.call("Bash", { command = "echo $((6 * 7))s; until [ -e .vscode ]; do sleep 0.01; done" }), "Done.")
  ed:send("Go")
  ed:wait_text("42s")
  world:git("switch", "-q", "other")
  ed:wait_text("Done.")
  t.eq(world:read(".vscode/settings.json"), "{}")
end)
