---Folds the frontmatter, thinking, tool results and the middle of a long approval. The folds are manual, so only lines
---that change are looked at, and a long chat is gone through a slice at a time, from its end.
local output = require("vibing.chat.output")

local M = {}
local H = {}

local SLICE = 400
local FRONTMATTER_LINES = 200

local THOUGHT, RESULT, MORE = "┊", "  ⎿  ", "     "

local APPROVAL = "◇ │"

---Of an approval with more than `LONG` lines, only this many at its start and its end stay open.
local LONG, OPEN_START, OPEN_END = 16, 7, 3

---Failures, the list of tasks, and the summaries of edits and commands stay open.
local KEPT_OPEN = { "✗", "✅", "🔄", "⏳", "%+%d+ %-%d+", "Exit code 0", "Job %d+ ", "Still running" }

---@type table<vibing.Chat, { first: integer, last: integer }> The rows that are yet to be looked at.
local due = setmetatable({}, { __mode = "k" })

---@param chat vibing.Chat
function M.attach(chat)
  vim.api.nvim_buf_attach(chat.buf, false, {
    on_lines = function(_, _, _, first, last, new_last)
      local rows = due[chat]
      if rows and first < rows.last then
        rows.last = rows.last + math.max(new_last - last, 0)
      end
      if chat.sync.writer ~= "user" or new_last - first > 2 then
        M.refresh(chat, first, new_last)
      end
      return chat.sync.detached
    end,
  })
end

---Soon folds what ends in or just above the rows `first..last`, in every window that shows the chat.
---@param chat vibing.Chat
---@param first integer
---@param last integer
function M.refresh(chat, first, last)
  local rows = due[chat]
  due[chat] = { first = math.min(rows and rows.first or first, first), last = math.max(rows and rows.last or 0, last) }
  if not rows then
    vim.schedule(function()
      H.work(chat)
    end)
  end
end

---Does now what `refresh` would soon do.
---@param chat vibing.Chat
function M.fold_now(chat)
  H.work(chat)
end

---Folds the frontmatter at once, so that it is never drawn open.
---@param chat vibing.Chat
function M.frontmatter(chat)
  local lines = vim.api.nvim_buf_get_lines(chat.buf, 0, FRONTMATTER_LINES, false)
  for row = 2, lines[1] == "---" and #lines or 0 do
    if lines[row] == "---" then
      H.fold(chat.buf, { { 1, row } })
      return H.stretch(chat, row)
    end
  end
end

---For 'foldtext': the first line, and how many it stands for.
---@return string[][]
function M.text()
  local first, count = vim.v.foldstart, vim.v.foldend - vim.v.foldstart + 1
  local line = vim.fn.getline(first):gsub("\t", " ")
  local more = count > 1 and ("  +%d line%s"):format(count - 1, count > 2 and "s" or "") or ""
  if first == 1 and line == "---" and vim.wo.foldmethod == "manual" then
    line, more = "▸ Settings", "  zo opens them"
  end
  local window = vim.fn.getwininfo(vim.api.nvim_get_current_win())[1]
  return { { M.shortened(line, window.width - window.textoff - #more), "VibingFolded" }, { more, "VibingRule" } }
end

---@param text string
---@param cells integer
---@return string
function M.shortened(text, cells)
  local short = vim.fn.strcharpart(text, 0, math.max(cells, 0))
  if short == text and vim.api.nvim_strwidth(text) <= cells then
    return text
  end
  while short ~= "" and vim.api.nvim_strwidth(short) >= cells do
    short = vim.fn.strcharpart(short, 0, vim.fn.strchars(short) - 1)
  end
  return short .. "…"
end

---@param line string
---@param start string
---@return boolean
function H.starts(line, start)
  return line:sub(1, #start) == start
end

---The nearest row from `row` on, in the direction of `step`, that cannot be inside a fold.
---@param buf integer
---@param row integer
---@param step 1|-1
---@return integer
function H.edge(buf, row, step)
  local function inside(line)
    return line
      and (H.starts(line, THOUGHT) or H.starts(line, MORE) or H.starts(line, RESULT) or H.starts(line, APPROVAL))
  end
  while row > 0 and inside(vim.api.nvim_buf_get_lines(buf, row, row + 1, false)[1]) do
    row = row + step
  end
  return row
end

---@param lines string[]
---@param offset integer The row of the first.
---@param limit integer A block that reaches this line may still grow.
---@return integer[][] blocks The first and last line of each, counted from 1.
function H.blocks(lines, offset, limit)
  local blocks, index = {}, 1
  while lines[index] do
    local first, line = index, lines[index]
    local going_on = H.starts(line, THOUGHT) and THOUGHT or H.starts(line, RESULT) and MORE
    going_on = going_on or H.starts(line, APPROVAL) and APPROVAL
    while going_on and lines[index + 1] and H.starts(lines[index + 1], going_on) do
      index = index + 1
    end
    local folded = going_on == THOUGHT
      or index > first
        and not vim.iter(KEPT_OPEN):any(function(mark)
          return line:find("^" .. RESULT .. mark) ~= nil
        end)
    if going_on == APPROVAL then
      blocks[#blocks + 1] = index - first >= LONG and { offset + first + OPEN_START, offset + index - OPEN_END } or nil
    elseif folded and offset + index < limit then
      table.insert(blocks, { offset + first, offset + index })
    end
    index = index + 1
  end
  return blocks
end

---@param buf integer
---@param blocks integer[][]
function H.fold(buf, blocks)
  for _, win in ipairs(blocks[1] and vim.fn.win_findbuf(buf) or {}) do
    vim.api.nvim_win_call(win, function()
      local cursor, enabled = vim.fn.line("."), vim.wo.foldenable
      for _, block in ipairs(vim.wo.foldmethod == "manual" and enabled and blocks or {}) do
        local first, last = block[1], block[2]
        if vim.fn.foldlevel(first) == 0 then
          local being_read = first > 1 and cursor >= first and cursor <= last
          vim.cmd(("%d,%dfold"):format(first, last) .. (being_read and (" | %dfoldopen"):format(first) or ""))
        end
      end
    end)
  end
end

---A key that is added above the closing `---` pushes that line out of the frontmatter's fold. Only `zd` can remove the
---short fold, so this waits for Normal mode.
---@param chat vibing.Chat
---@param last integer
function H.stretch(chat, last)
  for _, win in ipairs(vim.fn.win_findbuf(chat.buf)) do
    local mode = vim.fn.mode(true)
    vim.api.nvim_win_call(win, function()
      if vim.wo.foldmethod ~= "manual" or vim.fn.foldlevel(1) <= vim.fn.foldlevel(last) then
        return
      elseif mode ~= "n" then
        local function again()
          M.refresh(chat, 0, 1)
        end
        return vim.api.nvim_create_autocmd("ModeChanged", { pattern = "*:n", once = true, callback = again })
      end
      local view, open = vim.fn.winsaveview(), vim.fn.foldclosed(1) < 0
      vim.cmd("keepjumps 1normal! zd")
      vim.cmd(("1,%dfold"):format(last) .. (open and " | 1foldopen" or ""))
      vim.fn.winrestview(view)
    end)
  end
end

---@param chat vibing.Chat
function H.work(chat)
  local buf, rows = chat.buf, due[chat]
  due[chat] = nil
  if not rows or chat.sync.detached or not vim.fn.win_findbuf(buf)[1] then
    return
  end
  local last = H.edge(buf, math.min(rows.last, vim.api.nvim_buf_line_count(buf)), 1)
  local first = H.edge(buf, math.max(rows.first - 1, last - SLICE, 0), -1)
  local pen = chat.info.state ~= "idle" and output.pen_row(chat)
  H.fold(buf, H.blocks(vim.api.nvim_buf_get_lines(buf, first, last, false), first, pen and pen + 1 or math.huge))
  if first < FRONTMATTER_LINES then
    M.frontmatter(chat)
  end
  if first > rows.first then
    due[chat] = { first = rows.first, last = first }
    vim.defer_fn(function()
      H.work(chat)
    end, 1)
  end
end

return M
