---The corner of the editor in which work with no chat asks for approval. It never takes the focus.
local M = {}
local H = {}

---@type { win: integer, approval: vibing.Approval }?
local current

---Whether the user can see `approval` now.
---@param approval vibing.Approval
---@return boolean
function M.shows(approval)
  return current ~= nil
    and current.approval == approval
    and vim.api.nvim_win_is_valid(current.win)
    and vim.api.nvim_win_get_tabpage(current.win) == vim.api.nvim_get_current_tabpage()
end

function M.close()
  if current then
    pcall(vim.api.nvim_win_close, current.win, true)
    current = nil
  end
end

---@param approval vibing.Approval
---@return integer buf
function M.open(approval)
  M.close()
  local buf, lines = vim.api.nvim_create_buf(false, true), vim.split(approval.text, "\n", { plain = true })
  vim.api.nvim_buf_set_lines(buf, 0, -1, true, lines)
  vim.bo[buf].bufhidden, vim.bo[buf].syntax, vim.bo[buf].modifiable = "wipe", "vibing", false
  local win = vim.api.nvim_open_win(buf, false, {
    relative = "editor",
    anchor = "SE",
    row = vim.o.lines - 2,
    col = vim.o.columns,
    width = math.min(80, vim.o.columns - 2),
    height = 1,
    style = "minimal",
    border = require("vibing.layout").border(),
    noautocmd = true,
  })
  current = { win = win, approval = approval }
  local wo = vim.wo[win][0]
  wo.wrap, wo.smoothscroll, wo.foldmethod, wo.foldenable, wo.foldminlines = true, true, "manual", true, 0
  wo.foldtext, wo.fillchars = "v:lua.require'vibing.approval.corner'.fold_text()", "fold: ,eob: "
  H.fold_to_fit(win, lines, math.floor(vim.o.lines / 2))
  vim.api.nvim_win_set_height(win, math.min(vim.api.nvim_win_text_height(win, {}).all, vim.o.lines - 4))
  return buf
end

---@return string
function M.fold_text()
  local count = vim.v.foldend - vim.v.foldstart + 1
  return ("◇ │ … %d more line%s: CTRL-W w comes here, and zo shows them"):format(count, count > 1 and "s" or "")
end

---Folds the end of the command or diff, so that the title, the reason and the keys stay in view.
---@param win integer
---@param lines string[]
---@param height integer
function H.fold_to_fit(win, lines, height)
  local function rows(first, last)
    return vim.api.nvim_win_text_height(win, { start_row = first - 1, end_row = last - 1 }).all
  end
  local last = #lines
  while last > 1 and not vim.startswith(lines[last], "◇ │") do
    last = last - 1
  end
  if last <= 2 or rows(1, #lines) <= height then
    return
  end
  -- The first line of the command is always shown.
  local first, room = 3, height - rows(1, 1) - rows(last + 1, #lines) - 1
  while first < last and rows(2, first) <= room do
    first = first + 1
  end
  vim.api.nvim_win_call(win, function()
    vim.cmd(("%d,%dfold"):format(first, last))
  end)
end

return M
