---Pointing at lines: in the quickfix list, or with highlights and notes beside the code.
local M = {}
local H = {}

---@alias vibing.editor.Mark { path: string, buf: integer?, first: integer, last: integer?, text: string }

local namespace = vim.api.nvim_create_namespace("vibing.marks")

---Adds a list after the user's own, which `:colder` brings back, and shows it with its first place.
---@param request { marks: vibing.editor.Mark[], title: string?, hold: vibing.Hold }
---@return string report
function M.quickfix(request)
  local items = vim.tbl_map(function(mark)
    return { filename = mark.path, lnum = mark.first, end_lnum = mark.last, text = mark.text }
  end, request.marks)
  vim.fn.setqflist({}, " ", { nr = "$", title = request.title or "vibing", items = items })
  if items[1] and vim.fn.getcmdwintype() == "" then
    -- The list stands at its first entry, so stepping through it would pass that by.
    local first = request.marks[1]
    local buf = require("vibing.editor.hidden").load(first.path, request.hold)
    require("vibing.editor.windows").show({ buf = buf, line = first.first })
    vim.api.nvim_win_call(0, function()
      vim.cmd("botright copen " .. math.min(#items, 10))
    end)
  end
  return ("The quickfix list has %d entries."):format(#items)
end

---Runs `:VibingClearMarks`.
function M.clear()
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    vim.api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  end
end

---@param request { marks: vibing.editor.Mark[] }
---@return string report
function M.annotate(request)
  for _, mark in ipairs(request.marks) do
    local count = vim.api.nvim_buf_line_count(mark.buf)
    if mark.first < 1 or mark.first > count then
      error(("There is no line %d in %s, which has %d"):format(mark.first, mark.path, count), 0)
    end
    mark.last = math.max(mark.first, math.min(mark.last or 0, count))
  end
  vim.api.nvim_set_hl(0, "VibingMark", { link = "DiffChange", default = true })
  vim.api.nvim_set_hl(0, "VibingMarkNote", { link = "DiagnosticVirtualTextInfo", default = true })
  M.clear()
  vim.tbl_map(H.draw, request.marks)
  return ("%d places are marked. The user can remove that with :VibingClearMarks."):format(#request.marks)
end

---The mark moves with its lines, and goes when they are deleted.
---@param mark vibing.editor.Mark
function H.draw(mark)
  local buf = mark.buf --[[@as integer]]
  local win = math.max(vim.fn.bufwinid(buf), 0)
  local width = math.max(math.min(vim.api.nvim_win_get_width(win) - 10, 100), 20)
  local last_line = vim.api.nvim_buf_get_lines(buf, mark.last - 1, mark.last, true)[1]
  vim.bo[buf].buflisted = true
  vim.api.nvim_buf_set_extmark(buf, namespace, mark.first - 1, 0, {
    end_row = mark.last - 1,
    end_col = #last_line,
    hl_group = "VibingMark",
    invalidate = true,
    virt_lines = vim.tbl_map(function(line)
      return { { "  ▌ " .. line, "VibingMarkNote" } }
    end, H.wrap(mark.text, width)),
  })
end

---Virtual lines do not wrap by themselves.
---@param text string
---@param width integer
---@return string[]
function H.wrap(text, width)
  local lines = {}
  for paragraph in text:gmatch("[^\r\n]+") do
    table.insert(lines, "")
    -- A run with no spaces, as in Japanese, breaks after as many wide characters as fit.
    for _, word in ipairs(vim.fn.split(paragraph, ([[\v(\s|\S{%d})\zs]]):format(width / 2))) do
      if vim.api.nvim_strwidth(lines[#lines] .. word) > width then
        table.insert(lines, "")
      end
      lines[#lines] = lines[#lines] .. word
    end
  end
  return lines
end

return M
