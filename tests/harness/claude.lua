-- The pinned copy of Claude Code that scripts/components/claude.sh installs, aimed at the scripted server.
local M = {}

-- Puts it on the world's PATH, signed out. The editor is left with no key either, so "auto" picks it.
function M.install(world)
  local folder = world.root .. "/.tools/claude/node_modules/.bin"
  assert(vim.fn.executable(folder .. "/claude") == 1, "Run scripts/components/claude.sh first")
  world.env.PATH = folder .. ":" .. world.env.PATH
  world.env.CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1"
  world.env.ANTHROPIC_API_KEY = nil
end

-- Gives it a dummy key in its own settings, where a login would be: out of the plugin's sight.
function M.sign_in(world, settings)
  settings = vim.tbl_extend("error", { env = { ANTHROPIC_API_KEY = "sk-ant-dummy-of-claude" } }, settings or {})
  world:write(world.home .. "/.claude/settings.json", vim.json.encode(settings))
end

-- The ids of the processes of it that the editor's daemon runs.
function M.processes(editor)
  local daemon, pids = editor:server_pid(), {}
  local listing = vim.system({ "ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "args=" }):wait().stdout
  for pid, parent, command in listing:gmatch("(%d+)%s+(%d+)%s+([^\n]*)") do
    if tonumber(parent) == daemon and command:find("claude", 1, true) and not command:find("<defunct>", 1, true) then
      table.insert(pids, tonumber(pid))
    end
  end
  return pids
end

return M
