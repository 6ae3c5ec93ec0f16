---Keeps track of where the draft starts.
---
---In a stored chat, a header with a time or `unsent` starts a section wherever it stands. So an excerpt of another chat
---that is pasted into the draft would cut it in two. Only the editor knows which header is the real one, and it escapes
---those below it before the text is sent or saved.
local M = {}
local H = {}

M.HEADER = "## User <!-- unsent -->"

local namespace = vim.api.nvim_create_namespace("vibing.draft")

local TIME = "%d%d%d%d%-%d%d?%-%d%d? %d%d?:%d%d?:%d%d?[%d :+-]*"
local STAMPED = {
  "^## +(%a+) +<!%-%- *unsent *%-%->%s*$",
  "^## +(%a+) +<!%-%- *" .. TIME .. "%-%->%s*$",
  "^## +" .. TIME .. " (%a+)%s*$",
}

---@param line string
---@return boolean
function H.is_stamped(line)
  return vim.startswith(line, "## ")
    and vim.iter(STAMPED):any(function(pattern)
      local role = line:lower():match(pattern)
      return role == "user" or role == "assistant"
    end)
end

---The row of the tracked header, unless that line has been changed or deleted.
---@param chat vibing.Chat
---@return integer?
function H.tracked(chat)
  local row = M.last_known_row(chat)
  local line = row and vim.api.nvim_buf_get_lines(chat.buf, row, row + 1, false)[1]
  return line and vim.startswith(line, M.HEADER) and row or nil
end

---The row of the last header that is the user's.
---@param buf integer
---@return integer? row
---@return boolean? is_answered Whether a stamped reply follows it.
function H.search(buf)
  local plain, is_answered
  for last = vim.api.nvim_buf_line_count(buf), 1, -200 do
    local first = math.max(last - 200, 0)
    local lines = vim.api.nvim_buf_get_lines(buf, first, last, true)
    for index = #lines, 1, -1 do
      if vim.startswith(lines[index], M.HEADER) then
        return first + index - 1, is_answered
      elseif lines[index]:match("^## User <!%-%-") then
        return plain or first + index - 1, is_answered
      end
      plain = plain or (lines[index]:match("^## User%s*$") and first + index - 1)
      is_answered = is_answered or H.is_stamped(lines[index])
    end
  end
  return plain, is_answered
end

---The row of the draft's header. The server parses the chat; this only finds a place for notes.
---@param chat vibing.Chat
---@return integer?
function M.row(chat)
  return H.tracked(chat) or (H.search(chat.buf))
end

---As `row`, but with no search, for a change that is still under way.
---@param chat vibing.Chat
---@return integer?
function M.last_known_row(chat)
  return chat.draft_mark and vim.api.nvim_buf_get_extmark_by_id(chat.buf, namespace, chat.draft_mark, {})[1]
end

---Finds the header again if it was replaced, as by a send or an undo.
---@param chat vibing.Chat
function M.track(chat)
  if not chat.sync.detached and not H.tracked(chat) then
    vim.api.nvim_buf_clear_namespace(chat.buf, namespace, 0, -1)
    local row, is_answered = H.search(chat.buf)
    chat.draft_mark = row and not is_answered and vim.api.nvim_buf_set_extmark(chat.buf, namespace, row, 0, {}) or nil
  end
end

---@type table<vibing.Chat, boolean>
local scheduled = {}

---As `track`, for a change that is still under way.
---@param chat vibing.Chat
function M.track_soon(chat)
  if not scheduled[chat] then
    scheduled[chat] = true
    vim.schedule(function()
      scheduled[chat] = nil
      M.track(chat)
    end)
  end
end

---Puts a backslash before each stamped header in the draft. The server takes it off again for the model.
---@param chat vibing.Chat
function M.escape(chat)
  local buf, header = chat.buf, H.tracked(chat)
  local lines = header and vim.bo[buf].modifiable and vim.api.nvim_buf_get_lines(buf, header + 1, -1, true) or {}
  for index, line in ipairs(lines) do
    if H.is_stamped(line) then
      vim.api.nvim_buf_call(buf, function()
        -- One `u` must take back the paste and its escapes.
        pcall(vim.cmd.undojoin)
        vim.api.nvim_buf_set_text(buf, header + index, 0, header + index, 0, { "\\" })
      end)
    end
  end
end

return M
