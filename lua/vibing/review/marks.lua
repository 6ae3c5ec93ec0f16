---Draws pending hunks in their file, and a hint at the one that the cursor is on or comes to next.
local keys = require("vibing.review.keys")

local M = {}
local H = {}

local namespace = vim.api.nvim_create_namespace("vibing.review")
---One extmark for each hunk, whose id is its number.
local places = vim.api.nvim_create_namespace("vibing.review.places")
local hints = vim.api.nvim_create_namespace("vibing.review.hint")

---A window cannot scroll through virtual lines that are taller than it is.
local MOST_REMOVED = 15
---How many hunks are drawn before the editor gets its turn. Those in view go first.
local AT_ONCE = 50
local LEAST_ROOM = #" dp accept  do reject"
---Virtual lines are cut at the window's edge, so this carries their colour up to it.
local FILL = { (" "):rep(300), "VibingDiffDelete" }

---@type table<integer, { conflicts: boolean[], hint: string? }> For each buffer that has marks.
local drawn = {}

---@param buf integer
---@return boolean
function M.has(buf)
  return drawn[buf] ~= nil
end

---@param buf integer
function M.clear(buf)
  if drawn[buf] and vim.api.nvim_buf_is_valid(buf) then
    for _, space in ipairs({ namespace, places, hints }) do
      vim.api.nvim_buf_clear_namespace(buf, space, 0, -1)
    end
  end
  drawn[buf] = nil
end

---@param buf integer
---@param hunks vibing.FileHunk[]
function M.draw(buf, hunks)
  M.clear(buf)
  if not hunks[1] then
    return keys.remove(buf)
  end
  require("vibing.preview.highlight").define()
  keys.add(buf)
  drawn[buf], vim.b[buf].vibing_had_hunks = { conflicts = {} }, true
  for number, hunk in ipairs(hunks) do
    drawn[buf].conflicts[number] = hunk.conflict
    vim.api.nvim_buf_set_extmark(buf, places, hunk.first - 1, 0, { id = number, end_row = hunk.last - 1 })
  end
  local windows, elsewhere = vim.fn.win_findbuf(buf), {}
  local views = vim.tbl_map(function(win)
    return { top = vim.fn.line("w0", win), bottom = vim.fn.line("w$", win) }
  end, windows)
  for _, hunk in ipairs(hunks) do
    local is_in_view = false
    for _, view in ipairs(views) do
      is_in_view = is_in_view or view.top <= hunk.last and hunk.first <= view.bottom
    end
    if is_in_view or not hunks[AT_ONCE] then
      H.draw_hunk(buf, hunk)
    else
      table.insert(elsewhere, hunk)
    end
  end
  H.draw_later(buf, elsewhere)
  for _, win in ipairs(windows) do
    M.reveal_top(win)
    M.hint(win)
  end
end

---Gives up if the buffer changes, since its hunks are then asked for again.
---@param buf integer
---@param hunks vibing.FileHunk[]
function H.draw_later(buf, hunks)
  local state, tick = drawn[buf], vim.api.nvim_buf_get_changedtick(buf)
  local function step()
    if drawn[buf] == state and vim.api.nvim_buf_get_changedtick(buf) == tick then
      for _ = 1, math.min(#hunks, AT_ONCE) do
        H.draw_hunk(buf, table.remove(hunks))
      end
      H.draw_later(buf, hunks)
    end
  end
  if hunks[1] then
    vim.defer_fn(step, 1)
  end
end

---@param buf integer
---@param hunk vibing.FileHunk
function H.draw_hunk(buf, hunk)
  H.draw_added(buf, hunk)
  if hunk.removed[1] then
    local options = { virt_lines = H.removed_lines(buf, hunk.removed), virt_lines_above = hunk.line == hunk.first }
    vim.api.nvim_buf_set_extmark(buf, namespace, hunk.first - 1, 0, options)
  end
end

---@param buf integer
---@param hunk vibing.FileHunk
function H.draw_added(buf, hunk)
  if not hunk.added[1] then
    return
  end
  local lines = { end_row = hunk.last, end_col = 0, hl_group = "VibingDiffAdd", hl_eol = true, priority = 90 }
  vim.api.nvim_buf_set_extmark(buf, namespace, hunk.first - 1, 0, lines)
  for _, row in ipairs(hunk.added) do
    for _, word in ipairs(row.words or {}) do
      local options = { end_col = word[2], hl_group = "VibingDiffAddWord", priority = 91, strict = false }
      vim.api.nvim_buf_set_extmark(buf, namespace, row.number - 1, word[1], options)
    end
  end
end

---@param buf integer
---@param rows vibing.Row[]
---@return string[][][]
function H.removed_lines(buf, rows)
  local tab, lines = (" "):rep(vim.bo[buf].tabstop), {}
  for index = 1, math.min(#rows, MOST_REMOVED) do
    local text, chunks, done = rows[index].text, {}, 0
    local function add(last, group)
      chunks[#chunks + 1], done = { (text:sub(done + 1, last):gsub("\t", tab)), group }, last
    end
    for _, word in ipairs(rows[index].words or {}) do
      add(word[1], "VibingDiffDelete")
      add(word[2], "VibingDiffDeleteWord")
    end
    add(#text, "VibingDiffDelete")
    chunks[#chunks + 1] = FILL
    lines[index] = chunks
  end
  if rows[MOST_REMOVED + 1] then
    lines[#lines + 1] =
      { { ("… %d more, in :VibingPreview"):format(#rows - MOST_REMOVED), "VibingDiffDelete" }, FILL }
  end
  return lines
end

---Neovim does not scroll to virtual lines above the first line.
---@param win integer
function M.reveal_top(win)
  vim.api.nvim_win_call(win, function()
    if vim.fn.line("w0") == 1 then
      vim.fn.winrestview({ topfill = vim.api.nvim_win_text_height(win, { start_row = 0, end_row = 0 }).fill })
    end
  end)
end

---@param win integer
function M.hint(win)
  local buf, row = vim.api.nvim_win_get_buf(win), vim.api.nvim_win_get_cursor(win)[1] - 1
  local state = drawn[buf]
  if not state then
    return
  end
  local at = vim.api.nvim_buf_get_extmarks(buf, places, { row, 0 }, { row, -1 }, { overlap = true })[1]
  local above = not at and vim.api.nvim_buf_get_extmarks(buf, places, { row, 0 }, 0, { limit = 1, details = true })[1]
  at = at or above and above[4].end_row == row and above or nil
  local hunk = at or vim.api.nvim_buf_get_extmarks(buf, places, { row, 0 }, -1, { limit = 1 })[1] or above
  local line = at and row or hunk and hunk[2]
  -- Where the line leaves no room, the keys get a line of their own under the hunk.
  local is_below = at and H.room(win, row) < LEAST_ROOM
  if is_below then
    line = vim.api.nvim_buf_get_extmark_by_id(buf, places, at[1], { details = true })[3].end_row
  end
  local place = hunk and ("%d %d %s %s"):format(hunk[1], line, at ~= nil, is_below) or nil
  if place ~= state.hint then
    state.hint = place
    vim.api.nvim_buf_clear_namespace(buf, hints, 0, -1)
    if hunk and line then
      local text =
        { { H.hint_text(buf, hunk[1], at ~= nil, H.room(win, not is_below and line or nil)), "VibingDiffHint" } }
      local options = is_below and { virt_lines = { text } } or { virt_text = text, hl_mode = "combine" }
      vim.api.nvim_buf_set_extmark(buf, hints, line, 0, options)
    end
  end
end

---@param win integer
---@param row? integer
---@return integer cells Those that are free after that line, or in an empty one.
function H.room(win, row)
  local info = vim.fn.getwininfo(win)[1]
  local line = row and vim.api.nvim_buf_get_lines(info.bufnr, row, row + 1, false)[1] or ""
  return info.width - info.textoff - vim.fn.strdisplaywidth(line:sub(1, 1000)) - 1
end

---@param buf integer
---@param number integer
---@param is_at boolean
---@param room integer
---@return string
function H.hint_text(buf, number, is_at, room)
  local conflicts = drawn[buf].conflicts
  local actions = not is_at and { "next" }
    or conflicts[number] and { "accept" }
    or { "accept", "reject", "comment", "next" }
  local pieces = vim
    .iter(actions)
    :map(function(action)
      local key = keys.of(buf, action)
      return key and key .. " " .. action
    end)
    :totable()
  pieces[#pieces + 1] = is_at and conflicts[number] and "edited since: see :VibingPreview" or nil
  pieces[#pieces + 1] = ("%d/%d"):format(number, #conflicts)
  while pieces[3] and #table.concat(pieces, "  ") + 1 > room do
    table.remove(pieces)
  end
  return " " .. table.concat(pieces, "  ")
end

return M
