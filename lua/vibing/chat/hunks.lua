---Where a buffer differs from the server's copy of it. A list of hunks is sorted, and no two of them overlap.
local M = {}

---@class vibing.ChangedRows The buffer's rows `first..last` are not in the copy.
---@field first integer
---@field last integer
---@field grown integer How many more rows they are than those that they replaced.

---@param hunks vibing.ChangedRows[]
---@param from integer The index of the first hunk to move.
---@param rows integer
local function shift(hunks, from, rows)
  for index = from, rows == 0 and 0 or #hunks do
    hunks[index].first, hunks[index].last = hunks[index].first + rows, hunks[index].last + rows
  end
end

---Notes that the buffer's rows `first..last` have become `first..new_last`.
---@param hunks vibing.ChangedRows[]
---@param first integer
---@param last integer
---@param new_last integer
function M.record(hunks, first, last, new_last)
  local index, added = #hunks + 1, new_last - last
  while index > 1 and hunks[index - 1].last >= first do
    index = index - 1
  end
  local merged = { first = first, last = last, grown = added }
  while hunks[index] and hunks[index].first <= last do
    local hunk = table.remove(hunks, index)
    merged.first, merged.last = math.min(merged.first, hunk.first), math.max(merged.last, hunk.last)
    merged.grown = merged.grown + hunk.grown
  end
  merged.last = merged.last + added
  shift(hunks, index, added)
  table.insert(hunks, index, merged)
end

---Returns the buffer's rows that an edit of the copy must replace, and updates the hunks as if it had. If the user has
---changed the same rows, theirs are kept, unless `place` picks some among them.
---@param hunks vibing.ChangedRows[]
---@param edit vibing.protocol.LineEdit
---@param place? fun(first: integer, last: integer): integer?, integer?
---@return integer first
---@return integer last
function M.rebase(hunks, edit, place)
  local index, offset = 1, 0
  while
    hunks[index]
    and hunks[index].first - offset < edit.last
    and hunks[index].last - offset - hunks[index].grown <= edit.first
  do
    index, offset = index + 1, offset + hunks[index].grown
  end
  local first, last = edit.first + offset, edit.last + offset
  if not hunks[index] or hunks[index].first >= last then
    shift(hunks, index, #edit.lines - (last - first))
    return first, last
  end
  -- The conflict covers the buffer's rows `top..bottom`, and `above` and `below` rows of the copy around the edit.
  local top, bottom, below = math.min(first, hunks[index].first), last, 0
  local above = first - top
  while hunks[index] and hunks[index].first < bottom do
    local hunk = table.remove(hunks, index)
    below = math.max(hunk.last - hunk.grown - bottom, 0)
    bottom = bottom + below + hunk.grown
  end
  local from, to = (place or function() end)(top, bottom)
  from = from or above > 0 and bottom or top
  to = to or from
  local added = #edit.lines - (to - from)
  shift(hunks, index, added)
  if bottom > to or below > 0 then
    table.insert(hunks, index, { first = to + added, last = bottom + added, grown = bottom - to - below })
  end
  if from > top or above > 0 then
    table.insert(hunks, index, { first = top, last = from, grown = from - top - above })
  end
  return from, to
end

return M
