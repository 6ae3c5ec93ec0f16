---The one entry point for the server's calls into the editor.
---
---An operation is named `MODULE.FUNCTION`, after a file beside this one. It returns its answer, or
---raises an error. To answer later it returns a function, which is given `reply(error, value)`.
local state = require("vibing.editor.state")

local M = {}

---Whether an operation is running, so that the events it causes are not the user's doing.
M.is_acting = false

---@class vibing.editor.Call
---@field channel integer
---@field id integer
---@field expires number seconds since the epoch
---@field operation string
---@field arguments any

---@alias vibing.editor.Reply { value: any, error: string?, state: table? }

---@param call vibing.editor.Call
---@param reply vibing.editor.Reply|"again"
local function send(call, reply)
  if type(reply) == "table" then
    reply.state = state.take()
  end
  -- The server may be gone by now.
  pcall(vim.rpcnotify, call.channel, "reply", call.id, reply)
end

---@param call vibing.editor.Call
---@return vibing.editor.Reply|"later"
local function run(call)
  local module, name = call.operation:match("^([%w_]+)%.([%w_]+)$")
  local operation = module and require("vibing.editor." .. module)[name]
  if not operation then
    error("there is no editor operation " .. call.operation, 0)
  end
  local value = operation(call.arguments, call.channel)
  if type(value) ~= "function" then
    return { value = value, state = state.take() }
  end
  value(function(failure, answer)
    send(call, { error = failure, value = answer })
  end)
  return "later"
end

---@param call vibing.editor.Call
---@return vibing.editor.Reply|"later"|"again"
function M.dispatch(call)
  -- It waited behind a prompt, and may have been cancelled since. If not, it is sent again.
  local seconds, microseconds = vim.uv.gettimeofday()
  if seconds + microseconds / 1e6 > call.expires then
    return "again"
  end
  M.is_acting = true
  local ok, reply = pcall(run, call)
  M.is_acting = false
  -- No text may change while an expression mapping waits for a key.
  if not ok and tostring(reply):find("E565", 1, true) then
    vim.defer_fn(function()
      send(call, "again")
    end, 20)
    return "later"
  end
  return ok and reply or { error = tostring(reply) }
end

return M
