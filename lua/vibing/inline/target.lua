---Targets: selections that follow their text while the user goes on typing.
local M = {}

---@class vibing.Target
---@field id integer
---@field buf integer
---@field shape "char"|"line"|"block"|"cursor"|"buffer"
---@field left? integer
---@field cursor integer[] Where it was at the start: its line within the target, and its character, from 1.
---@field marks integer[] An extmark for each span.
---@field text string What the spans held when they were marked.
---@field label? integer The extmark that shows progress.
---@field tick? integer The changedtick after our last change to it.
---@field insertion? vibing.Target The text that the model has inserted for it.
---@field unplaced? string What the model wrote for it, if that met a conflict.

local namespace = vim.api.nvim_create_namespace("vibing.inline.target")

---@type table<integer, vibing.Target>
M.all = {}

local last_id = 0

---@param buf integer
---@param spans vibing.Extent[]
---@return string
function M.text(buf, spans)
  local pieces = {}
  for index, span in ipairs(spans) do
    pieces[index] =
      table.concat(vim.api.nvim_buf_get_text(buf, span.row, span.col, span.end_row, span.end_col, {}), "\n")
  end
  return table.concat(pieces, "\n")
end

---@param buf integer
---@param row integer
---@return string
function M.line(buf, row)
  return vim.api.nvim_buf_get_lines(buf, row, row + 1, false)[1] or ""
end

---Makes `spans`, with the text that they now hold, the target.
---@param target vibing.Target
---@param spans vibing.Extent[]
function M.mark(target, spans)
  for index, span in ipairs(spans) do
    -- Text that is typed at either edge stays outside.
    local options = { id = target.marks[index], invalidate = true }
    if span.row ~= span.end_row or span.col ~= span.end_col then
      options.end_row, options.end_col = span.end_row, span.end_col
      options.hl_group, options.priority = target.label and "VibingInlinePending" or nil, 90
    end
    target.marks[index] = vim.api.nvim_buf_set_extmark(target.buf, namespace, span.row, span.col, options)
  end
  target.text = M.text(target.buf, spans)
end

---@param selection vibing.Selection
---@return vibing.Target
function M.new(selection)
  last_id = last_id + 1
  ---@type vibing.Target
  local target = {
    id = last_id,
    buf = selection.buf,
    shape = selection.shape,
    left = selection.left,
    cursor = { vim.fn.line(".") - (selection.spans[1] or { row = 0 }).row, vim.fn.charcol(".") },
    marks = {},
    text = "",
  }
  M.mark(target, selection.spans)
  M.all[target.id] = target
  return target
end

---Makes the text that was inserted for a target the target, so that the model can correct it.
---@param target vibing.Target
function M.aim_at_insertion(target)
  local insertion = target.insertion
  if insertion then
    target.marks, insertion.marks = insertion.marks, target.marks
    target.shape, target.text, target.insertion = insertion.shape, insertion.text, nil
    M.release(insertion)
  end
end

---Where the target is now, or why it is nowhere.
---@param target vibing.Target
---@param exact boolean Whether it must still hold the same text.
---@return vibing.Extent[]? spans
---@return string? problem
function M.locate(target, exact)
  local buf, spans = target.buf, {}
  if not vim.api.nvim_buf_is_loaded(buf) then
    return nil, "Stopped: the buffer was closed."
  elseif target.shape == "buffer" then
    local last = vim.api.nvim_buf_line_count(buf) - 1
    return { { row = 0, col = 0, end_row = last, end_col = #M.line(buf, last) } }
  end
  local in_line = true
  for index, id in ipairs(target.marks) do
    local row, col, details = unpack(vim.api.nvim_buf_get_extmark_by_id(buf, namespace, id, { details = true }))
    local end_row, end_col = details and details.end_row or row, details and details.end_col or col
    if not details or details.invalid or end_row < row or end_row >= vim.api.nvim_buf_line_count(buf) then
      return nil, "Conflict: the selected text was deleted or replaced."
    end
    local length = #M.line(buf, end_row)
    if target.shape == "line" then
      col, end_col = 0, length
    end
    end_col = math.min(end_col, length)
    col = math.min(col, row == end_row and end_col or #M.line(buf, row))
    spans[index] = { row = row, col = col, end_row = end_row, end_col = end_col }
    in_line = in_line and (target.shape ~= "block" or end_row == spans[1].row + index - 1)
  end
  if exact and (not in_line or M.text(buf, spans) ~= target.text) then
    return nil, ("Conflict: the text at line %d has changed, so it stays."):format(spans[1].row + 1)
  end
  return spans
end

---Shows `text` beside the target, and tints it.
---@param target vibing.Target
---@param text string
function M.label(target, text)
  local spans, first = M.locate(target, false), not target.label
  if not spans then
    return
  end
  local options = { id = target.label, virt_text = { { text, "VibingInlineProgress" } }, hl_mode = "combine" }
  target.label = vim.api.nvim_buf_set_extmark(target.buf, namespace, spans[1].row, spans[1].col, options)
  if first then
    vim.api.nvim_set_hl(0, "VibingInlinePending", { link = "CursorLine", default = true })
    vim.api.nvim_set_hl(0, "VibingInlineProgress", { link = "DiagnosticInfo", default = true })
    local selected = target.text
    M.mark(target, spans)
    target.text = selected
  end
end

---@param target vibing.Target
function M.release(target)
  M.all[target.id] = nil
  if target.insertion then
    M.release(target.insertion)
  end
  if vim.api.nvim_buf_is_valid(target.buf) then
    for _, id in ipairs(vim.list_extend({ target.label }, target.marks)) do
      vim.api.nvim_buf_del_extmark(target.buf, namespace, id)
    end
  end
end

return M
