---The window options under which a model's text reads well.
local M = {}

local MARKERS = [[^\s*\%(\d\+[.)]\|[-*+>┊⎿]\|◇ │\|◇\)\s\+]]

---A wrapped line goes on under its text, and not under its bullet or marker.
---@param win integer
function M.wrap(win)
  local wo = vim.wo[win][0]
  vim.bo[vim.api.nvim_win_get_buf(win)].formatlistpat = MARKERS
  wo.wrap, wo.linebreak, wo.breakindent, wo.breakindentopt = true, true, true, "list:-1"
end

---Makes the window of a scratch buffer look like a chat's.
---@param win integer
function M.dress(win)
  local wo = vim.wo[win][0]
  vim.bo[vim.api.nvim_win_get_buf(win)].syntax, wo.conceallevel, wo.concealcursor = "vibing", 2, "n"
  M.wrap(win)
end

return M
