-- Secrets reach the model only after a yes, and never reach a chat's file or other people.
local t = require("harness")

local TOKEN = "ghp_" .. ("a1B2"):rep(9)
local KEY_LINE = ("b3Blbn9z"):rep(8)
local KEY = ("-----%s OPENSSH PRIVATE KEY-----\n%s\n%s\nQUJD\n-----%s OPENSSH PRIVATE KEY-----\n"):format(
  "BEGIN",
  KEY_LINE,
  KEY_LINE,
  "END"
)
local MASK = "[secret masked" .. " by vibing]"
local SHELL = { permissions = { allow = { "Read", "Edit", "Write", "Bash" } } }

t.test("a file asks for what it holds, whatever its name, and a yes sends it unmasked", function(world)
  world:commit()
  world:git("remote", "add", "origin", "https://me:hunter22@git.invalid/a.git")
  world:write("deploy", KEY)
  world:write("src/settings.py", "TOKEN = '" .. TOKEN .. "'\n")
  local ed = world:chat()
  for name, secret in pairs({ deploy = KEY_LINE, ["src/settings.py"] = TOKEN, [".git/config"] = "hunter22" }) do
    t.has(ed:asks("Read", { file_path = name }), "looks like a key")
    t.eq({ ed:answer("VibingDeny").is_error, world.server:was_sent(secret) }, { true, false })
    ed:asks("Read", { file_path = name })
    t.has(ed:answer("VibingApprove chat").text, secret)
    t.has(ed:use("Read", { file_path = name }).text, secret)
    t.lacks(ed:text() .. world:read(ed:name()), secret:sub(1, 8))
  end
end)

t.test("code that only mentions passwords is read, searched and edited with no question", function(world)
  local code = 'def login(password: str, token="abc123"):\n    SECRET_KEY = "test-secret"\n    return "[masked]"\n'
  world:write("src/secrets.py", code)
  world:write(".env.example", "DB_PASSWORD=changeme\n")
  local ed = world:chat()
  t.has(ed:use("Read", { file_path = "src/secrets.py" }).text, '"test-secret"')
  t.has(ed:use("Read", { file_path = ".env.example" }).text, "changeme")
  t.has(ed:use("Grep", { pattern = "SECRET", output_mode = "content" }).text, '"test-secret"')
  t.eq(ed:use("Write", { file_path = "src/secrets.py", content = code .. "# more\n" }).is_error, false)
end)

t.test("searches and diffs mask keys and tokens, and a change that holds a mask is refused", function(world)
  world:write("old.txt", "one\n")
  world:commit()
  world:write("old.txt", "one\nuse " .. TOKEN .. " here\n")
  world:write("deploy", KEY)
  local ed = world:chat(SHELL)
  t.has(ed:use("Grep", { pattern = "ghp_", output_mode = "content" }).text, "old.txt\n2:use " .. MASK .. " here")
  t.has(ed:use("Grep", { pattern = "b3Blb|QUJD", output_mode = "content" }).text, "\n4:" .. MASK)
  t.has(ed:use("Grep", { pattern = "a1B2.{8}", output_mode = "content", ["-o"] = true }).text, MASK)
  t.has(ed:turn("Review @diff", "Fine."):text(), "+use " .. MASK)
  t.eq({ world.server:was_sent("a1B2a1B2"), world.server:was_sent(KEY_LINE) }, { false, false })
  for name, input in pairs({
    Write = { file_path = "new.txt", content = MASK },
    Edit = { file_path = "old.txt", old_string = "use " .. MASK, new_string = "try " .. MASK },
    Bash = { command = "echo '" .. MASK .. "' > old.txt" },
  }) do
    t.has(ed:use(name, input).text, "only stands for a secret")
  end
  t.has(world:read("old.txt"), TOKEN)
end)

t.test("what a command or a terminal prints of a secret file is masked, whatever it looks like", function(world)
  world:write(".env", "COLOUR=Vermilion\nDB_PASS=Lantern!\n")
  world:write("serve.sh", '. ./.env; echo "connecting with $DB_PASS"; cat .e*; echo "$DEPLOY_TOKEN"; echo 3 passed\n')
  world:write("deploy", KEY)
  local ed = world:editor(SHELL, { env = { DEPLOY_TOKEN = "Harbour-light" } })
  ed:cmd("terminal sh serve.sh; sleep 30")
  local terminal = ed:buf()
  ed:wait_text("3 passed")
  ed:chat("right")
  t.has(ed:use("Editor", { operation = "read", buffer = terminal }).text, "connecting with " .. MASK)
  t.has(ed:use("Bash", { command = "sh serve.sh; sed -n 2p deploy" }).text, "3 passed")
  for _, secret in ipairs({ "Vermilion", "Lantern", "Harbour", KEY_LINE }) do
    t.eq({ secret, world.server:was_sent(secret) }, { secret, false })
    t.lacks(ed:text(), secret)
  end
end)

t.test("an unnamed buffer, a selection, a mention and an old chat ask if they hold a secret", function(world)
  world:write("notes.txt", TOKEN .. "\n")
  world:write("old.md", "---\nvibing.nvim: true\n---\n## Assistant\n\n⏺ Read(app/.env)\n  ⎿  1\tCOLOUR=Vermilion\n")
  local ed = world:editor()
  ed:set_text("DB_PASS=Lantern1")
  local scratch = ed:buf()
  ed:keys("V<Esc>")
  ed:chat("right")
  for _, call in ipairs({
    { "Editor", { operation = "read", buffer = scratch } },
    { "Editor", { operation = "selection" } },
    { "Read", { file_path = "old.md" } },
  }) do
    ed:asks(unpack(call))
    ed:answer("VibingDeny")
  end
  ed:send("See @file:notes.txt")
  ed:wait_state("waiting")
  ed:cmd("VibingDeny")
  ed:wait_text("Cannot attach")
  ed:cmd("wincmd p | edit! notes.txt | 1VibingInline fix")
  ed:wait_state("waiting")
  t.has(ed:screen(), "Approve? Read notes.txt")
  ed:cmd("VibingDeny")
  ed:wait_state("idle")
  for _, secret in ipairs({ "Lantern", "Vermilion", TOKEN }) do
    t.eq({ secret, world.server:was_sent(secret) }, { secret, false })
  end
end)

t.test("the diff of a secret file is on screen, and in no buffer or file", function(world)
  world:write(".env", "COLOUR=Vermilion\n")
  local ed = world:chat({ permissions = { mode = "default", allow = { "Read", "Read(.env)" } } })
  ed:use("Read", { file_path = ".env" })
  ed:asks("Edit", { file_path = ".env", old_string = "Vermilion", new_string = "Cerulean" })
  t.has(ed:screen(), "│ -COLOUR=Vermilion\n◇ │ +COLOUR=Cerulean")
  ed:cmd("write")
  t.lacks(ed:text() .. world:read(ed:name()), "COLOUR")
  ed:answer("VibingApprove")
  t.eq(world:read(".env"), "COLOUR=Cerulean\n")
  t.lacks(ed:screen(), "COLOUR")
end)

t.test("the home folder is not a project, and its instructions still load", function(world)
  world:write(world.home .. "/notes.txt", "red\n")
  world:write(world.home .. "/.claude/CLAUDE.md", "MY OWN RULE")
  local ed = world:chat(nil, { cwd = world.home })
  t.has(ed:asks("Grep", { pattern = "^red" }), "not a project")
  t.has(ed:answer("VibingApprove").text, "notes.txt")
  for name, input in pairs({ Read = { file_path = "notes.txt" }, Write = { file_path = "a.txt", content = "" } }) do
    ed:asks(name, input)
    t.eq(ed:answer("VibingDeny").is_error, true)
  end
  t.has(world.server:last():json(), "MY OWN RULE")
end)

t.test("every copy of a chat is masked, and a token is masked before a line is cut", function(world)
  world:write(".env", "DB_PASS=Lantern!\n")
  local ed = world:chat()
  ed:send("/title Why password=hunter22 fails")
  ed:wait_text("The title is now")
  local pattern = ("x"):rep(185) .. " " .. TOKEN
  ed:turn(
    "Try mysql -pOrchard9 " .. ("y"):rep(100) .. " " .. TOKEN,
    t.call("Grep", { pattern = pattern }),
    "It is Lantern!"
  )
  t.lacks(ed:text():match("## Assistant.*"), "ghp_")
  local outputs = { world:run({ world.program, "search", "mysql" }).stdout }
  for _, name in ipairs({ "out.html", "out.json", "out.md" }) do
    ed:cmd("VibingChat save " .. name)
    ed:wait_message(name .. " (likely secrets masked: 4)")
    table.insert(outputs, world:read(name))
  end
  for _, output in ipairs(outputs) do
    t.has(output, "mysql -p[masked]")
    for _, secret in ipairs({ "hunter22", "Orchard9", "ghp_", "Lantern" }) do
      t.lacks(output, secret)
    end
  end
end)

t.test("no .gitignore that a project brings exposes chats or reports", function(world)
  for _, files in ipairs({
    { [".vibing/chat/.gitignore"] = "", [".vibing/daily/README"] = "" },
    { [".vibing/chat/.gitignore"] = "*\n!*.vibing\n", [".vibing/daily/.gitignore"] = "!*.md\n" },
    { [".vibing/chat/.gitignore"] = "", [".gitignore"] = "!.vibing/chat/\n!*.vibing\n" },
  }) do
    vim.fn.delete(world.project, "rf")
    for name, text in pairs(files) do
      world:write(name, text)
    end
    world:git("init", "-q")
    world:git("add", "-Af")
    world:commit()
    local ed = world:chat()
    ed:turn("Hello", "Hi.")
    ed:cmd("VibingReport daily --no-model")
    ed:wait_text("# Daily summary")
    t.eq(world:git("ls-files", "--others", "--exclude-standard"), "")
    ed:quit()
  end
end)

t.test("the commands print no control code of a model's", function(world)
  local codes = "\27]52;c;eA==\7\27[2J\194\155"
  for _, flags in ipairs({ {}, { "--json" } }) do
    world.server:add(t.call("Read", { file_path = codes }), "Hi " .. codes)
    local run = world:run(vim.list_extend({ world.program, "ask", "Go" }, flags))
    t.has(run.stdout, "Hi \\u001b]52")
    t.eq((run.stdout .. run.stderr):match("[\27\7]") or (run.stdout .. run.stderr):match("\194\155"), nil)
  end
end)

t.test("a value from a secret file in any folder is masked in output, reports and search", function(world)
  local value = "Ab12Cd34" .. "Ef56Gh78"
  world:write("apps/api/.env", "STRIPE=" .. value .. " # live\n")
  world:write("log.txt", "used " .. value .. "\n")
  local ed = world:chat({ permissions = { allow = { "Bash" }, deny = {} } })
  t.lacks(ed:use("Bash", { command = "grep -r STRIPE .; cat log.txt" }).text, value)
  ed:turn("Why does STRIPE refuse " .. value .. "?", "No idea.")
  for _, command in ipairs({ { "report", "daily", "--no-model" }, { "search", "refuse" } }) do
    t.has(world:run({ t.program, unpack(command) }).stdout:gsub("\\", ""), "STRIPE refuse [masked]")
  end
end)

t.test("a subagent's report of a secret file is not saved, and the journal is not searched", function(world)
  world:write(".env", "COLOUR=CANARY\n")
  local ed = world:chat()
  local agent = t.call("Agent", { description = "Look", prompt = "Look" })
  world.server:add(agent, t.call("Read", { file_path = ".env" }), "The colour is CANARY.", "Done.")
  ed:send("Go")
  ed:wait_state("waiting")
  t.has(ed:answer("VibingApprove").text, "CANARY")
  t.lacks(ed:text(), "CANARY")
  ed:asks("Grep", { pattern = "colour is", path = world.home, output_mode = "content" })
  t.lacks(ed:answer("VibingApprove").text, "CANARY")
end)
