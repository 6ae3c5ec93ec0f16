---Writes into a chat buffer: the server's edits, and notes above the draft.
local draft = require("vibing.chat.draft")
local hunks = require("vibing.chat.hunks")
local note = require("vibing.chat.note")

local M = {}
local H = {}

---@class vibing.Output
---@field opening? string The latest message with its header, and the header of its reply.
---@field opening_row? integer The row on which that stood.
---@field tick? integer The changedtick after our last write, while the next may join its undo step.
---@field undo_steps table<integer, true> The numbers of those that the latest reply has made.

---@param chat vibing.Chat
---@param batch vibing.protocol.Edits
function M.edit(chat, batch)
  local buf = chat.buf
  if not chat.sync.revision then
    return
  end
  chat.sync.revision = batch.revision
  local following = batch.follow and H.windows_from(buf, batch.follow) or {}
  H.write(chat, "server", batch.undo, function()
    for _, edit in ipairs(batch.edits) do
      if batch.streamed then
        H.stream(chat, edit)
      else
        local first, last = hunks.rebase(chat.sync.changes, edit)
        vim.api.nvim_buf_set_lines(buf, first, last, false, edit.lines)
      end
    end
  end)
  draft.track(chat)
  for _, win in ipairs(following) do
    vim.api.nvim_win_set_cursor(win, { vim.api.nvim_buf_line_count(buf), 0 })
    H.show_end(win, 1)
  end
end

---Makes an edit at the end of the reply. If the user has changed that place, the draft's header shows where it is now.
---@param chat vibing.Chat
---@param edit vibing.protocol.LineEdit
function H.stream(chat, edit)
  local buf, is_gone = chat.buf, false
  local first, last = hunks.rebase(chat.sync.changes, edit, function(top, bottom)
    local pen = M.pen_row(chat)
    is_gone = not M.has_reply(chat)
    if pen and top <= pen + 1 and pen < bottom and not is_gone then
      local continues = edit.first < edit.last and top <= pen and vim.startswith(edit.lines[1] or "", H.line(buf, pen))
      return continues and pen or pen + 1, pen + 1
    end
  end)
  local old = last == first + 1 and H.line(buf, first)
  if is_gone then
    hunks.record(chat.sync.changes, first, first + #edit.lines, first)
  elseif old and edit.lines[1] and vim.startswith(edit.lines[1], old) then
    -- This keeps the marks and the cursor on that line.
    edit.lines[1] = edit.lines[1]:sub(#old + 1)
    vim.api.nvim_buf_set_text(buf, first, #old, first, #old, edit.lines)
  else
    vim.api.nvim_buf_set_lines(buf, first, last, false, edit.lines)
  end
  chat.output.undo_steps[vim.fn.changenr()] = true
end

---A reply is being written, with its header on `row` of the server's copy.
---@param chat vibing.Chat
---@param params { row: integer }
function M.begin_reply(chat, params)
  local row = hunks.rebase(vim.deepcopy(chat.sync.changes), { first = params.row, last = params.row + 1, lines = {} })
  local first = row
  while first > 0 and not H.line(chat.buf, first):find("^## User <!%-%-") do
    first = first - 1
  end
  local opening = table.concat(vim.api.nvim_buf_get_lines(chat.buf, first, row + 1, false), "\n")
  chat.output = { opening = opening, opening_row = first, undo_steps = {} }
end

---Returns false if the user has undone, changed or deleted the start of the latest turn.
---@param chat vibing.Chat
---@return boolean
function M.has_reply(chat)
  local text = table.concat(vim.api.nvim_buf_get_lines(chat.buf, 0, -1, true), "\n")
  return text:find(chat.output.opening or "", 1, true) ~= nil
end

---The row on which the latest reply is being written, or was. A blank line separates it from the draft.
---@param chat vibing.Chat
---@return integer?
function M.pen_row(chat)
  local below = note.rows(chat) or draft.row(chat)
  return below and math.max(below - 2, 0)
end

---Puts the cursor of `win` on the last line of the reply, and scrolls to show as much of it as fits.
---@param chat vibing.Chat
---@param win integer
function M.scroll_to_reply(chat, win)
  local line = math.min((M.pen_row(chat) or 0) + 1, vim.api.nvim_buf_line_count(chat.buf))
  vim.api.nvim_win_set_cursor(win, { line, 0 })
  vim.api.nvim_win_call(win, function()
    vim.cmd("normal! zvzb")
  end)
end

---For when a fold has made room in the windows that follow the reply.
---@param chat vibing.Chat
function M.keep_end_in_view(chat)
  for _, win in ipairs(H.windows_from(chat.buf, vim.api.nvim_buf_line_count(chat.buf) - 1)) do
    H.show_end(win, 1)
  end
end

---Shows `text` above the draft, in place of the last note, until the next send.
---@param chat vibing.Chat
---@param text string
function M.note(chat, text)
  if chat.sync.detached then
    return
  end
  M.clear_note(chat)
  local buf, lines = chat.buf, vim.split(text .. "\n", "\n", { plain = true })
  H.write(chat, "note", "join", function()
    local row = draft.row(chat)
    if not row and chat.stamp then
      -- A header above a stored file's text would make all of it the draft.
      row = vim.api.nvim_buf_line_count(buf)
    elseif not row then
      row = 0
      vim.api.nvim_buf_set_lines(buf, 0, 0, true, { draft.HEADER, "" })
    end
    vim.api.nvim_buf_set_lines(buf, row, row, true, lines)
    note.mark(chat, row, row + #lines)
  end)
  if #vim.fn.win_findbuf(buf) == 0 and vim.startswith(text, "**Error:**") then
    require("vibing.notify").error(text:sub(#"**Error:** " + 1))
  end
end

---A note of plain `text`.
---@param chat vibing.Chat
---@param text string
function M.inform(chat, text)
  M.note(chat, "◇ " .. text:gsub("%s+$", ""):gsub("\r?\n", "\n◇ "))
end

---@param chat vibing.Chat
---@param problem string
function M.error(chat, problem)
  M.note(chat, "**Error:** " .. problem:gsub("%s*\n%s*", " "))
end

---@param chat vibing.Chat
function M.clear_note(chat)
  local first, last = note.rows(chat)
  chat.note_mark = nil
  if first and last then
    H.write(chat, "note", "join", function()
      vim.api.nvim_buf_set_lines(chat.buf, first, last, true, {})
    end)
  end
end

---@param buf integer
---@param row integer
---@return string
function H.line(buf, row)
  return vim.api.nvim_buf_get_lines(buf, row, row + 1, false)[1] or ""
end

---@param buf integer
---@param row integer
---@return integer[] windows Those whose cursor is on `row` or below.
function H.windows_from(buf, row)
  return vim.tbl_filter(function(win)
    return vim.api.nvim_win_get_cursor(win)[1] > row
  end, vim.fn.win_findbuf(buf))
end

---Scrolls just far enough to show the last line. Neovim would not scroll other windows, and centres the current one.
---@param win integer
---@param top integer It scrolls no further up than this line.
function H.show_end(win, top)
  vim.api.nvim_win_call(win, function()
    local last, room = vim.fn.line("$"), vim.fn.winheight(0)
    local first = last + 1
    while first > top do
      local fold = vim.fn.foldclosed(first - 1)
      local above = fold > 0 and fold or first - 1
      room = room - vim.api.nvim_win_text_height(win, { start_row = above - 1, end_row = above - 1 }).all
      if room < 0 then
        break
      end
      first = above
    end
    if top <= last then
      vim.fn.winrestview({ topline = math.min(first, last) })
    end
  end)
end

---Makes a change that is ours: it leaves 'modified' to mean the user's typing, and never shares an undo step with that.
---@param chat vibing.Chat
---@param writer "note"|"server"
---@param undo? "join"|"never"
---@param change fun()
function H.write(chat, writer, undo, change)
  local buf, bo = chat.buf, vim.bo[chat.buf]
  local modified, modifiable, levels = bo.modified, bo.modifiable, bo.undolevels
  local tops, count = {}, vim.api.nvim_buf_line_count(buf)
  for _, win in ipairs(H.windows_from(buf, count - 1)) do
    tops[win] = vim.fn.line("w0", win)
  end
  if not modifiable then
    bo.modifiable = true
  end
  chat.sync.writer = writer
  local ok, err
  vim.api.nvim_buf_call(buf, function()
    if undo == "join" and chat.output.tick == vim.api.nvim_buf_get_changedtick(buf) then
      pcall(vim.cmd.undojoin)
    else
      -- Setting the option, to any value, ends the open undo step.
      bo.undolevels = undo == "never" and -1 or levels
    end
    ok, err = pcall(change)
    bo.undolevels = levels
  end)
  chat.sync.writer = "user"
  bo.modified = modified
  if not modifiable then
    bo.modifiable = false
  end
  chat.output.tick = vim.api.nvim_buf_get_changedtick(buf)
  for win, top in pairs(tops) do
    -- Text that shrinks, as when an approval goes, would leave the window half empty.
    H.show_end(win, vim.api.nvim_buf_line_count(buf) < count and 1 or top)
  end
  assert(ok, err)
end

return M
