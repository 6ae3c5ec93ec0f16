---What is running, what waits for the user, and what it has cost.
local M = {}

---@class vibing.Status
---@field state "idle"|"running"|"waiting"
---@field tokens integer
---@field cost number Dollars.
---@field unpriced? boolean Whether some of the cost is unknown.

---@type table<integer|string, vibing.Status> Chats by buffer; all else by a name.
local statuses = {}

---@param key integer|string
---@param status vibing.Status?
function M.set(key, status)
  if not vim.deep_equal(statuses[key], status) then
    statuses[key] = status
    vim.cmd("redrawstatus!")
  end
end

---@param buf? integer
---@return vibing.Status
function M.get(buf)
  local sum = { state = "idle", tokens = 0, cost = 0 }
  local chosen = buf and { statuses[buf == 0 and vim.api.nvim_get_current_buf() or buf] } or statuses
  for _, status in pairs(chosen) do
    sum.tokens, sum.cost = sum.tokens + status.tokens, sum.cost + status.cost
    sum.unpriced = sum.unpriced or status.unpriced or nil
    if status.state ~= "idle" and sum.state ~= "waiting" then
      sum.state = status.state
    end
  end
  return sum
end

---@param status vibing.Status
---@return string
function M.cost(status)
  if status.unpriced and status.cost == 0 then
    return "cost unknown"
  elseif status.cost > 0 and status.cost < 0.005 and not status.unpriced then
    return "<$0.01"
  end
  return ("$%.2f%s"):format(status.cost, status.unpriced and "+" or "")
end

---@return string
function M.line()
  local parts = {}
  for _, state in ipairs({ "running", "waiting" }) do
    local count = #vim.tbl_filter(function(status)
      return status.state == state
    end, vim.tbl_values(statuses))
    parts[#parts + 1] = count > 0 and ("%d %s"):format(count, state) or nil
  end
  local sum = M.get()
  parts[#parts + 1] = sum.tokens > 0 and M.cost(sum) or nil
  return table.concat(parts, " · ")
end

---Fires a `User` event.
---@param pattern string
---@param data table
function M.announce(pattern, data)
  vim.api.nvim_exec_autocmds("User", { pattern = pattern, data = data, modeline = false })
end

return M
