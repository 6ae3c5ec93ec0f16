---The connection to the server, in JSON Lines through `vibing daemon`. It is made on first use.
local config = require("vibing.config")

local M = {}
local H = {}

---@alias vibing.Callback fun(err: string?, result: any, code: vibing.protocol.ErrorCode?)

---What a request may carry besides its parameters. Only here may bytes be invalid UTF-8.
---@alias vibing.Extras { view: integer?, snapshot: vibing.protocol.Snapshot?, text: string? }

---@class vibing.Process
---@field job integer
---@field greeted boolean Whether it has answered `hello`, and so is our program.
---@field partial string[] The pieces of a line that has not ended yet.
---@field last_error string
---@field environment? string What the server was last told.
---@field callbacks table<integer, vibing.Callback>

---@type vibing.Process?
local process
local next_id = 0

---@type table<string, fun(params: any, view: integer?)[]>
local listeners = {}

---@type fun()[] Messages not yet acted on, oldest first.
local backlog = {}

local HELLO_TIMEOUT_MS = 10000

---@return string
function M.root()
  return vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h:h")
end

---@return string
function M.program()
  return vim.g.vibing_program or (M.root() .. "/bin/vibing")
end

---@return boolean
function M.running()
  return process ~= nil
end

---Listens to one of the server's updates, or to `exit`, which has the reason.
---@param event string
---@param listener fun(params: any, view: integer?)
function M.on(event, listener)
  listeners[event] = listeners[event] or {}
  table.insert(listeners[event], listener)
end

---Connects to the server if need be. Without a callback, an error is shown as a message.
---@param method string
---@param params? table
---@param callback? vibing.Callback
---@param extras? vibing.Extras
function M.request(method, params, callback, extras)
  callback = callback or require("vibing.notify").unless_error()
  local problem = M.start()
  if problem then
    return H.act(function()
      callback(problem)
    end)
  end
  ---@cast process -nil
  local environment = H.environment()
  if environment ~= process.environment then
    process.environment = environment
    H.send({ method = "environment", text = environment }, function() end)
  end
  H.send(vim.tbl_extend("error", { method = method, params = params }, extras or {}), callback)
end

---@return string
function H.environment()
  local entries = {}
  for name, value in pairs(vim.uv.os_environ()) do
    table.insert(entries, name .. "=" .. value)
  end
  table.sort(entries)
  return table.concat(entries, "\0")
end

---A cleaner of temporary files may have removed the socket that Neovim started with.
---@return string
function H.own_socket()
  local name = vim.v.servername
  return vim.fn.getftype(name) == "socket" and name or vim.fn.serverstart(vim.fn.tempname())
end

---@return string? problem
function M.start()
  if config.problem then
    return "setup() failed: " .. config.problem
  elseif process then
    return nil
  elseif vim.fn.executable(M.program()) == 0 then
    return H.rebuild("The vibing program is missing")
  end
  ---@type vibing.Process
  local new = { job = 0, greeted = false, partial = {}, last_error = "", callbacks = {} }
  local ok, job = pcall(vim.fn.jobstart, { M.program(), "daemon" }, {
    -- It ends when its stdin closes, after it has passed on all that was written there.
    detach = true,
    on_stdout = function(_, pieces)
      H.read(new, pieces)
    end,
    on_stderr = function(_, lines)
      new.last_error = (new.last_error .. table.concat(lines, " ")):sub(-300)
    end,
    on_exit = function(_, code)
      local detail = vim.trim(("exit code %d %s"):format(code, new.last_error))
      local reason = "The server stopped. The next action starts another."
      local cause = new.last_error:match("vibing: (.-)%s*$")
      H.fail(
        new,
        new.greeted and reason
          or cause and ("Cannot connect: " .. cause)
          or H.rebuild(("The vibing program did not start (%s)"):format(detail))
      )
    end,
  })
  if not ok or job <= 0 then
    return H.rebuild("The vibing program cannot be run")
  end
  new.job, process = job, new
  require("vibing.quit").watch()
  M.reconfigure()
  vim.defer_fn(function()
    if not new.greeted then
      H.fail(new, H.rebuild("The vibing program does not answer"))
    end
  end, HELLO_TIMEOUT_MS)
  return nil
end

---Sends the options to a running server, and checks that it is the version that this Lua was written for.
function M.reconfigure()
  local greeting = process
  if not greeting then
    return
  end
  local version = require("vibing.schema").version
  ---@type vibing.protocol.Hello
  local hello = {
    version = version,
    options = config.given,
    folder = require("vibing.paths").folder(),
    editor = { pid = vim.uv.os_getpid(), socket = H.own_socket(), data = tostring(vim.fn.stdpath("data")) },
  }
  greeting.environment = H.environment()
  H.send({ method = "hello", params = hello, text = greeting.environment }, function(err, result)
    if err then
      H.fail(greeting, err)
    elseif type(result) ~= "table" or result.version ~= version then
      H.fail(greeting, H.rebuild("The vibing program is outdated"))
    else
      greeting.greeted = true
    end
  end)
end

---@param problem string
---@return string
function H.rebuild(problem)
  return ("%s. Run ./build.sh in %s"):format(problem, vim.fn.fnamemodify(M.root(), ":~"))
end

---@param message { id: integer?, method: string, params: table?, text: string? }
---@param callback vibing.Callback
function H.send(message, callback)
  ---@cast process -nil
  next_id = next_id + 1
  process.callbacks[next_id] = callback
  message.id, message.params = next_id, next(message.params or {}) and message.params or vim.empty_dict()
  -- If the pipe is closed, `on_exit` follows and answers the callback.
  pcall(vim.api.nvim_chan_send, process.job, vim.json.encode(message) .. "\n")
end

---@param source vibing.Process
---@param pieces string[]
function H.read(source, pieces)
  for index, piece in ipairs(pieces) do
    table.insert(source.partial, piece)
    if index < #pieces then
      local ok, message = pcall(vim.json.decode, table.concat(source.partial), { luanil = { object = true } })
      source.partial = {}
      if ok and type(message) == "table" then
        H.act(function()
          H.dispatch(source, message)
        end)
      end
    end
  end
end

---@param source vibing.Process
---@param message { id: integer?, error: string?, code: vibing.protocol.ErrorCode?, result: any, event: string?, params: any, view: integer? }
function H.dispatch(source, message)
  local callback = source.callbacks[message.id]
  if callback then
    source.callbacks[message.id] = nil
    callback(message.error, message.result, message.code)
  elseif source == process then
    H.emit(message.event, message.params, message.view)
  end
end

---@param event string
---@param params any
---@param view? integer
function H.emit(event, params, view)
  for _, listener in ipairs(listeners[event] or {}) do
    listener(params, view)
  end
end

---@param failed vibing.Process
---@param reason string
function H.fail(failed, reason)
  H.act(function()
    if failed ~= process or vim.v.exiting ~= vim.NIL then
      return
    end
    process = nil
    vim.fn.jobstop(failed.job)
    H.emit("exit", reason)
    local callbacks = failed.callbacks
    failed.callbacks = {}
    for _, callback in vim.spairs(callbacks) do
      callback(reason)
    end
  end, true)
end

---Job callbacks also run while an expression mapping waits for a key, when no text may change.
---@return boolean
function H.text_is_locked()
  local _, err = pcall(vim.api.nvim_buf_set_lines, -1, 0, 0, false, {})
  return tostring(err):find("E565", 1, true) ~= nil
end

local draining = false

function H.drain()
  if H.text_is_locked() then
    return vim.defer_fn(H.drain, 20)
  end
  while backlog[1] do
    local ok, err = pcall(table.remove(backlog, 1))
    if not ok then
      require("vibing.notify").error(tostring(err))
    end
  end
  draining = false
end

---Runs `action` after those before it, as soon as text may change.
---@param action fun()
---@param first? boolean Whether it goes ahead of those that wait.
function H.act(action, first)
  table.insert(backlog, first and 1 or #backlog + 1, action)
  if not draining then
    draining = true
    H.drain()
  end
end

M.on("notice", function(notice)
  require("vibing.notify").error(notice.text)
end)

return M
