---The preview's floating windows.
local M = {}

---@class vibing.Pane
---@field title string
---@field buf integer
---@field win integer
---@field rows integer How many it has to show.

local SIDE_BY_SIDE_FROM = 120

---@param title string
---@return vibing.Pane
function M.new(title)
  local buf = vim.api.nvim_create_buf(false, true)
  vim.bo[buf].bufhidden, vim.bo[buf].undolevels, vim.bo[buf].modifiable = "wipe", -1, false
  local box = { relative = "editor", row = 0, col = 0, width = 1, height = 1, style = "minimal" }
  local win = vim.api.nvim_open_win(buf, false, box)
  vim.wo[win][0].winfixbuf, vim.wo[win][0].foldenable = true, false
  return { title = title, buf = buf, win = win, rows = 1 }
end

---@param pane vibing.Pane
---@param lines string[]
function M.fill(pane, lines)
  vim.bo[pane.buf].modifiable = true
  vim.api.nvim_buf_clear_namespace(pane.buf, -1, 0, -1)
  vim.api.nvim_buf_set_lines(pane.buf, 0, -1, true, lines)
  vim.bo[pane.buf].modifiable, pane.rows = false, math.max(#lines, 1)
end

---Takes `size` cells off one side of a box, and returns them.
---@param box vibing.Box
---@param side "left"|"top"|"bottom"
---@param size integer
---@return vibing.Box
local function cut(box, side, size)
  local piece = vim.deepcopy(box)
  if side == "left" then
    piece.width, box.col, box.width = size, box.col + size, box.width - size
  elseif side == "top" then
    piece.height, box.row, box.height = size, box.row + size, box.height - size
  else
    piece.height, piece.row, box.height = size, box.row + box.height - size, box.height - size
  end
  return piece
end

---@param pane vibing.Pane
---@param box vibing.Box With its border.
---@param hints? string[] The most needed first. Those that do not fit are left out.
local function place(pane, box, hints)
  local border = require("vibing.layout").border()
  local frame = border == "none" and 0 or 2
  local config = {
    relative = "editor",
    row = box.row,
    col = box.col,
    width = math.max(box.width - frame, 1),
    height = math.max(box.height - frame, 1),
    border = border,
  }
  if frame > 0 then
    local footer = ""
    for _, hint in ipairs(hints or {}) do
      footer = #footer + #hint + 2 <= config.width and ("%s %s "):format(footer, hint) or footer
    end
    config.title, config.footer = (" %s "):format(pane.title), hints and { { footer, "Comment" } }
  end
  vim.api.nvim_win_set_config(pane.win, config)
end

---Fits the panes to the editor.
---@param files vibing.Pane
---@param diff vibing.Pane
---@param response vibing.Pane?
---@param hints string[]
function M.arrange(files, diff, response, hints)
  local wide = vim.o.columns >= SIDE_BY_SIDE_FROM
  local rest = { row = 0, col = 0, width = vim.o.columns, height = vim.o.lines - vim.o.cmdheight - 1 }
  local quarter = math.max(math.floor(rest.height / 4), 1)
  if response then
    place(response, cut(rest, "bottom", math.min(response.rows, quarter) + 2))
  end
  if wide then
    place(files, cut(rest, "left", math.floor(rest.width / 4)))
  else
    place(files, cut(rest, "top", math.min(files.rows, quarter) + 2))
  end
  place(diff, rest, hints)
end

return M
