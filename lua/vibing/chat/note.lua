---Where the note above a chat's draft is. It belongs to this buffer alone, and is never saved or sent.
local M = {}

local namespace = vim.api.nvim_create_namespace("vibing.note")

---@param chat vibing.Chat
---@param first integer
---@param last integer
function M.mark(chat, first, last)
  vim.api.nvim_buf_clear_namespace(chat.buf, namespace, 0, -1)
  chat.note_mark =
    vim.api.nvim_buf_set_extmark(chat.buf, namespace, first, 0, { end_row = last, end_col = 0, invalidate = true })
end

---Returns nothing if there is no note, or if the user has typed into it and so made it their text.
---@param chat vibing.Chat
---@return integer? first
---@return integer? last
function M.rows(chat)
  local mark = chat.note_mark
    and vim.api.nvim_buf_get_extmark_by_id(chat.buf, namespace, chat.note_mark, { details = true })
  local first, details = mark and mark[1], mark and mark[3]
  if not (first and details) or details.invalid then
    return
  end
  local lines = vim.api.nvim_buf_get_lines(chat.buf, first, details.end_row, false)
  local is_untouched = vim.iter(lines):all(function(line)
    return line == "" or vim.startswith(line, "◇") or vim.startswith(line, "**Error:**")
  end)
  if is_untouched then
    return first, first + #lines
  end
end

---The buffer's lines `first..last`, without the note.
---@param chat vibing.Chat
---@param first integer
---@param last integer
---@return string[]
function M.lines_without(chat, first, last)
  local from, to = M.rows(chat)
  if not (from and to) or from < first or to > last then
    return vim.api.nvim_buf_get_lines(chat.buf, first, last, true)
  end
  local above = vim.api.nvim_buf_get_lines(chat.buf, first, from, true)
  return vim.list_extend(above, vim.api.nvim_buf_get_lines(chat.buf, to, last, true))
end

return M
