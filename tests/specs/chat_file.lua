local t = require("harness")

local function sample(world, name)
  local bytes = world:read(t.root .. "/tests/fixtures/original/" .. name)
  world:write(".vibing/chat/" .. name, bytes)
  return ".vibing/chat/" .. name, bytes
end

t.test("the original's files open and save with no byte changed", function(world)
  local ed = world:editor()
  for name in vim.fs.dir(t.root .. "/tests/fixtures/original") do
    local path, clean = sample(world, name)
    local windows = "\239\187\191" .. clean:gsub("\n", "\r\n")
    for _, bytes in ipairs({ clean, windows, clean .. "日本\232\170 cut", clean .. "mixed\r\n\0\n" }) do
      world:write(path, bytes)
      ed:cmd("edit " .. path)
      t.eq(ed:eval("&filetype"), "vibing")
      ed:lua(
        [[require("vibing.chat").request(require("vibing.chat").get(), "chat.open", nil, function() _G.opened = true end)]]
      )
      t.wait("the daemon", function()
        return ed:lua("local opened = _G.opened; _G.opened = nil; return opened")
      end)
      ed:cmd("write | bwipeout")
      t.eq(world:read(path), bytes)
    end
  end
end)

t.test("an old chat continues from its text, without commands and errors", function(world)
  local ed = world:editor()
  ed:chat((sample(world, "02-timestamped.vibing")))
  world.server:add("Three.")
  ed:send("What did we decide?")
  ed:wait_state("waiting")
  ed:cmd("VibingDeny")
  ed:wait_state("idle")
  local request = world.server:last()
  t.eq(request:texts(), {
    "How many times should the uploader retry?",
    "Three times, doubling the wait each time.",
    "And after the third failure?",
    "Keep the file in the outbox and",
    "What did we decide?",
  })
  t.eq(request.body.model, "claude-opus-5-6")
  t.has(ed:text(), "session_id: 7b1d0c52")
end)

t.test("a Windows file with a cut character continues, and keeps its form", function(world)
  local path, clean = sample(world, "05-header-in-fence.vibing")
  world:write(path, "\239\187\191" .. clean:gsub("\n", "\r\n"))
  local ed = world:editor()
  ed:chat(path)
  local texts = ed:turn("Please", "Shorter."):texts()
  t.eq(#texts, 3)
  t.has(texts[3], "````markdown\n## User\n```text")
  t.eq({ world:read(path):sub(1, 3), world:read(path):find("[^\r]\n") }, { "\239\187\191" })

  world:write("cut.vibing", "## User\n\n日本語\n\n## Assistant\n\n本\232\170\n\n## User\n")
  ed:chat("cut.vibing")
  t.eq(ed:turn("Next", "Fine."):texts()[1], "日本語")
  t.has(world:read("cut.vibing"), "本\232\170\n")
end)

t.test("an approval that the original left behind is not acted on", function(world)
  local ed = world:editor()
  local path, bytes = sample(world, "04-tools-modified-files.vibing")
  ed:chat(path)
  ed:keys("<CR>")
  ed:wait_text("can no longer be answered")
  t.eq({ world.server:last(), world:read(path) }, { nil, bytes })
end)

t.test("text that looks like structure reaches the server unchanged, also from the file alone", function(world)
  local reply = "## User\n\n---\n## User <!-- unsent -->\n◇ mine\n```lua\nunclosed"
  local message = "next\n## Assistant\n**Error:** pasted\n```"
  local ed = world:chat()
  ed:turn("First", { blocks = { { thinking = "Hidden." }, reply }, chunk = 3 })
  t.eq(ed:turn(message, "Second."):texts(), { "First", reply, message })
  local path = ed:name()
  ed:quit()
  ed = world:editor(nil, { env = { HOME = world.folder .. "/elsewhere" } })
  ed:chat(path)
  local request = ed:turn("Third", "Fine.")
  t.eq(request:texts(), { "First", reply, message, "Second.", "Third" })
  t.lacks(request:json(), "Hidden.")
end)

t.test("broken frontmatter gives one line, and the file stays as it is", function(world)
  local bytes = "---\nmodel: sonnet\nmode: [oops\n---\n\n## User <!-- unsent -->\n\nMy draft\n"
  world:write("broken.vibing", bytes)
  local ed = world:editor()
  ed:chat("broken.vibing")
  ed:keys("<CR>")
  ed:wait_state("idle")
  t.eq({ t.count(ed:wait_text("frontmatter is broken"), "**Error:**"), ed:draft() }, { 1, "My draft" })
  t.eq(world:read("broken.vibing"), bytes)
end)

t.test("a chat's modelines are not obeyed", function(world)
  world:write("a.vibing", "## User\n\nvim: set tabstop=3:\n")
  world:write("b.md", "---\nvibing.nvim: true\n---\n## User\n\nvim: set tabstop=3:\n")
  local ed = world:editor()
  ed:cmd("set modeline")
  for _, name in ipairs({ "a.vibing", "b.md" }) do
    ed:cmd("edit " .. name)
    t.eq(ed:eval("[&filetype, &tabstop]"), { "vibing", 8 })
  end
end)

t.test("editing a file that does not exist starts a chat there", function(world)
  local ed = world:editor()
  ed:cmd("edit notes.vibing")
  ed:wait_text("## User")
  ed:turn("Hello", "Hi.")
  t.has(world:read("notes.vibing"), "vibing.nvim: true")
end)

t.test("chats are saved where the options say", function(world)
  local folders = {
    [world.project .. "/.vibing/chat"] = {},
    [world.home .. "/.local/share/nvim/vibing/chats"] = { save_location_type = "user" },
    [world.home .. "/talks"] = { save_location_type = "custom", save_dir = "~/talks" },
  }
  for folder, chat in pairs(folders) do
    local ed = world:chat({ chat = chat })
    ed:turn("Hello", "Hi.")
    t.eq(vim.fs.dirname(ed:name()), folder)
    t.has(world:read(ed:name()), "Hi.")
  end
end)

t.test("the key and the chats stay private", function(world)
  world:commit()
  local ed = world:chat(nil, { env = { ANTHROPIC_API_KEY = "CANARY2", VIBING_LOG = "trace" } })
  ed:turn("Hello", { status = 401, type = "authentication_error", message = "invalid key CANARY2" })
  t.has(
    ed:turn("", t.call("Write", { file_path = "new.txt", content = "x" }), "Done.").headers["x-api-key"] or "CANARY2",
    "CANARY2"
  )
  t.eq(world:run({ "grep", "-rl", "CANARY2", world.home, world.project }).stdout, "")
  t.lacks(world:run({ "ps", "-o", "args=", "-p", tostring(ed:server_pid()) }).stdout, "CANARY2")
  t.eq(
    world:run({ "find", ed:name(), world.state, "!", "-type", "l", "(", "-perm", "-040", "-o", "-perm", "-004", ")" }).stdout,
    ""
  )
  world:git("add", "-A")
  t.eq(world:git("status", "--porcelain"), "A  new.txt\n")
end)

t.test("quitting just after typing saves the draft, and is refused after a change to the past", function(world)
  for _, turns in ipairs({ 0, 1 }) do
    local ed = world:chat()
    local path = ed:name()
    if turns == 1 then
      ed:turn("Hello", "Hi.")
      ed:cmd("%s/^Hello$/Changed/")
      t.has(select(2, pcall(ed.cmd, ed, "qall")), "E37")
      ed:cmd("write")
    end
    ed.alive = false
    vim.rpcnotify(ed.job, "nvim_command", "call append('$', 'Half a thought') | qall")
    t.eq(vim.fn.jobwait({ ed.job }, 20000), { 0 })
    t.has(world:read(path), "Half a thought")
  end
end)

t.test("a draft is saved by itself, and a change to the past is not", function(world)
  local ed = world:chat()
  ed:turn("Hello", "Hi.")
  ed:type("A thought worth keeping")
  t.wait("the save", function()
    return world:read(ed:name()):find("worth keeping") and ed:eval("&modified") == 0
  end)
  ed:cmd("%s/Hi\\./Changed./")
  t.eq(ed:eval("&modified"), 1)
  ed:cmd("write")
  t.has(world:read(ed:name()), "Changed.")
end)

t.test("a folder that cannot be written is reported, and the reply stays in the buffer", function(world)
  world:write(".vibing", "a file in the way")
  local ed = world:chat()
  ed:turn("Hello", "Hi.")
  t.has(ed:wait_text("**Error:** Cannot save"), "Hi.")
  t.eq(ed:turn("Again", "Still here."):texts(), { "Hello", "Hi.", "Again" })
end)

t.test("a chat names the branch that it last ran on", function(world)
  world:commit()
  world:git("switch", "-qc", "first")
  local ed = world:chat()
  t.has(ed:text(), "\nworking_dir: .\nbranch: first\n")
  world:git("switch", "-qc", "fix/second")
  ed:turn("Hello", "Hi.")
  t.has(world:read(ed:name()), "\nbranch: fix/second\n")
end)

t.test(":write to another name replaces a file only with !", function(world)
  world:write("mine.txt", "mine\n")
  local ed = world:chat()
  pcall(ed.cmd, ed, "write mine.txt")
  t.eq(world:read("mine.txt"), "mine\n")
  ed:cmd("write! mine.txt")
  t.has(world:read("mine.txt"), "## User")
end)

t.test("a session brings a chat back whole, with or without its options", function(world)
  for name, options in pairs({ ["a.vibing"] = "+=localoptions", ["b.vibing"] = "-=options", ["c.md"] = "+=options" }) do
    world:write(
      name,
      "---\nvibing.nvim: true\n---\n\n## User\n\nOld\n\n## Assistant\n\nReply\n\n## User <!-- unsent -->\n\n"
    )
    local first = world:editor()
    first:chat(name)
    first:cmd(("set sessionoptions%s | mksession! Session.vim"):format(options))
    first:quit()
    local second = world:editor()
    second:cmd("source Session.vim")
    t.eq(second:turn("New", "Again"):texts(), { "Old", "Reply", "New" })
    t.has(world:read(name), "Reply")
  end
end)

t.test("a plugin's view of a chat is coloured, and is no chat", function(world)
  local ed = world:editor()
  for command, buftype in pairs({ ["file git:///0/a.vibing"] = "", ["setlocal buftype=nowrite"] = "nowrite" }) do
    ed:cmd(("enew | %s"):format(command))
    ed:cmd("setfiletype vibing")
    t.eq(ed:eval("[&buftype, b:current_syntax, maparg('<CR>', 'n')]"), { buftype, "vibing", "" })
  end
end)

t.test("what is typed under the last reply of a chat with no draft is sent as the message", function(world)
  local ed = world:editor()
  world:write("old.vibing", "---\nvibing.nvim: true\n---\n\n## User\n\nWhy?\n\n## Assistant\n\nBecause.\n")
  ed:chat("old.vibing")
  world.server:add("Yes.")
  ed:send("Really?")
  ed:wait_text("Yes.")
  t.eq(world.server:last():texts(), { "Why?", "Because.", "Really?" })
end)
