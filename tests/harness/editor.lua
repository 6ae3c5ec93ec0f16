-- A real Neovim with only this plugin, driven by keys and commands.
local expect = require("harness.expect")

local Editor = {}
Editor.__index = Editor

function Editor.start(world, opts, how)
  local command = { vim.v.progpath, "--clean", "--embed", "--headless", "-n", "--cmd", "set rtp^=" .. world.root }
  vim.list_extend(command, { "--cmd", "let g:vibing_program = " .. vim.fn.string(how.program or world.program) })
  local self = setmetatable({ world = world, alive = true }, Editor)
  self.job = vim.fn.jobstart(vim.list_extend(command, how.args or {}), {
    rpc = true,
    clear_env = true,
    env = world:environment(how.env),
    cwd = how.cwd or world.project,
  })
  self.pid, self.world = vim.fn.jobpid(self.job), world
  -- Some builds of Neovim 0.10 have no parsers, and their filetype plugins fail without this.
  self:lua([[if not pcall(vim.treesitter.language.inspect, "lua") then vim.treesitter.start = function() end end]])
  if opts then
    self:lua([[require("vibing").setup(...)]], opts)
  end
  return self
end

-- Fails, and does not hang, if the editor is stuck at a prompt.
function Editor:call(method, ...)
  expect.wait("the editor to leave a prompt", function()
    return not vim.rpcrequest(self.job, "nvim_get_mode").blocking
  end, 3000)
  local result = vim.rpcrequest(self.job, method, ...)
  if result ~= vim.NIL then
    return result
  end
end

function Editor:lua(code, ...)
  return self:call("nvim_exec_lua", code, { ... })
end

function Editor:cmd(command)
  return self:call("nvim_command", command)
end

function Editor:eval(expression)
  return self:call("nvim_eval", expression)
end

-- Presses keys, in <> notation.
function Editor:keys(keys)
  vim.rpcrequest(self.job, "nvim_input", keys)
end

function Editor:buf()
  return self:call("nvim_get_current_buf")
end

function Editor:name(buf)
  return self:call("nvim_buf_get_name", buf or 0)
end

function Editor:text(buf)
  return self:lua([[return table.concat(vim.api.nvim_buf_get_lines(..., 0, -1, true), "\n")]], buf or 0)
end

function Editor:set_text(text, buf)
  self:call("nvim_buf_set_lines", buf or 0, 0, -1, true, vim.split(text, "\n"))
end

function Editor:messages()
  return self:eval("execute('messages')")
end

function Editor:screen()
  return self:lua([[
    vim.cmd.redraw()
    local rows = {}
    for row = 1, vim.o.lines do
      local cells = {}
      for col = 1, vim.o.columns do cells[col] = vim.fn.screenstring(row, col) end
      rows[row] = table.concat(cells):gsub("%s+$", "")
    end
    return table.concat(rows, "\n")]])
end

-- Waits until the screen shows `needle`, and returns all of it.
function Editor:see(needle)
  local screen
  local ok = pcall(expect.wait, needle, function()
    screen = self:screen()
    return screen:find(needle, 1, true)
  end)
  assert(ok, ("expected %q on the screen:\n%s"):format(needle, screen))
  return screen
end

-- Has the next menu answered with the item whose label starts with `label`. Its labels are left in `_G.menu`.
function Editor:will_pick(label)
  self:lua(
    [[local wanted = ...
    vim.ui.select = function(items, opts, done)
      _G.menu = vim.tbl_map(opts.format_item, items)
      done(vim.iter(items):find(function(item) return vim.startswith(opts.format_item(item), wanted) end))
    end]],
    label
  )
end

-- Waits until the buffer holds `needle`, and returns all its text.
function Editor:wait_text(needle, buf)
  return expect.wait(("%q in the buffer"):format(needle), function()
    local text = self:text(buf)
    return text:find(needle, 1, true) and text
  end)
end

function Editor:wait_message(needle)
  expect.wait(("the message %q"):format(needle), function()
    return self:messages():find(needle, 1, true)
  end)
end

-- Of the chat in `buf`; without one, of everything.
function Editor:status(buf)
  return self:lua([[return require("vibing").status(...)]], buf)
end

function Editor:wait_state(state, buf)
  expect.wait("the state " .. state, function()
    return self:status(buf).state == state
  end)
end

-- Opens a chat, and returns its buffer.
function Editor:chat(argument)
  self:cmd("VibingChat " .. (argument or ""))
  self:wait_text("## User")
  return self:buf()
end

-- Types at the end of the current buffer.
function Editor:type(text)
  local blank = self:eval("getline('$')") == ""
  self:keys([[<C-\><C-n>G]] .. (blank and "A" or "o"))
  self:call("nvim_paste", text, false, -1)
  self:keys([[<C-\><C-n>]])
end

function Editor:send(text)
  self:type(text)
  self:keys("<CR>")
end

-- Sends `text`, answered by the given steps, and waits for the end. Returns the last request.
function Editor:turn(text, ...)
  self.world.server:add(...)
  self:send(text)
  self:wait_state("idle", 0)
  return self.world.server:last()
end

-- Runs a turn of one tool call, which must not ask, and returns its result: { text, is_error }.
function Editor:use(name, input)
  return self:turn("Go", { blocks = { { tool = name, input = input } } }, "Done."):results()[1]
end

-- Starts a turn of one tool call, and returns the chat's text and the reason once that asks.
function Editor:asks(name, input)
  self.world.server:add({ blocks = { { tool = name, input = input } } }, "Done.")
  self:send("Go")
  self:wait_state("waiting")
  return self:wait_text("Approve?") .. self:reason()
end

-- Why the chat's approval asks, which K shows.
function Editor:reason()
  return self:lua([[return require("vibing.approval").of(require("vibing.chat").get()).explanation]])
end

-- Answers with an Ex command, waits for the end of the turn, and returns the last result.
function Editor:answer(command)
  self:cmd(command)
  self:wait_state("idle")
  return self.world.server:last():results()[1]
end

-- The text under the last `## User`.
function Editor:draft(buf)
  return vim.trim(self:text(buf):match(".*## User <!%-%- unsent %-%->(.*)"))
end

-- Waits until the server has taken all that this editor has sent it.
function Editor:sync()
  self:lua([[_G.synced = false; require("vibing.daemon").request("ping", nil, function() _G.synced = true end)]])
  expect.wait("the server's answer", function()
    return self:lua("return _G.synced")
  end)
end

function Editor:relay_pid()
  return self:lua([[
    for _, channel in ipairs(vim.api.nvim_list_chans()) do
      if channel.argv and channel.argv[2] == "daemon" then return vim.fn.jobpid(channel.id) end
    end
  ]])
end

-- The server that this editor is connected to, if it is.
function Editor:server_pid()
  return self:relay_pid() and self.world:server_pid()
end

function Editor:quit()
  self.alive = false
  vim.rpcnotify(self.job, "nvim_command", "qall!")
  expect.eq(vim.fn.jobwait({ self.job }, 20000), { 0 })
end

function Editor:kill()
  if self.alive then
    self.alive = false
    vim.uv.kill(self.pid, "sigkill")
    vim.fn.jobwait({ self.job }, 20000)
  end
end

return Editor
