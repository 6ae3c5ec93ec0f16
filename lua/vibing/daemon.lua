---The daemon: started on first use, and spoken to in JSON Lines. Nothing here waits for it.
local config = require("vibing.config")

local M = {}
local H = {}

---@alias vibing.Callback fun(err: string?, result: any)

---@class vibing.Process
---@field job integer
---@field greeted boolean Whether it has answered `hello`, and so is our program.
---@field partial string[] The pieces of a line that has not ended yet.
---@field last_error string
---@field callbacks table<integer, vibing.Callback>

---@type vibing.Process?
local process
local next_id = 0

---@type table<string, fun(params: any)[]>
local listeners = {}

---@type fun()[] Messages not yet acted on, oldest first.
local backlog = {}

local HELLO_TIMEOUT_MS = 10000

---Counts the daemons started. What an earlier one was told, the current one does not know.
M.generation = 0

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

---Listens to one of the daemon's events, or to `exit`, which has the reason.
---@param event string
---@param listener fun(params: any)
function M.on(event, listener)
  listeners[event] = listeners[event] or {}
  table.insert(listeners[event], listener)
end

---Starts the daemon if need be. Without a callback, an error is shown as a message.
---@param method string
---@param params? table
---@param callback? vibing.Callback
---@param chat? table The text of the chat that the request is about. Only here may bytes be invalid UTF-8.
function M.request(method, params, callback, chat)
  callback = callback or require("vibing.notify").unless_error()
  local problem = M.start()
  if problem then
    return H.act(function()
      callback(problem)
    end)
  end
  H.send({ method = method, params = params, chat = chat }, callback)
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
    on_stdout = function(_, pieces)
      H.read(new, pieces)
    end,
    on_stderr = function(_, lines)
      new.last_error = (new.last_error .. table.concat(lines, " ")):sub(-300)
    end,
    on_exit = function(_, code)
      local detail = vim.trim(("exit code %d %s"):format(code, new.last_error))
      local reason = ("The daemon stopped (%s). The next action starts another."):format(detail)
      H.fail(new, new.greeted and reason or H.rebuild(("The vibing program did not start (%s)"):format(detail)))
    end,
  })
  if not ok or job <= 0 then
    return H.rebuild("The vibing program cannot be run")
  end
  new.job, process, M.generation = job, new, M.generation + 1
  M.reconfigure()
  vim.defer_fn(function()
    if not new.greeted then
      H.fail(new, H.rebuild("The vibing program does not answer"))
    end
  end, HELLO_TIMEOUT_MS)
  return nil
end

---Gives a running daemon the options, and checks that it is the version that this Lua was written for.
function M.reconfigure()
  local greeting = process
  if not greeting then
    return
  end
  local version = require("vibing.schema").version
  local hello = {
    version = version,
    options = config.given,
    socket = vim.v.servername ~= "" and vim.v.servername or vim.fn.serverstart(),
    root = require("vibing.paths").folder(),
    data = vim.fn.stdpath("data"),
  }
  H.send({ method = "hello", params = hello }, function(err, result)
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

---@param message { id: integer?, method: string, params: table?, chat: table? }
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
---@param message { id: integer?, error: string?, result: any, event: string?, params: any }
function H.dispatch(source, message)
  local callback = source.callbacks[message.id]
  if callback then
    source.callbacks[message.id] = nil
    callback(message.error, message.result)
  elseif source == process then
    H.emit(message.event, message.params)
  end
end

---@param event string
---@param params any
function H.emit(event, params)
  for _, listener in ipairs(listeners[event] or {}) do
    listener(params)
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

return M
