---Where windows go, and how large they are.
local M = {}

---@alias vibing.Box { row: integer, col: integer, width: integer, height: integer }

local SPLITS = { right = "right", left = "left", top = "above", bottom = "below" }

---@param size number A ratio, or cells if above 1.
---@param whole integer
---@return integer
local function cells(size, whole)
  return math.max(1, math.min(math.floor(size > 1 and size or size * whole), whole))
end

---The border of every float.
---@return string|string[]
function M.border()
  return require("vibing.config").get().chat.window.border
end

---Opens a window along one side of the editor. If there is no room for a split, it floats there.
---@param buf integer
---@param side "right"|"left"|"top"|"bottom"
---@param size number A ratio, or cells if above 1.
---@param enter boolean
---@return integer win
function M.split(buf, side, size, enter)
  local vertical = side == "right" or side == "left"
  local width, height = vertical and cells(size, vim.o.columns), not vertical and cells(size, vim.o.lines)
  local ok, win = pcall(
    vim.api.nvim_open_win,
    buf,
    enter,
    { win = -1, split = SPLITS[side], width = width or nil, height = height or nil }
  )
  if ok then
    return win
  elseif not tostring(win):find("E36", 1, true) then
    error(win, 0)
  end
  local box = M.centred(width or vim.o.columns, height or vim.o.lines - 4)
  box.col = side == "left" and 0 or side == "right" and vim.o.columns or box.col
  box.row = side == "top" and 0 or side == "bottom" and vim.o.lines or box.row
  return vim.api.nvim_open_win(buf, enter, vim.tbl_extend("error", box, { relative = "editor", border = M.border() }))
end

---A float in the middle of the editor, with room around it for a border.
---@param width number A ratio, or cells if above 1.
---@param height number The same.
---@return vibing.Box
function M.centred(width, height)
  width, height = cells(width, vim.o.columns - 2), cells(height, vim.o.lines - 2)
  return {
    width = width,
    height = height,
    row = math.floor((vim.o.lines - height) / 2) - 1,
    col = math.floor((vim.o.columns - width) / 2) - 1,
  }
end

return M
