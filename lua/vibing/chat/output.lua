---Writes into a chat buffer: the daemon's edits, the streamed reply, and notes above the draft.
local draft = require("vibing.chat.draft")
local sync = require("vibing.chat.sync")

local M = {}
local H = {}

---@class vibing.Output
---@field header? integer The extmark on the header of the reply under way.
---@field pen? integer The extmark at the end of that reply.
---@field note? integer The extmark over the note.
---@field tick? integer The changedtick after our last write, while the next may join its undo step.

local namespace = vim.api.nvim_create_namespace("vibing.output")

---@class vibing.Edits
---@field edits vibing.LineEdit[] In the order in which they apply.
---@field reply? integer Once they are made, a reply starts this many lines above the end of the last.
---@field undo? "join"|"never" Unset, they are an undo step of their own.
---@field follow? integer Cursors from this row on go to the end.

---@param chat vibing.Chat
---@param batch vibing.Edits
function M.edit(chat, batch)
  local buf = chat.buf
  local following = batch.follow and H.windows_from(buf, batch.follow) or {}
  local end_row = 0
  H.write(chat, "daemon", batch.undo, function()
    for _, edit in ipairs(batch.edits) do
      local first, last = sync.rebase(chat, edit)
      vim.api.nvim_buf_set_lines(buf, first, last, false, edit.lines)
      end_row = first + #edit.lines
    end
  end)
  draft.track(chat)
  if batch.reply then
    local row = end_row - batch.reply
    chat.output.header = vim.api.nvim_buf_set_extmark(buf, namespace, row, 0, { id = chat.output.header })
    chat.output.pen = vim.api.nvim_buf_set_extmark(buf, namespace, row + 2, 0, { id = chat.output.pen })
    chat.output.tick = nil
  end
  for _, win in ipairs(following) do
    vim.api.nvim_win_set_cursor(win, { vim.api.nvim_buf_line_count(buf), 0 })
    H.show_end(win, 1)
  end
end

---Takes `redraw.drop` off the end of the reply, unless the user has changed it, and adds `redraw.text`.
---@param chat vibing.Chat
---@param redraw { drop: string, text: string }
---@return boolean drawn False if the user has undone or deleted the reply's header.
function M.draw(chat, redraw)
  local buf, output = chat.buf, chat.output
  local header_row = output.header and H.position(buf, output.header)
  if not header_row or not vim.startswith(H.line(buf, header_row), "## Assistant") then
    output.header = nil
    return false
  end
  H.write(chat, "output", "join", function()
    local row, col = H.position(buf, output.pen)
    if row == nil or row <= header_row or col < #H.line(buf, row) or row >= vim.api.nvim_buf_line_count(buf) then
      -- The line that we were writing is gone.
      row, col = math.max(math.min(row or 0, vim.api.nvim_buf_line_count(buf)), header_row + 1), 0
      vim.api.nvim_buf_set_lines(buf, row, row, true, { "", "" })
    end
    local start_row, start_col = H.start_of(buf, row, col, redraw.drop)
    local lines = vim.split(redraw.text, "\n", { plain = true })
    vim.api.nvim_buf_set_text(buf, start_row, start_col, row, col, lines)
    local end_col = #lines[#lines] + (#lines == 1 and start_col or 0)
    vim.api.nvim_buf_set_extmark(buf, namespace, start_row + #lines - 1, end_col, { id = output.pen })
  end)
  return true
end

---The row on which the latest reply is being written, or was.
---@param chat vibing.Chat
---@return integer?
function M.pen_row(chat)
  return chat.output.pen and (H.position(chat.buf, chat.output.pen))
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
  H.write(chat, "output", "join", function()
    local row = draft.row(chat)
    if not row and chat.stamp then
      -- A header above a stored file's text would make all of it the draft.
      row = vim.api.nvim_buf_line_count(buf)
    elseif not row then
      row = 0
      vim.api.nvim_buf_set_lines(buf, 0, 0, true, { draft.HEADER, "" })
    end
    vim.api.nvim_buf_set_lines(buf, row, row, true, lines)
    local range = { end_row = row + #lines, end_col = 0, invalidate = true }
    chat.output.note = vim.api.nvim_buf_set_extmark(buf, namespace, row, 0, range)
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
  local buf, id = chat.buf, chat.output.note
  if not id then
    return
  end
  chat.output.note = nil
  local row, _, details = unpack(vim.api.nvim_buf_get_extmark_by_id(buf, namespace, id, { details = true }))
  vim.api.nvim_buf_del_extmark(buf, namespace, id)
  if not details or details.invalid then
    return
  end
  local lines = vim.api.nvim_buf_get_lines(buf, row, details.end_row, false)
  local untouched = vim.iter(lines):all(function(line)
    return line == "" or vim.startswith(line, "◇") or vim.startswith(line, "**Error:**")
  end)
  if untouched then
    H.write(chat, "output", "join", function()
      vim.api.nvim_buf_set_lines(buf, row, row + #lines, true, {})
    end)
  end
end

---@param buf integer
---@param id integer
---@return integer? row
---@return integer col
function H.position(buf, id)
  local position = vim.api.nvim_buf_get_extmark_by_id(buf, namespace, id, {})
  return position[1], position[2]
end

---@param buf integer
---@param row integer
---@return string
function H.line(buf, row)
  return vim.api.nvim_buf_get_lines(buf, row, row + 1, false)[1] or ""
end

---Where `text` starts if it ends at the given position, else that position.
---@param buf integer
---@param row integer
---@param col integer
---@param text string
---@return integer row
---@return integer col
function H.start_of(buf, row, col, text)
  local lines = vim.split(text, "\n", { plain = true })
  local first = row - #lines + 1
  if text == "" or first < 0 then
    return row, col
  end
  local standing = vim.api.nvim_buf_get_lines(buf, first, row + 1, true)
  if not vim.endswith(table.concat(standing, "\n"), text) then
    return row, col
  end
  return first, #standing[1] - #lines[1]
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
---@param writer "output"|"daemon"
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
