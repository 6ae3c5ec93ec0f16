---Completing the arguments of Ex commands.
local M = {}

---@param lead string
---@param words string[]
---@return string[] Those that start with `lead`.
function M.starting(lead, words)
  return vim.tbl_filter(function(word)
    return vim.startswith(word, lead)
  end, words)
end

return M
