---Reading and changing the target of an inline action.
local buffers = require("vibing.editor.buffers")
local content = require("vibing.editor.content")
local targets = require("vibing.inline.target")

local M = {}

---@param id integer
---@param exact boolean
---@return vibing.Target
---@return vibing.Extent[]
local function locate(id, exact)
  local target = targets.all[id] or error("Cancelled.", 0)
  local spans, problem = targets.locate(target, exact)
  return target, spans or error(problem, 0)
end

---@param buf integer
---@param first integer
---@param last integer
---@return string[]
local function lines(buf, first, last)
  return vim.api.nvim_buf_get_lines(buf, math.max(first, 0), last, false)
end

---@param buf integer
---@param first integer
---@param last integer
---@return string[]
local function diagnostics(buf, first, last)
  local found = {}
  for _, it in ipairs(package.loaded["vim.diagnostic"] and vim.diagnostic.get(buf) or {}) do
    if it.lnum <= last and (it.end_lnum or it.lnum) >= first then
      local severity = vim.diagnostic.severity[it.severity]:lower()
      table.insert(found, ("line %d: %s: %s"):format(it.lnum + 1, severity, it.message))
    end
  end
  return found
end

---The server applies the read rules. A text over the limit is only measured.
---@param request { id: integer, exact: boolean, limit: integer, nearby: { lines: integer, bytes: integer } }
---@return table
function M.read(request)
  local target, spans = locate(request.id, request.exact)
  local buf, nearby, first, last = target.buf, request.nearby, spans[1], spans[#spans]
  local before = lines(buf, first.row - nearby.lines, first.row)
  local after = lines(buf, last.end_row + 1, last.end_row + 1 + nearby.lines)
  if target.shape == "char" or target.shape == "cursor" then
    table.insert(before, targets.line(buf, first.row):sub(1, first.col))
    table.insert(after, 1, targets.line(buf, last.end_row):sub(last.end_col + 1))
  end
  local text = targets.text(buf, spans)
  local rows = target.shape == "block" and table.concat(lines(buf, first.row, last.row + 1), "\n")
  return {
    name = vim.api.nvim_buf_get_name(buf),
    filetype = vim.bo[buf].filetype,
    shape = target.shape,
    first = first.row + 1,
    last = last.end_row + 1,
    text = #text <= request.limit and text or "",
    bytes = #text,
    before = table.concat(before, "\n"):sub(-nearby.bytes),
    after = table.concat(after, "\n"):sub(1, nearby.bytes),
    rows = rows and rows:sub(1, nearby.bytes) or nil,
    cursor = { target.cursor[1] + first.row, target.cursor[2] },
    diagnostics = diagnostics(buf, first.row, last.end_row),
  }
end

---Answers with the buffer's content before and after, for the ledger.
---@param request { id: integer, replace: boolean, text: string, revises: boolean }
---@return { path: string, before: string, after: string }
function M.put(request)
  local waiting = targets.all[request.id]
  if waiting then
    waiting.unplaced = request.text
    if request.revises and request.replace then
      targets.aim_at_insertion(waiting)
    end
  end
  local target, spans = locate(request.id, true)
  local buf = target.buf
  if not vim.bo[buf].modifiable then
    error("The buffer is not modifiable.", 0)
  end
  -- Reading a long buffer takes longer than all the rest, so it is done once, after the change.
  local first, count = spans[1].row, vim.api.nvim_buf_line_count(buf)
  local old = lines(buf, first, spans[#spans].end_row + 1)
  -- Its lines would not tell afterwards whether it was empty.
  local before = count == 1 and content.get(buf)
  local changed = require("vibing.inline.edit").put(target, spans, request.replace, request.text)
  target.unplaced = nil
  require("vibing.inline.marks").add(target.id, buf, changed)
  local findings = package.loaded["vibing.query.proposals"]
  if findings then
    findings.settle(buf, first, spans[#spans].end_row)
  end
  local now = lines(buf, 0, -1)
  local earlier = vim.list_extend(vim.list_slice(now, 1, first), old)
  vim.list_extend(earlier, now, #now - (count - #earlier) + 1)
  return {
    path = buffers.path(buf),
    before = vim.base64.encode(before or (content.get(buf, earlier))),
    after = vim.base64.encode((content.get(buf, now))),
  }
end

return M
