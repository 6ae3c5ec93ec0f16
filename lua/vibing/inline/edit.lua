---Putting the model's text at a target, and touching no more than differs.
local content = require("vibing.editor.content")
local targets = require("vibing.inline.target")

local M = {}
local H = {}

---@class vibing.InlineEdit
---@field row integer The first of the lines that it changes.
---@field old string[]
---@field new string[]
---@field replaced? vibing.Extent The text that goes, if that is in one piece.
---@field spans? vibing.Extent[] Where the text that takes its place will be.

---@param text string
---@return string[]
function H.split(text)
  return vim.split(text, "\n", { plain = true })
end

---@param buf integer
---@param span vibing.Extent
---@param text string
---@return vibing.InlineEdit
function H.splice(buf, span, text)
  local old, new = vim.api.nvim_buf_get_lines(buf, span.row, span.end_row + 1, true), H.split(text)
  new[1] = old[1]:sub(1, span.col) .. new[1]
  local taken = { row = span.row, col = span.col, end_row = span.row + #new - 1, end_col = #new[#new] }
  new[#new] = new[#new] .. old[#old]:sub(span.end_col + 1)
  return { row = span.row, old = old, new = new, replaced = span, spans = { taken } }
end

---@param target vibing.Target
---@param spans vibing.Extent[]
---@param text string A line for each row, or one for all.
---@return vibing.InlineEdit
function H.block(target, spans, text)
  local pieces = H.split(text)
  pieces = #pieces == #spans and pieces or H.split((text:gsub("\n$", "")))
  local edit = { row = spans[1].row, old = {}, new = {}, spans = {} }
  for index, span in ipairs(spans) do
    local line, piece = targets.line(target.buf, span.row), pieces[index] or pieces[1]
    local start = line:sub(1, span.col)
    if span.col == #line and piece ~= "" then
      start = start .. (" "):rep(target.left - 1 - vim.api.nvim_strwidth((start:gsub("%z", "^@"))))
    end
    edit.old[index], edit.new[index] = line, start .. piece .. line:sub(span.end_col + 1)
    edit.spans[index] = { row = span.row, col = #start, end_row = span.row, end_col = #start + #piece }
  end
  return edit
end

---@param target vibing.Target
---@param span vibing.Extent Its last.
---@param text string
---@return vibing.InlineEdit
function H.insert(target, span, text)
  local row, line = span.end_row, targets.line(target.buf, span.end_row)
  local at_cursor, bare = target.shape == "cursor", text:gsub("\n$", "")
  -- A cursor on the first character of a line, where most motions leave it, means the line.
  local past_first = vim.fn.strchars(line:sub(1, span.end_col):match("%S%Z*") or "", true) > 1
  local inside = target.shape == "char" or (at_cursor and past_first)
  if at_cursor and not line:find("%S") then
    return H.splice(target.buf, { row = row, col = 0, end_row = row, end_col = #line }, bare)
  elseif inside and not text:find("\n") then
    return H.splice(target.buf, { row = row, col = span.end_col, end_row = row, end_col = span.end_col }, text)
  end
  return H.splice(target.buf, { row = row, col = #line, end_row = row, end_col = #line }, "\n" .. bare)
end

---@param target vibing.Target
---@param spans vibing.Extent[]
---@param text string
---@return vibing.InlineEdit
function H.replace(target, spans, text)
  if target.shape == "block" then
    return H.block(target, spans, text)
  end
  -- Models end their text with a newline whether or not the selection had one.
  local keep = target.shape == "char" and vim.endswith(target.text, "\n")
  local edit = H.splice(target.buf, spans[1], keep and text or (text:gsub("\n$", "")))
  if target.shape == "line" and text == "" then
    return { row = edit.row, old = edit.old, new = {} }
  end
  return edit
end

---Leaves the start and the end that the two have in common, so that cursors and extmarks there stay.
---@param buf integer
---@param row integer
---@param old string
---@param new string
function H.set_line(buf, row, old, new)
  local same, tail, most = 0, 0, math.min(#old, #new)
  while same < most and old:byte(same + 1) == new:byte(same + 1) do
    same = same + 1
  end
  while same > 0 and old:find("^[\128-\191]", same + 1) do
    same = same - 1
  end
  while tail < most - same and old:byte(-tail - 1) == new:byte(-tail - 1) do
    tail = tail + 1
  end
  while tail > 0 and old:find("^[\128-\191]", #old - tail + 1) do
    tail = tail - 1
  end
  vim.api.nvim_buf_set_text(buf, row, same, row, #old - tail, { new:sub(same + 1, #new - tail) })
end

---Runs `change`, which moves no line, and puts back the marks that the API drops from the lines it touches.
---@param buf integer
---@param change fun()
function H.keeping_marks(buf, change)
  local marks = vim.list_extend(vim.fn.getmarklist(buf), vim.fn.getmarklist())
  change()
  for _, mark in ipairs(marks) do
    if mark.pos[1] == buf and mark.mark:find("^'[%a<>]") and vim.fn.line(mark.mark) ~= mark.pos[2] then
      vim.fn.setpos(mark.mark, mark.pos)
    end
  end
end

---@param buf integer
---@param edit vibing.InlineEdit
---@return [integer, integer][] changed The first row and the number of rows of each change, as they are now.
function H.rewrite(buf, edit)
  local old, new, changed = edit.old, edit.new, {}
  local hunks = content.hunks(old, new)
  H.keeping_marks(buf, function()
    for _, hunk in ipairs(hunks) do
      for offset = 0, math.min(hunk[2], hunk[4]) - 1 do
        H.set_line(buf, edit.row + hunk[1] + offset - 1, old[hunk[1] + offset], new[hunk[3] + offset])
      end
    end
  end)
  for index = #hunks, 1, -1 do
    local old_start, old_count, new_start, new_count = unpack(hunks[index])
    local row, paired = edit.row + old_start - math.min(old_count, 1), math.min(old_count, new_count)
    if old_count ~= new_count then
      local rest = vim.list_slice(new, new_start + paired, new_start + new_count - 1)
      vim.api.nvim_buf_set_lines(buf, row + paired, row + old_count, true, rest)
    end
    changed[index] = { edit.row + new_start - math.min(new_count, 1), new_count }
  end
  return changed
end

---@return boolean Whether the one place is not after the other.
function H.not_after(row, col, other_row, other_col)
  return row < other_row or (row == other_row and col <= other_col)
end

---The targets that hold all of what `edit` replaces, each with the span that it will have. So a second
---action on the same text works on the result of the first.
---@param buf integer
---@param edit vibing.InlineEdit
---@return table<vibing.Target, vibing.Extent[]>
function H.holders(buf, edit)
  local gone, holders = edit.replaced, {}
  for _, target in pairs(gone and targets.all or {}) do
    local candidate = target.buf == buf and (target.shape == "char" or target.shape == "line")
    local span, taken = candidate and (targets.locate(target, true) or {})[1], edit.spans[1]
    ---@cast gone -nil
    if
      span
      and H.not_after(span.row, span.col, gone.row, gone.col)
      and H.not_after(gone.end_row, gone.end_col, span.end_row, span.end_col)
    then
      if not H.not_after(span.end_row, span.end_col, gone.row, gone.col) then
        span.end_col = span.end_col + (span.end_row == gone.end_row and taken.end_col - gone.end_col or 0)
        span.end_row = span.end_row + taken.end_row - gone.end_row
      end
      holders[target] = { span }
    end
  end
  return holders
end

---@param target vibing.Target
---@param span vibing.Extent
function H.note_insertion(target, span)
  local has_own_lines = span.end_row > span.row and span.col == #targets.line(target.buf, span.row)
  span = has_own_lines and vim.tbl_extend("force", span, { row = span.row + 1, col = 0 }) or span
  if target.insertion then
    targets.release(target.insertion)
  end
  target.insertion = targets.new({ buf = target.buf, shape = has_own_lines and "line" or "char", spans = { span } })
end

---Changes the buffer as one undo step, which it shares with the same action's change just before it.
---@param target vibing.Target
---@param spans vibing.Extent[]
---@param replace boolean
---@param text string
---@return [integer, integer][] changed
function M.put(target, spans, replace, text)
  local buf, options = target.buf, vim.bo[target.buf]
  replace = replace and target.shape ~= "cursor"
  local edit = replace and H.replace(target, spans, text) or H.insert(target, spans[#spans], text)
  local holders, readonly, ok, changed = H.holders(buf, edit), options.readonly, false, {}
  holders[target] = replace and edit.spans or holders[target]
  content.break_undo(buf)
  vim.api.nvim_buf_call(buf, function()
    if target.tick == vim.api.nvim_buf_get_changedtick(buf) then
      vim.cmd.undojoin()
    end
    -- Changing a 'readonly' buffer would pause the editor on a warning.
    vim.cmd("noautocmd setlocal noreadonly")
    ok, changed = pcall(H.rewrite, buf, edit)
    vim.cmd("noautocmd setlocal " .. (readonly and "readonly" or "noreadonly"))
  end)
  content.break_undo(buf)
  if not ok then
    error(changed, 0)
  end
  target.tick = changed[1] and vim.api.nvim_buf_get_changedtick(buf) or target.tick
  for holder, moved in pairs(holders) do
    targets.mark(holder, moved)
  end
  if not replace then
    H.note_insertion(target, edit.spans[1])
  end
  return changed
end

return M
