---Showing and hiding chats.
local config = require("vibing.config")
local layout = require("vibing.layout")

local M = {}
local H = {}

M.POSITIONS = { "current", "right", "left", "top", "bottom", "float" }

---@param buf integer
---@return integer? win A window of this tab page that shows `buf`.
function M.find(buf)
  local win = vim.fn.bufwinid(buf)
  return win ~= -1 and win or nil
end

---Shows `buf` and enters it. Without a position, it goes where it was last, or where the options say. With "instead",
---it takes over the window of the current chat.
---@param buf integer
---@param position? string
function M.show(buf, position)
  local shown, options = M.find(buf), config.get().chat.window
  if shown then
    return vim.api.nvim_set_current_win(shown)
  elseif position == "instead" and not vim.wo.winfixbuf then
    vim.b[buf].vibing_position = vim.b.vibing_position
    return vim.cmd("silent keepalt hide buffer " .. buf)
  elseif position == "instead" then
    position = nil
  end
  position = position or vim.b[buf].vibing_position or options.position
  vim.b[buf].vibing_position = position
  local other = position ~= "current" and H.chat_window_at(position)
  if other then
    vim.api.nvim_set_current_win(other)
    vim.cmd("silent keepalt hide buffer " .. buf)
  elseif position == "float" then
    local box = layout.centred(options.width, 0.8)
    vim.api.nvim_open_win(buf, true, vim.tbl_extend("error", box, { relative = "editor", border = layout.border() }))
  elseif position ~= "current" then
    layout.split(buf, position, (position == "top" or position == "bottom") and 0.4 or options.width, true)
  elseif vim.wo.winfixbuf then
    layout.split(buf, "right", options.width, true)
  else
    vim.cmd("silent hide buffer " .. buf)
  end
end

---@param position string
---@return integer? win The window of this tab page that another chat has there.
function H.chat_window_at(position)
  return vim.iter(vim.api.nvim_tabpage_list_wins(0)):find(function(win)
    local buf = vim.api.nvim_win_get_buf(win)
    return require("vibing.chat").get(buf) and vim.b[buf].vibing_position == position and not vim.wo[win].winfixbuf
  end)
end

---Closes the chat's window, or gives it back to the buffer that it showed before.
---@param buf integer
function M.hide(buf)
  local win = M.find(buf)
  if not win then
    return
  end
  local own_window = (vim.b[buf].vibing_position or "current") ~= "current"
  if own_window and pcall(vim.api.nvim_win_hide, win) then
    return
  end
  vim.api.nvim_win_call(win, function()
    local previous = vim.fn.bufnr("#")
    local usable = previous ~= buf and vim.fn.buflisted(previous) == 1
    vim.cmd(usable and ("hide buffer " .. previous) or "hide enew")
  end)
end

return M
