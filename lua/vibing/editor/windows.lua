---Showing the user something, without taking the window that they are in.
local M = {}
local H = {}

---@param win integer
---@return boolean
function H.holds_code(win)
  local options = vim.bo[vim.api.nvim_win_get_buf(win)]
  return vim.fn.win_gettype(win) == "" and options.buftype == "" and options.filetype ~= "vibing"
end

---@return integer[] wins Of this tab page: the current one, the previous one, and then all.
function H.by_recency()
  local wins =
    vim.list_extend({ vim.fn.win_getid(), vim.fn.win_getid(vim.fn.winnr("#")) }, vim.api.nvim_tabpage_list_wins(0))
  return vim.tbl_filter(function(win)
    return win ~= 0
  end, wins)
end

---The window that the user's code is in: theirs, or the one that they left for a chat.
---@return integer? win
function M.code()
  return vim.iter(H.by_recency()):find(H.holds_code)
end

---@param buf integer
---@param split string?
---@return integer win
function H.window_for(buf, split)
  local shown = vim.fn.bufwinid(buf)
  if not split and shown ~= -1 then
    return shown
  end
  local free = not split
    and vim.iter(H.by_recency()):find(function(win)
      return win ~= vim.fn.win_getid() and H.holds_code(win) and not vim.wo[win].winfixbuf
    end)
  if free then
    vim.fn.win_execute(free, "hide buffer " .. buf)
    return free
  end
  local beside = M.code()
  return vim.api.nvim_open_win(buf, false, { win = beside or -1, split = split or (beside and "right" or "left") })
end

---@param request { buf: integer, line: integer?, split: "right"|"below"? }
---@return string report
function M.show(request)
  local buf = request.buf
  if not vim.api.nvim_buf_is_loaded(buf) then
    error(("Buffer %d is not loaded; give its file_path"):format(buf), 0)
  end
  -- Someone else's swap file is no reason to stop the user with a question.
  local shortmess = vim.o.shortmess
  vim.cmd("noautocmd set shortmess+=A")
  local ok, win = pcall(H.window_for, buf, request.split)
  vim.cmd("noautocmd set shortmess=" .. shortmess)
  if not ok then
    error(win, 0)
  end
  local report = ("Buffer %d is in window %d."):format(buf, win)
  if request.line and win == vim.fn.win_getid() and vim.fn.mode(true) ~= "n" then
    return report .. " The user is at work there, so the cursor has not moved."
  elseif request.line then
    vim.fn.win_execute(win, ("normal! %dGzvzz"):format(math.max(request.line, 1)))
  end
  return report
end

---Shows where the agent is. It does nothing unless the user is in a chat, and so only watching.
---@param request { path: string, line: integer, hold: vibing.Hold }
function M.follow(request)
  if vim.bo.filetype == "vibing" and vim.fn.win_gettype() == "" and M.code() then
    M.show({ buf = require("vibing.editor.hidden").load(request.path, request.hold), line = request.line })
  end
end

---@param request { win: integer, width: integer?, height: integer? }
---@return string report
function M.resize(request)
  local win = request.win
  if not vim.api.nvim_win_is_valid(win) then
    error(("There is no window %d; the operation `windows` lists them"):format(win), 0)
  end
  if request.width then
    vim.api.nvim_win_set_width(win, request.width)
  end
  -- Room that no window takes would go to the command line, by way of 'cmdheight'.
  local stacked = vim.api.nvim_win_call(win, function()
    return vim.fn.winnr("j") ~= vim.fn.winnr("k") or vim.fn.win_gettype() == "popup"
  end)
  if request.height and stacked then
    vim.api.nvim_win_set_height(win, request.height)
  end
  return ("Window %d is %dx%d."):format(win, vim.api.nvim_win_get_width(win), vim.api.nvim_win_get_height(win))
end

return M
