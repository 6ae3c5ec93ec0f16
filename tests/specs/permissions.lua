local t = require("harness")

local function bash(command)
  return t.call("Bash", { command = command })
end

local function write(path)
  return t.call("Write", { file_path = path, content = "new\n" })
end

-- Runs a turn of one call, which must not ask, and gives its result.
local function result(ed, call)
  return ed:turn("Go", call, "Done."):results()[1]
end

-- Starts a turn of one call, and gives the chat's text and the reason once it asks.
local function asks(ed, call)
  ed.world.server:add(call, "Done.")
  ed:send("Go")
  ed:wait_state("waiting")
  return ed:wait_text("Approve?") .. ed:reason()
end

local function command(ed, line, expected)
  ed:send(line)
  ed:wait_text(expected)
  ed:wait_state("idle")
end

-- Runs /permissions, and answers its menus by label and its questions in turn.
local function menu(ed, expected, ...)
  ed:lua(
    [[local answers = { ... }
    vim.ui.input = function(_, done) done(table.remove(answers, 1)) end
    vim.ui.select = function(items, opts, done)
      local wanted = table.remove(answers, 1)
      done(assert(vim.iter(items):find(function(item) return vim.startswith(opts.format_item(item), wanted) end), wanted))
    end]],
    ...
  )
  command(ed, "/permissions", expected)
end

t.test("a denied shell stays so until /ask Bash, and a project's grant covers only its command", function(world)
  local ed = world:chat({ permissions = { deny = { "Bash" } } })
  t.eq(result(ed, bash("git status")).is_error, true)
  t.has(ed:text(), "`/deny -Bash`")
  command(ed, "/ask Bash", "ask: Bash")

  t.has(asks(ed, bash("git init -q")), "Always allow: Bash(git init:*)")
  ed:keys("<CR><CR>")
  t.eq({ ed:status().state, world:read(".git/HEAD") }, { "waiting" })
  ed:keys("gP")
  ed:wait_state("idle")
  t.has(world:read(".git/HEAD"), "ref:")

  t.has(asks(ed, bash("git init -q && touch pushed")), "│ git init -q && touch pushed")
  t.has(ed:answer("VibingDeny not before the review").text, "not before the review")
  t.eq(world:read("pushed"), nil)

  local other = world:chat({ permissions = { ask = { "Bash" } } })
  t.eq(result(other, bash("git init -q sub")).is_error, false)
end)

t.test("a chat's grant and its /allow outlive Neovim, and reach no other chat", function(world)
  local ed = world:chat({ permissions = { deny = { "Bash" } }, sandbox = { enabled = false } })
  command(ed, "/allow Bash(echo:*)", "other commands now run in the sandbox")
  asks(ed, bash("realpath ."))
  ed:answer("VibingApprove chat")
  local file = ed:name()
  ed:quit()
  ed = world:editor({ permissions = { deny = { "Bash" } }, sandbox = { enabled = false } })
  ed:chat(file)
  t.eq(result(ed, bash("echo a && realpath .")).text, "a\n" .. world.project)
  t.has(asks(world:chat({ permissions = { ask = { "Bash" } } }), bash("realpath .")), "│ realpath .")
end)

t.test("an edit asks with its diff whether its file is visible, hidden or unloaded", function(world)
  local names, steps = { "visible", "hidden", "unloaded" }, {}
  for _, name in ipairs(names) do
    world:write(name, "old\n")
    table.insert(steps, t.call("Read", { file_path = name }))
    table.insert(steps, t.call("Edit", { file_path = name, old_string = "old", new_string = "new " .. name }))
  end
  local ed = world:editor({ permissions = { mode = "default" } })
  ed:cmd("edit hidden | edit visible")
  local window = ed:eval("win_getid()")
  local chat = ed:chat("right")
  world.server:add(unpack(steps))
  world.server:add("Done.")
  ed:send("Go")
  ed:wait_state("waiting")
  ed:cmd("wincmd p | cd /")
  for _, name in ipairs(names) do
    t.has(ed:wait_text("│ +new " .. name, chat), "│ -old")
    ed:wait_state("waiting")
    t.eq({ world:read(name), ed:eval("win_getid()") }, { "old\n", window })
    ed:cmd("VibingApprove")
    t.wait("the edit", function()
      return world:read(name) == "new " .. name .. "\n"
    end)
  end
end)

t.test("a hidden chat gives one notice, and a yes from elsewhere shows it first", function(world)
  local ed = world:chat({ permissions = { ask = { "Bash" } } })
  world.server:add(bash("touch first"), t.call("Bash", { command = "touch second" }), "Done.")
  ed:send("Go")
  ed:wait_state("waiting")
  ed:cmd("execute 'VibingApprove' | enew")
  ed:wait_message("A hidden chat asks: Run a command")
  ed:cmd("VibingApprove")
  t.has(ed:screen(), "│ touch second")
  t.eq({ ed:status().state, world:read("second") }, { "waiting" })
  ed:answer("VibingApprove")
  t.eq({ world:read("second"), t.count(ed:messages(), "A hidden chat") }, { "", 1 })
end)

t.test("every command and redirection of a line is judged", function(world)
  world:write("x", "kept")
  local permissions = { mode = "default", allow = { "Bash(echo:*)" }, deny = { "Bash(rm:*)" } }
  local ed = world:chat({ permissions = permissions, sandbox = { enabled = false } })
  for _, line in ipairs({ "echo a && rm x", "echo $(rm x)", "echo a\nrm x" }) do
    t.has(result(ed, bash(line)).text, "denied by `Bash(rm:*)`")
  end
  t.eq(result(ed, bash("echo 'a; rm x'")).text, "a; rm x")
  for line, reason in pairs({ ["echo a > x"] = "Changing x asks", ["echo 'a"] = "syntax is not understood" }) do
    t.has(asks(ed, bash(line)), reason)
    ed:answer("VibingDeny")
  end
  t.eq(world:read("x"), "kept")
end)

t.test("a denied path stays denied in every spelling and mode, and after a grant", function(world)
  world:write("src/a", "")
  vim.uv.fs_symlink("../.env", world:path("src/link"))
  local ed = world:chat({ permissions = { mode = "default", deny = { "Write(.env)" } } })
  asks(ed, write("src/b"))
  ed:answer("VibingApprove chat")
  local calls = vim.tbl_map(function(path)
    return write(path).blocks[1]
  end, { ".env", "./.env", "src/../.env", world:path(".env"), "src/link" })
  for _, mode in ipairs({ "default", "acceptEdits", "dontAsk", "bypassPermissions" }) do
    command(ed, "/permissions " .. mode, "The permission mode is " .. mode)
    local results = ed:turn("Go", { blocks = calls }, "Done."):results()
    t.eq(#results, #calls)
    for _, each in ipairs(results) do
      t.has(each.text, "denied by `Write(.env)`")
    end
  end
  t.eq(world:read(".env"), nil)
end)

t.test("paths outside the project, secrets and protected files ask", function(world)
  world:write(".env", "CANARY1\n")
  vim.uv.fs_symlink(world.home, world:path("out"))
  vim.fn.mkdir(world.home .. "/.config", "p")
  world:write("dotfiles/nvim/lua/a.lua", "")
  vim.uv.fs_symlink(world:path("dotfiles/nvim"), world.home .. "/.config/nvim")
  local ed = world:chat()
  for _, case in ipairs({
    { write("out/a"), "Write " .. world.home .. "/a" },
    { t.call("Read", { file_path = ".env" }), "may hold secrets" },
    { write(".git/hooks/pre-commit"), "always asks" },
    { write(".mcp.json"), "always asks" },
    { write(".vibing/chat/a.vibing"), "always asks" },
    { write("dotfiles/nvim/init.lua"), "Always allow: Edit(./dotfiles/nvim/**)" },
  }) do
    t.has(asks(ed, case[1]), case[2])
    t.eq(ed:answer("VibingDeny").is_error, true)
  end
  result(ed, t.call("Grep", { pattern = "CAN.RY", output_mode = "content" }))
  t.lacks(world.server:last():json(), "CANARY1")
end)

t.test("a read deny covers every route", function(world)
  world:write(".env", "CANARY1\n")
  local ed = world:editor({ permissions = { allow = { "Read", "Bash" }, deny = { "Read(.env)" } } })
  ed:cmd("edit .env")
  ed:chat("right")
  for _, call in ipairs({
    t.call("Read", { file_path = ".env" }),
    t.call("Grep", { pattern = ".", path = ".env", output_mode = "content" }),
    bash("cat .env"),
    bash("base64 < ./.e*"),
  }) do
    t.has(result(ed, call).text, "denied by `Read(.env)`")
  end
  result(ed, t.call("Grep", { pattern = "CAN.RY", output_mode = "content" }))
  ed:send("See @file:.env")
  t.wait("the refusal", function()
    return ed:draft():find("@file:.env", 1, true) and ed:status().state == "idle"
  end)
  t.lacks(world.server:last():json(), "CANARY1")
end)

t.test("an invalid rule is named, nothing is sent under it, and it can be removed", function(world)
  local ed = world:chat({ permissions = { deny = { "Bash" } } })
  command(ed, "/allow Read([a)", "invalid permission rule `Read([a)`")
  ed:set_text((ed:text():gsub("/allow Read%(%[a%)", ""):gsub("\n  %- Bash\n", "\n  - Bash\n  - Bash(git\n")))
  command(ed, "Hello", "invalid permission rule `Bash(git`")
  t.eq({ world.server:last(), ed:draft() }, { nil, "Hello" })
  ed:lua([[require("vibing.chat").send(require("vibing.chat").get(), "/deny -Bash(git")]])
  ed:wait_text("Removed Bash(git")
  ed:wait_state("idle")
  t.has(ed:turn("again", "Hi."):text(), "Hello")
end)

local CLONED = [[
---
vibing.nvim: true
session_id: cloned
permissions_mode: bypassPermissions
permissions_allow:
  - Bash
permissions_deny:
  - Bash(rm:*)
base_url: http://127.0.0.1:1
---

## User <!-- unsent -->
]]

t.test("a cloned chat has its rights only once they are trusted, and only until it changes", function(world)
  world:write("a.vibing", CLONED)
  world:write("b.vibing", (CLONED:gsub("cloned", "other")))
  local ed = world:editor({ permissions = { deny = { "Bash" } } })
  ed:chat("a.vibing")
  t.has(asks(ed, bash("touch ran")), "It uses the mode bypassPermissions.")
  t.has(ed:answer("VibingDeny").text, "denied by `Bash`")
  t.has(result(ed, bash("touch ran")).text, "denied by `Bash`")
  command(ed, "/ask Bash", "Not in force, as it is not trusted: the file uses the mode bypassPermissions")
  t.has(asks(ed, bash("touch ran")), "Run a command")
  ed:answer("VibingDeny")
  t.eq(world:read("ran"), nil)

  ed:chat("b.vibing")
  asks(ed, bash("touch ran"))
  t.eq(ed:answer("VibingApprove").is_error, false)
  ed:cmd([[%s/Bash(rm:\*)/&\r  - Bash(touch:*)/]])
  t.has(result(ed, bash("touch again")).text, "denied by `Bash(touch:*)`")
  ed:cmd([[g/- Bash(rm:/d]])
  t.has(asks(ed, bash("rm ran")), "Trust the permissions")
  ed:answer("VibingDeny")
  t.eq(world:read("ran"), "")
end)

t.test("a /deny during a turn holds at once", function(world)
  local ed = world:chat({ permissions = { ask = { "Bash" } } })
  asks(ed, bash("touch ran"))
  ed:send("/deny Bash(touch:*)")
  ed:wait_text("deny: Bash(touch:*)")
  t.has(ed:answer("VibingApprove").text, "denied by `Bash(touch:*)`")
end)

t.test("the menu builds and removes rules, explains a command and withdraws grants", function(world)
  local ed = world:chat({ sandbox = { enabled = false } })
  menu(ed, "allow: Read, Edit, Write, Glob, Grep, Skill, Bash(ls:*)", "Allow", "Shell", "ls:*")
  menu(ed, "deny: WebSearch", "Deny", "Web search")
  menu(ed, "deny: nothing", "Remove a rule", "deny: WebSearch")
  menu(ed, "permissions_mode: default", "Change the mode", "default")
  menu(ed, "is false. You could always allow Bash(date:*).", "What would", "ls && date")
  asks(ed, bash("date"))
  ed:answer("VibingApprove project")
  command(ed, "/perm date", "Allowed. `date` is allowed by `Bash(date:*)` in your grants.")
  menu(ed, "◇ Withdrawn: Bash(date:*), for this project", "Withdraw", "Bash(date:*)")
  command(ed, "/perm date", "Asks.")
end)
