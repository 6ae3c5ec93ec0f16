---The actions and questions that the server has been given, and that have not ended.
local daemon = require("vibing.daemon")
local targets = require("vibing.inline.target")

-- It must be listening before a turn can ask for anything.
require("vibing.approval")

local M = {}
local H = {}

---@class vibing.Ending
---@field error? string
---@field cancelled? boolean
---@field reply? string Unless it has been streamed.
---@field spoke? boolean Whether the model said anything.
---@field files? string[] Those that it leaves changed.
---@field proposals? vibing.Proposal[]
---@field session? string Names its ledger.

---@class vibing.Task
---@field target vibing.Target
---@field params { action: string, root: string, instruction: string?, replacement: string? }
---@field may_change? boolean Whether it may change its target.
---@field on_end fun(ending: vibing.Ending)
---@field on_progress? fun(text: string)
---@field on_text? fun(redraw: { drop: string, text: string })

---@type table<integer, vibing.Task> By the id of their target.
local running = {}

local spent = { tokens = 0, cost = 0 }

function H.report()
  require("vibing.status").set(
    "inline",
    vim.tbl_extend("error", spent, { state = next(running) and "running" or "idle" })
  )
end

---@param id integer
---@param ending vibing.Ending
function H.finish(id, ending)
  local task = running[id]
  if task then
    running[id] = nil
    H.report()
    task.on_end(ending)
  end
end

---@param task vibing.Task
function M.start(task)
  local id = task.target.id
  running[id] = task
  daemon.request("inline.start", vim.tbl_extend("error", task.params, { id = id }), function(err)
    if err then
      H.finish(id, { error = err })
    end
  end)
  H.report()
end

---@param ids? integer[] All, if none are given.
---@return boolean Whether there was anything to stop.
function M.cancel(ids)
  ids = vim.tbl_filter(M.is_running, ids or vim.tbl_keys(running))
  for _, id in ipairs(ids) do
    if running[id].may_change then
      -- From this moment it cannot, whatever is already on its way.
      targets.release(running[id].target)
    end
  end
  if ids[1] then
    daemon.request("inline.cancel", { ids = ids })
  end
  return ids[1] ~= nil
end

---@param id integer
---@return boolean
function M.is_running(id)
  return running[id] ~= nil
end

---@return boolean
function M.is_idle()
  return next(running) == nil
end

---Lets the server drop a conversation.
---@param id integer
function M.forget(id)
  if daemon.running() then
    daemon.request("inline.forget", { id = id })
  end
end

daemon.on("inline.progress", function(params)
  local task = running[params.id]
  if task and task.on_progress then
    task.on_progress(params.text)
  end
end)

daemon.on("inline.text", function(params)
  local task = running[params.id]
  if task and task.on_text then
    task.on_text(params)
  end
end)

daemon.on("inline.usage", function(usage)
  spent.tokens, spent.cost = spent.tokens + usage.tokens, spent.cost + usage.cost
  spent.unpriced = spent.unpriced or usage.unpriced
  H.report()
end)

daemon.on("inline.ended", function(ending)
  H.finish(ending.id, ending)
end)

daemon.on("exit", function(reason)
  for id in vim.spairs(running) do
    H.finish(id, { error = reason })
  end
end)

return M
