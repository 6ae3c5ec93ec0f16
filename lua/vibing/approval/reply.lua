---An approval at the end of a chat's reply: whether it is in view, and the text that only the screen may have.
local output = require("vibing.chat.output")

local M = {}

local namespace = vim.api.nvim_create_namespace("vibing.approval")

local DETAIL = "◇ │"
local HIGHLIGHTS = { ["+"] = "Added", ["-"] = "Removed" }

---@param chat vibing.Chat
---@param approval vibing.Approval
---@return integer first
---@return integer last
local function lines_of(chat, approval)
  local last = math.min((output.pen_row(chat) or 0) + 1, vim.api.nvim_buf_line_count(chat.buf))
  return math.max(last - select(2, approval.text:gsub("\n", "")), 1), last
end

---Whether another floating window lies over the screen row of `line`.
---@param win integer
---@param line integer
---@return boolean
local function is_covered(win, line)
  local at, level = vim.fn.screenpos(win, line, 1), vim.api.nvim_win_get_config(win).zindex or 0
  return vim.iter(vim.api.nvim_tabpage_list_wins(0)):any(function(other)
    local config, info = vim.api.nvim_win_get_config(other), vim.fn.getwininfo(other)[1]
    return other ~= win
      and not config.hide
      and (config.zindex or -1) >= level
      and info.winrow <= at.row
      and at.row <= info.winrow + info.height
      and info.wincol <= at.col + 10
      and at.col < info.wincol + info.width
  end)
end

---@param win integer
---@param first integer
---@param last integer
---@return boolean
local function shows_whole(win, first, last)
  local info = vim.fn.getwininfo(win)[1]
  local lines = vim.api.nvim_buf_get_lines(info.bufnr, first - 1, last, false)
  local is_cut = not vim.wo[win].wrap
    and vim.iter(lines):any(function(line)
      return vim.startswith(line, DETAIL) and vim.fn.strdisplaywidth(line) > info.width - info.textoff
    end)
  return vim.fn.line("w0", win) <= first
    and last <= vim.fn.line("w$", win)
    and not (is_cut or is_covered(win, first) or is_covered(win, math.min(first + 1, last)))
end

---Whether the user can read the approval now. One that does not fit, or stays under another window, counts once it
---has been brought into view.
---@param chat vibing.Chat
---@param approval vibing.Approval
---@return boolean
function M.is_in_view(chat, approval)
  local first, last = lines_of(chat, approval)
  return vim.iter(vim.api.nvim_tabpage_list_wins(0)):any(function(win)
    if vim.api.nvim_win_get_buf(win) ~= chat.buf then
      return false
    end
    local shows_part = vim.fn.line("w0", win) <= last and first <= vim.fn.line("w$", win)
    return approval.was_shown and shows_part or shows_whole(win, first, last)
  end)
end

---Opens the chat if it is hidden, and scrolls to the approval: to its start, if it does not fit.
---@param chat vibing.Chat
---@param approval vibing.Approval
function M.bring_into_view(chat, approval)
  local window = require("vibing.chat.window")
  window.show(chat.buf)
  local win, first = assert(window.find(chat.buf), "the chat is in a window"), lines_of(chat, approval)
  vim.wo[win][0].wrap, approval.was_shown = true, true
  output.scroll_to_reply(chat, win)
  if vim.fn.line("w0", win) > first then
    vim.api.nvim_win_set_cursor(win, { first, 0 })
    vim.cmd("normal! zt")
  end
end

---A secret's lines are empty in the buffer, so that no save or yank has them. This draws them as virtual text.
---@param chat vibing.Chat
---@param approval vibing.Approval?
function M.draw_secret(chat, approval)
  vim.api.nvim_buf_clear_namespace(chat.buf, namespace, 0, -1)
  local last = output.pen_row(chat)
  if not (approval and approval.secret and last) then
    return
  end
  local lines = vim.split(approval.text, "\n", { plain = true })
  for index, line in ipairs(lines) do
    local row = last - #lines + index
    if row >= 0 and vim.api.nvim_buf_get_lines(chat.buf, row, row + 1, false)[1] == DETAIL then
      local text = line:sub(#DETAIL + 1):gsub("\t", "  ")
      local chunk = { text, HIGHLIGHTS[text:sub(2, 2)] or "Normal" }
      vim.api.nvim_buf_set_extmark(
        chat.buf,
        namespace,
        row,
        #DETAIL,
        { virt_text = { chunk }, virt_text_pos = "inline" }
      )
    end
  end
end

return M
