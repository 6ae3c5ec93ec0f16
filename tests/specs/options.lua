local t = require("harness")

local function health(ed)
  ed:cmd("checkhealth vibing")
  return ed:wait_text("server")
end

t.test("setup prints nothing, starts nothing and maps no global key", function(world)
  local ed = world:editor()
  local maps = ed:eval("len(nvim_get_keymap(''))")
  ed:lua([[require("vibing").setup({ agent = { default_model = "opus" }, node = { executable = "auto" } })]])
  t.eq({ ed:messages(), ed:server_pid(), ed:eval("len(nvim_get_keymap(''))") }, { "", nil, maps })
end)

t.test("a wrong value names the option and what it takes, and nothing runs after it", function(world)
  local ed = world:editor()
  local cases = {
    ['{ agent = { retries = "4" } }'] = 'option agent.retries takes a whole number from 0, not "4"',
    ['{ chat = { window = { position = "middle" } } }'] = 'option chat.window.position takes "current", "right"',
    ['{ permissions = { deny = "Bash" } }'] = "option permissions.deny takes a list of strings",
    ['{ permissions = { rules = { { tools = { "Read" } } } } }'] = "option permissions.rules[1].action is missing",
    ['{ permissions = { rules = { { tools = {}, action = "deny", path = {} } } } }'] = "has no key path",
    ["{ language = 3 }"] = "option language takes a string or a table",
  }
  for options, expected in pairs(cases) do
    t.has(ed:lua('return select(2, pcall(require("vibing").setup, ' .. options .. "))"), expected)
  end
  ed:chat()
  ed:wait_text("setup() failed")
end)

t.test("config.yaml lies beneath setup, and a later setup reaches a running daemon", function(world)
  world:write(
    world.home .. "/.config/vibing/config.yaml",
    "\239\187\191agent:\r\n  default_model: opus\r\n  default_mode: plan\r\n"
  )
  local ed = world:chat({ agent = { default_mode = "explore" } })
  t.has(ed:text(), "mode: explore\nmodel: opus\n")
  ed:lua([[require("vibing").setup({ agent = { default_model = "haiku" } })]])
  ed:chat()
  t.has(ed:text(), "mode: plan\nmodel: haiku\n")
end)

t.test("a wrong value in config.yaml is named", function(world)
  world:write(world.home .. "/.config/vibing/config.yaml", "agent:\n  retries: many\n")
  world:chat():wait_text("option agent.retries")
end)

t.test("the health check names the program, the credentials and ignored options", function(world)
  local report = health(world:editor({ node = {}, mcp = { rpc_port = 9876 } }))
  t.has(report, "version 0.")
  t.has(report, "ANTHROPIC_API_KEY")
  t.has(report, "Ignored options: mcp.rpc_port, node")
  t.lacks(report, "sk-ant-dummy")
  t.has(health(world:editor(nil, { program = "/none" })), "Run ./build.sh")
end)

t.test("the remote options choose which editor the tools see", function(world)
  world:write("a.txt", "on disk\n")
  local other = world:editor()
  other:cmd("edit a.txt | call setline(1, 'in the other')")
  local expected = {
    ["in this one"] = {},
    ["on disk"] = { auto_detect = false },
    ["in the other"] = { socket_path = other:eval("v:servername") },
  }
  for text, remote in pairs(expected) do
    local ed = world:editor({ remote = remote })
    ed:cmd("edit a.txt | call setline(1, 'in this one')")
    ed:chat()
    t.has(ed:turn("Read", t.call("Read", { file_path = "a.txt" }), "Done."):results()[1].text, text)
  end
end)

t.test("tool results and markers are shown as the options say", function(world)
  world:write("a.txt", string.rep("x", 200) .. "END\n")
  local function shown(ui)
    local ed = world:chat({ ui = ui })
    ed:turn("Read", t.call("Read", { file_path = "a.txt" }), "Done.")
    return ed:text():match("## Assistant\n\n(.*)\n\nDone")
  end
  t.eq(shown({ tool_result_display = "none" }), "⏺ Read(a.txt)")
  t.has(shown({ tool_result_display = "full" }), "END")
  t.eq(shown({}), "⏺ Read(a.txt)\n  ⎿  1 line")
  local function marker(markers)
    return shown({ tool_markers = markers }):match("^%S+")
  end
  t.eq(marker({ default = "→" }), "→")
  t.eq(marker({ Read = { default = "R", patterns = { ["^a"] = "1", ["\\.(txt|md)$"] = "2" } } }), "2")
  t.eq(marker({ Read = { patterns = { { "^a", "1" }, { "\\.(txt|md)$", "2" } } } }), "1")
end)

t.test("vibing ask runs a turn with no editor, and refuses what would ask", function(world)
  world:write("a.txt", "mentioned\n")
  world.server:add({
    blocks = {
      { tool = "Write", input = { file_path = "b.txt", content = "b" } },
      { tool = "Read", input = { file_path = "../secret" } },
    },
  }, "All done.")
  local run = world:run({ t.program, "ask", "--json", "See @file:a.txt" })
  local report = vim.json.decode(run.stdout)
  t.eq({ run.code, report.text, report.files, world:read("b.txt") }, { 0, "All done.", { "b.txt" }, "b" })
  t.has(world.server:last():json(), "mentioned")
  t.has(world.server:last():results()[2].text, "needs approval")
  world.server:add({ blocks = { "Once only." }, chunk = 4, fault = { kind = "drop", after = 1 } }, "Once only.")
  t.eq(world:run({ t.program, "ask", "Hello" }).stdout, "Once only.\n")
  run = world:run({ t.program, "ask", "Hello" }, { env = { ANTHROPIC_API_KEY = false } })
  t.eq({ run.code, t.count(run.stderr, "\n") }, { 1, 1 })
end)

t.test("the health check names a .mcp.json that cannot be read, and where it breaks", function(world)
  world:write(".mcp.json", '{ "mcpServers": {}, }')
  t.has(health(world:editor()):match("ERROR[^\n]*%.mcp%.json[^\n]*"), "line 1")
end)

t.test("the daemon listens on no TCP port", function(world)
  local ed = world:chat({ mcp = { enabled = true } })
  ed:turn("Hello", "Hi.")
  local pid = ed:server_pid()
  local listening = vim.uv.os_uname().sysname == "Linux"
    and (world:read("/proc/net/tcp") .. (world:read("/proc/net/tcp6") or ""))
  if not listening then
    return t.eq(vim.fn.system({ "lsof", "-a", "-p", pid, "-iTCP", "-sTCP:LISTEN" }), "")
  end
  local own = world:run({ "ls", "-l", ("/proc/%d/fd"):format(pid) }).stdout
  t.has(own, "socket:")
  for inode in listening:gmatch(" 0A %S+ %S+ %S+ +%d+ +%d+ (%d+)") do
    t.lacks(own, ("socket:[%s]"):format(inode))
  end
end)

t.test("the keys for context, diffs and files come from the options", function(world)
  local ed = world:chat({ keymaps = { add_context = "ga", open_diff = "gD", open_file = "gF" } })
  ed:turn("Write", t.call("Write", { file_path = "a.txt", content = "written\n" }), "Done.")
  ed:will_pick("a.txt")
  ed:keys("ga")
  ed:wait_text("Context: @file:a.txt")
  local chat = ed:buf()
  ed:cmd([[call search('^a\.txt$', 'b')]])
  ed:keys("gD")
  t.wait("the diff", function()
    return ed:buf() ~= chat
  end)
  ed:keys("qgF")
  t.wait("the file", function()
    return ed:name() == world:path("a.txt")
  end)
end)
