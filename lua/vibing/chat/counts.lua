---Under `### Modified Files`, what is still to review of that turn, as virtual text.
local chats = require("vibing.chat")

local M = {}
local H = {}

local namespace = vim.api.nvim_create_namespace("vibing.counts")

---Counting more would read too many files for a label.
local MOST_FILES = 200

---@type table<integer, table<integer, true>> For each buffer, the rows of the headings that have been asked about.
local asked = {}

---What is pending has changed. The headings on screen are asked about again as they are drawn.
function M.refresh()
  for buf in pairs(asked) do
    asked[buf] = nil
    if vim.api.nvim_buf_is_loaded(buf) and vim.fn.bufwinid(buf) ~= -1 then
      for _, win in ipairs(vim.fn.win_findbuf(buf)) do
        H.ask_in_view(buf, win)
      end
    end
  end
end

---@param buf integer
---@param win integer
function H.ask_in_view(buf, win)
  local top = vim.fn.line("w0", win) - 1
  for index, line in ipairs(vim.api.nvim_buf_get_lines(buf, top, vim.fn.line("w$", win), false)) do
    if line == "### Modified Files" then
      M.on_drawn(buf, top + index - 1)
    end
  end
end

---@param buf integer
---@param row integer The heading's.
function M.on_drawn(buf, row)
  local chat = chats.get(buf)
  asked[buf] = asked[buf] or {}
  if chat and chat.sync.revision and not asked[buf][row] then
    asked[buf][row] = true
    vim.schedule(function()
      H.ask(chat, row)
    end)
  end
end

---@param buf integer
---@param row integer
---@return string[]? names Those under the heading, if that is still there.
function H.names(buf, row)
  local lines = vim.api.nvim_buf_is_loaded(buf) and vim.api.nvim_buf_get_lines(buf, row, row + MOST_FILES + 3, false)
  if lines and lines[1] == "### Modified Files" then
    local last = 2
    while (lines[last + 1] or "") ~= "" do
      last = last + 1
    end
    return vim.list_slice(lines, 3, last)
  end
end

---@param chat vibing.Chat
---@param row integer
function H.ask(chat, row)
  local names = H.names(chat.buf, row)
  if not (names and chat.sync.revision) then
    return
  elseif #names > MOST_FILES then
    return H.draw(chat.buf, row, nil)
  end
  chats.ask_about_line(chat, "changes.turn_at", row + 1, function(_, turn)
    if not turn then
      return H.draw(chat.buf, row, nil)
    end
    require("vibing.daemon").request("chat.review", { action = "list", turn = turn }, function(_, result)
      H.draw(chat.buf, row, result and result.files)
    end, { view = chat.id })
  end)
end

---@param buf integer
---@param row integer
---@param files vibing.PendingFile[]? Absent if they are not known.
function H.draw(buf, row, files)
  local names, by_name = H.names(buf, row), {}
  if not names then
    return
  end
  vim.api.nvim_buf_clear_namespace(buf, namespace, row, row + #names + 2)
  local function label(at, chunks)
    local options = { virt_text = chunks, end_row = at + 1, invalidate = true, undo_restore = false, strict = false }
    vim.api.nvim_buf_set_extmark(buf, namespace, at, 0, options)
  end
  label(
    row,
    (not files or files[1]) and { { "gp", "VibingKey" }, { " reviews", "VibingNote" } }
      or { { "reviewed", "VibingNote" } }
  )
  for _, file in ipairs(files or {}) do
    by_name[file.name] = file
  end
  for index, name in ipairs(names) do
    local file = by_name[name] or by_name[name:sub(3)]
    if file and not (file.binary or file.problem) and file.added + file.removed > 0 then
      label(row + index + 1, { { "+" .. file.added, "VibingAdded" }, { " -" .. file.removed, "VibingRemoved" } })
    end
  end
end

return M
