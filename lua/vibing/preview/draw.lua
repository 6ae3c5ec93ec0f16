---What the Files and Diff panes show.
local highlight = require("vibing.preview.highlight")
local panes = require("vibing.preview.panes")

local M = {}
local H = {}

---@class vibing.PendingFile
---@field path string
---@field name string
---@field kind "added"|"modified"|"deleted"
---@field added integer
---@field removed integer
---@field binary? boolean
---@field conflict? boolean
---@field committed? boolean Whether the agent has committed its changes.
---@field problem? string

---@class vibing.Hunk
---@field parts integer[]
---@field line integer
---@field conflict boolean
---@field rows vibing.Row[]

---@class vibing.Row
---@field sign " "|"+"|"-"
---@field number integer
---@field text string
---@field words? [integer, integer][]

---A line of the Diff pane. A hunk's heading has no row.
---@alias vibing.DiffLine { hunk: vibing.Hunk, row: vibing.Row? }

local namespace = vim.api.nvim_create_namespace("vibing.preview")
local comments = vim.api.nvim_create_namespace("vibing.preview.comments")

local KINDS = { added = { "A", "Added" }, modified = { "M", "Changed" }, deleted = { "D", "Removed" } }
local SIGNS = { ["+"] = { "VibingDiffAdd", "Added" }, ["-"] = { "VibingDiffDelete", "Removed" } }

---@type vibing.DiffLine[] What the Diff pane holds.
M.lines = {}

local number_width = 1

---@param file vibing.PendingFile
---@return [string, string][]
function H.counts(file)
  if file.problem or file.binary then
    return { { file.problem and " not restorable" or " binary", file.problem and "VibingDiffConflict" or "Comment" } }
  end
  return {
    { file.conflict and " conflict" or "", "VibingDiffConflict" },
    { file.committed and " committed" or "", "Comment" },
    { " +" .. file.added, "Added" },
    { " -" .. file.removed, "Removed" },
  }
end

---Drops as much of the start of a name as it must, since the end says the most.
---@param name string
---@param width integer
---@return string
function H.fit(name, width)
  name = name:gsub("%c", "?")
  if not name:find("[\128-\255]") then
    return #name <= width and name or "…" .. name:sub(#name - width + 2)
  elseif vim.api.nvim_strwidth(name) <= width then
    return name
  end
  name = vim.fn.strcharpart(name, math.max(vim.fn.strchars(name) - width, 0))
  while name ~= "" and vim.api.nvim_strwidth(name) >= width do
    name = vim.fn.strcharpart(name, 1)
  end
  return "…" .. name
end

---@param pane vibing.Pane
---@param files vibing.PendingFile[]
function M.files(pane, files)
  local lines, width = {}, vim.api.nvim_win_get_width(pane.win)
  for index, file in ipairs(files) do
    local room = width - 2
    for _, chunk in ipairs(H.counts(file)) do
      room = room - #chunk[1]
    end
    lines[index] = KINDS[file.kind][1] .. " " .. H.fit(file.name, room)
  end
  panes.fill(pane, lines)
  M.mark_files(pane, files)
end

---Colours the files near the cursor, and adds their counts. Doing that for all could take seconds.
---@param pane vibing.Pane
---@param files vibing.PendingFile[]
function M.mark_files(pane, files)
  local row, reach = vim.api.nvim_win_get_cursor(pane.win)[1], vim.o.lines
  vim.api.nvim_buf_clear_namespace(pane.buf, namespace, 0, -1)
  for index = math.max(row - reach, 1), math.min(row + reach, #files) do
    vim.api.nvim_buf_set_extmark(pane.buf, namespace, index - 1, 0, {
      end_col = 1,
      hl_group = KINDS[files[index].kind][2],
      virt_text = H.counts(files[index]),
      virt_text_pos = "right_align",
      hl_mode = "combine",
    })
  end
end

---The Diff pane's 'statuscolumn'. Numbers and signs stay out of the text, which is then plain code.
---@return string
function M.gutter()
  local row = (M.lines[vim.v.lnum] or {}).row
  if not row or vim.v.virtnum ~= 0 then
    return (" "):rep(number_width + 2)
  end
  local group = SIGNS[row.sign] and SIGNS[row.sign][2] or "LineNr"
  return ("%%#%s#%" .. number_width .. "s %s"):format(group, row.number > 0 and row.number or "", row.sign)
end

---@param buf integer
---@param index integer
---@param group string
---@param priority? integer
function H.whole_line(buf, index, group, priority)
  local options = { end_row = index, hl_group = group, hl_eol = true, priority = priority or 200, strict = false }
  vim.api.nvim_buf_set_extmark(buf, namespace, index - 1, 0, options)
end

---@param buf integer
---@param index integer
---@param span vibing.Span
---@param priority integer
function H.span(buf, index, span, priority)
  local options = { end_col = span[2], hl_group = span[3], priority = priority, strict = false }
  vim.api.nvim_buf_set_extmark(buf, namespace, index - 1, span[1], options)
end

---@param pane vibing.Pane
---@param file vibing.PendingFile
---@param diff { hunks: vibing.Hunk[], notice: string?, remarks: string[] }
function M.diff(pane, file, diff)
  local lines, texts = {}, { diff.notice and (diff.notice:gsub("%c", " ")) }
  number_width = 1
  for index, hunk in ipairs(diff.hunks) do
    local note = hunk.conflict and "conflict: + was edited since; o takes the original (-) " or ""
    table.insert(texts, ("@@ %d/%d line %d %s@@"):format(index, #diff.hunks, hunk.line, note))
    table.insert(lines, { hunk = hunk })
    for _, row in ipairs(hunk.rows) do
      table.insert(texts, row.text)
      table.insert(lines, { hunk = hunk, row = row })
      number_width = math.max(number_width, #tostring(row.number))
    end
  end
  M.lines = lines
  panes.fill(pane, texts)
  vim.wo[pane.win][0].statuscolumn = "%{%v:lua.require'vibing.preview.draw'.gutter()%}"
  highlight.syntax(pane.buf, lines[1] and vim.filetype.match({ filename = file.path }))

  for index, line in ipairs(lines) do
    local row = line.row
    if not row then
      H.whole_line(pane.buf, index, line.hunk.conflict and "VibingDiffConflict" or "VibingDiffHunk")
    elseif SIGNS[row.sign] then
      H.whole_line(pane.buf, index, SIGNS[row.sign][1])
      for _, word in ipairs(row.words or {}) do
        H.span(pane.buf, index, { word[1], word[2], SIGNS[row.sign][1] .. "Word" }, 210)
      end
    end
  end
  local remarks = vim.tbl_map(function(remark)
    return { { vim.fn.strtrans(remark), "Comment" } }
  end, diff.remarks)
  vim.api.nvim_buf_set_extmark(pane.buf, namespace, 0, 0, { virt_lines = remarks })
  require("vibing.preview.delta").colour(file.name, diff.hunks, function(spans)
    if M.lines ~= lines or not vim.api.nvim_buf_is_valid(pane.buf) then
      return
    end
    for index, line in ipairs(lines) do
      local found = spans[line.row] or {}
      -- The sign comes first, in the colour of the line as a whole.
      if found[1] and SIGNS[line.row.sign] then
        H.whole_line(pane.buf, index, found[1][3], 215)
      end
      for _, span in ipairs(found) do
        H.span(pane.buf, index, span, 220)
      end
    end
  end)
end

---Shows each hunk's comment under its heading.
---@param pane vibing.Pane
---@param comment_on fun(hunk: vibing.Hunk): string?
function M.comments(pane, comment_on)
  vim.api.nvim_buf_clear_namespace(pane.buf, comments, 0, -1)
  for index, line in ipairs(M.lines) do
    local text = not line.row and comment_on(line.hunk)
    if text then
      local shown = { { { "▌ " .. text, "VibingDiffComment" } } }
      vim.api.nvim_buf_set_extmark(pane.buf, comments, index - 1, 0, { virt_lines = shown })
    end
  end
end

return M
