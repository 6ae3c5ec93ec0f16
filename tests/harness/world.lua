-- One test's surroundings. Nothing is inherited from the environment but PATH.
local Editor = require("harness.editor")
local Server = require("harness.server")
local expect = require("harness.expect")

local World = {}
World.__index = World

World.root = vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h:h")
local programs = vim.env.VIBING_PROGRAMS or (World.root .. "/target/debug")
World.program = programs .. "/vibing"

-- Neovim's folder and the system's. One that holds a `claude` is replaced by links to all else in it, so that no test
-- can reach a developer's own.
local search_path = table.concat(
  vim.tbl_map(function(folder)
    if not vim.uv.fs_lstat(folder .. "/claude") then
      return folder
    end
    local links = vim.fn.tempname()
    vim.fn.mkdir(links)
    for name in vim.fs.dir(folder) do
      assert(name == "claude" or vim.uv.fs_symlink(folder .. "/" .. name, links .. "/" .. name), "cannot link " .. name)
    end
    return links
  end, { vim.fs.dirname(vim.v.progpath), "/usr/bin", "/bin" }),
  ":"
)

function World.new()
  -- A short name, since a socket's path has a limit.
  local folder = vim.uv.fs_realpath(vim.uv.fs_mkdtemp("/tmp/vibing-XXXXXX"))
  local self = setmetatable({ folder = folder, editors = {}, cleanups = {} }, World)
  self.home, self.project = folder .. "/home", folder .. "/project"
  self.state = self.home .. "/.local/state/vibing"
  for _, path in ipairs({ self.home, self.project, folder .. "/run", folder .. "/tmp" }) do
    vim.fn.mkdir(path, "p", tonumber("700", 8))
  end
  -- A title is written to a chat some time after its first turn, so only the tests that wait for one get it.
  self:write(self.home .. "/.config/vibing/config.yaml", "chat:\n  auto_title: false\n")
  self.server = Server.start(programs .. "/vibing-scripted")
  self.env = {
    HOME = self.home,
    TMPDIR = folder .. "/tmp",
    XDG_RUNTIME_DIR = folder .. "/run",
    PATH = search_path,
    LANG = "C.UTF-8",
    SHELL = "/bin/sh",
    GIT_CONFIG_NOSYSTEM = "1",
    ANTHROPIC_BASE_URL = self.server.url,
    ANTHROPIC_API_KEY = "sk-ant-dummy",
  }
  return self
end

function World:path(name)
  return vim.startswith(name, "/") and name or (self.project .. "/" .. name)
end

function World:write(name, bytes)
  vim.fn.mkdir(vim.fs.dirname(self:path(name)), "p")
  local file = assert(io.open(self:path(name), "wb"))
  file:write(bytes)
  file:close()
end

-- The file's bytes, or nil.
function World:read(name)
  local file = io.open(self:path(name), "rb")
  local bytes = file and file:read("*a")
  return file and file:close() and bytes
end

-- Waits until the file has `needle`, and returns its text.
function World:wait_text(name, needle)
  return expect.wait(("%q in %s"):format(needle, name), function()
    local text = self:read(name) or ""
    return text:find(needle, 1, true) and text
  end)
end

-- Waits until the file holds exactly `bytes`, or with nil until it is gone.
function World:wait_file(name, bytes)
  expect.wait(name .. " to change", function()
    return self:read(name) == bytes
  end)
end

-- The environment with `changes` made; false removes a variable.
function World:environment(changes)
  local env = vim.tbl_extend("force", self.env, changes or {})
  for name, value in pairs(env) do
    env[name] = value or nil
  end
  return env
end

-- Runs a command in the project: { code, stdout, stderr }.
function World:run(command, opts)
  return self:start(command, opts):wait(60000)
end

-- Starts a command in the project. Neovim 0.10's `clear_env` would drop the variables.
function World:start(command, opts)
  opts = opts or {}
  local env = {}
  for name, value in pairs(self:environment(opts.env)) do
    table.insert(env, name .. "=" .. value)
  end
  local isolated = vim.iter({ { "env", "-i" }, env, command }):flatten():totable()
  return vim.system(isolated, { cwd = opts.cwd or self.project, stdin = opts.stdin })
end

function World:git(...)
  local run = self:run({ "git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", ... })
  assert(run.code == 0, run.stderr)
  return run.stdout
end

-- Makes the project a repository, with all its files committed.
function World:commit()
  self:git("init", "-q")
  self:git("add", "-A")
  self:git("commit", "-q", "--allow-empty", "-m", "Start")
end

-- Starts a Neovim. `opts` go to setup(); `how` may have env, cwd, program and args.
function World:editor(opts, how)
  local editor = Editor.start(self, opts, how or {})
  table.insert(self.editors, editor)
  return editor
end

-- Starts a Neovim, and a chat in it.
function World:chat(opts, how)
  local editor = self:editor(opts, how)
  editor:chat()
  return editor
end

-- The server's process, if one runs.
function World:server_pid()
  local lock = vim.fn.glob(self.state .. "/run/*.lock", true, true)[1]
  local pid = lock and tonumber(self:read(lock) or "")
  return pid and expect.running(pid) and pid or nil
end

function World:defer(cleanup)
  table.insert(self.cleanups, cleanup)
end

function World:check()
  self.server:last()
  expect.eq(self.server.violations, {})
  for _, editor in ipairs(self.editors) do
    if editor.alive then
      local messages = editor:messages()
      expect.lacks(messages, "stack traceback")
      expect.lacks(messages, ".lua:")
    end
  end
end

function World:describe()
  local parts = { "", "violations: " .. vim.inspect(self.server.violations) }
  for _, editor in ipairs(self.editors) do
    pcall(function()
      table.insert(parts, ("buffer:\n%s\nmessages:\n%s"):format(editor:text():sub(-1500), editor:messages()))
    end)
  end
  table.insert(parts, (self:read(self.state .. "/vibing.log") or ""):sub(-1000))
  return table.concat(parts, "\n")
end

function World:destroy()
  for _, editor in ipairs(self.editors) do
    editor:kill()
  end
  for _, cleanup in ipairs(self.cleanups) do
    pcall(cleanup)
  end
  self:run({ World.program, "stop" }, { cwd = "/" })
  vim.fn.jobstop(self.server.job)
  -- The server may still be writing its last records.
  vim.wait(2000, function()
    return vim.fn.delete(self.folder, "rf") == 0
  end, 10)
end

return World
