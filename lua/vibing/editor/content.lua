---A buffer's content as the bytes that it would be saved as, and back.
local M = {}

local BOM = "\239\187\191"
local FEW_HUNKS = 3
local ENDINGS = { unix = "\n", dos = "\r\n", mac = "\r" }

---Big-endian to Neovim. iconv picks an order of its own for these names, so they go by way of little-endian.
local REVERSED = { ["utf-16"] = "..", ["ucs-2"] = "..", ["ucs-4"] = "...." }

---@param bytes string
---@param from string
---@param to string
---@return string?
local function iconv(bytes, from, to)
  if REVERSED[from] then
    return vim.iconv((bytes:gsub(REVERSED[from], string.reverse)), from .. "le", to)
  elseif REVERSED[to] then
    local little = vim.iconv(bytes, from, to .. "le")
    return little and (little:gsub(REVERSED[to], string.reverse))
  end
  return vim.iconv(bytes, from, to)
end

---Returns nothing if something would be lost.
---@param request { content: string, from: string, to: string }
---@return string?
function M.convert(request)
  if request.content == "" then
    return ""
  end
  local converted = iconv(request.content, request.from, request.to)
  return converted and iconv(converted, request.to, request.from) == request.content and converted or nil
end

---The buffer's encoding, unless that is UTF-8.
---@param buf integer
---@return string?
function M.encoding(buf)
  local encoding = vim.bo[buf].fileencoding
  return encoding ~= "" and encoding ~= "utf-8" and not vim.bo[buf].binary and encoding or nil
end

---The content before it is encoded.
---@param buf integer
---@param lines? string[] To stand for the buffer's own.
---@return string
function M.text(buf, lines)
  local options = vim.bo[buf]
  local ending = ENDINGS[options.fileformat]
  local text = table.concat(lines or vim.api.nvim_buf_get_lines(buf, 0, -1, true), ending)
  -- The lines alone do not tell an empty file from one blank line.
  local empty = text == "" and vim.api.nvim_buf_call(buf, vim.fn.wordcount).bytes == 0
  return (options.bomb and BOM or "") .. text .. (options.endofline and not empty and ending or "")
end

---Text that the buffer's own encoding cannot hold comes as UTF-8.
---@param buf integer
---@param lines? string[] To stand for the buffer's own.
---@return string content
---@return string? encoding
function M.get(buf, lines)
  local text, encoding = M.text(buf, lines), M.encoding(buf)
  local content = encoding and M.convert({ content = text, from = "utf-8", to = encoding })
  return content or text, content and encoding
end

---The lines and options that make up a text.
---@param text string
---@param format string the buffer's present 'fileformat'
---@return string[] lines
---@return table<string, any> options
local function parse(text, format)
  local bomb = vim.startswith(text, BOM)
  text = bomb and text:sub(#BOM + 1) or text
  if text:find("\n", 1, true) then
    format = (text:sub(1, 1) == "\n" or text:find("[^\r]\n")) and "unix" or "dos"
  end
  local lines = vim.split(text, ENDINGS[format], { plain = true })
  local endofline = lines[#lines] == ""
  if endofline then
    table.remove(lines)
  end
  return lines, { bomb = bomb, fileformat = format, endofline = endofline }
end

---Ends the open undo block, so `u` separates our edit from the user's typing.
---@param buf integer
function M.break_undo(buf)
  vim.api.nvim_buf_call(buf, function()
    vim.cmd("noautocmd let &l:undolevels = &l:undolevels")
  end)
end

---@diagnostic disable-next-line: deprecated
local diff = vim.text and vim.text.diff or vim.diff

---The runs of lines that differ, as `vim.diff` gives their indices. It is not shown what the two start and end with.
---@param old string[]
---@param new string[]
---@return integer[][] hunks
function M.hunks(old, new)
  local head, tail, shorter = 0, 0, math.min(#old, #new)
  while head < shorter and old[head + 1] == new[head + 1] do
    head = head + 1
  end
  while head + tail < shorter and old[#old - tail] == new[#new - tail] do
    tail = tail + 1
  end
  local function middle(lines)
    return head + tail < #lines and table.concat(lines, "\n", head + 1, #lines - tail) .. "\n" or ""
  end
  local hunks = diff(middle(old), middle(new), { result_type = "indices" }) --[[@as integer[][] ]]
  for _, hunk in ipairs(hunks) do
    hunk[1], hunk[3] = hunk[1] + head, hunk[3] + head
  end
  return hunks
end

---Makes the buffer's folds manual until the result is called. Neovim would compute them again for every hunk.
---@param buf integer
---@return fun() resume
local function pause_folds(buf)
  local methods = {}
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    methods[win] = vim.wo[win][0].foldmethod
    vim.fn.win_execute(win, "noautocmd setlocal foldmethod=manual")
  end
  return function()
    for win, method in pairs(methods) do
      vim.fn.win_execute(win, "noautocmd setlocal foldmethod=" .. method)
    end
  end
end

---Touches only the lines that differ, so that marks, folds and cursors stay with their text.
---@param buf integer
---@param old string[]
---@param new string[]
local function set_lines(buf, old, new)
  if #new == 0 or (#old == 1 and old[1] == "") then
    return vim.api.nvim_buf_set_lines(buf, 0, -1, true, new)
  end
  local hunks = M.hunks(old, new)
  local resume_folds = #hunks > FEW_HUNKS and pause_folds(buf)
  for index = #hunks, 1, -1 do
    local old_start, old_count, new_start, new_count = unpack(hunks[index])
    local row = old_count == 0 and old_start or old_start - 1
    local lines = vim.list_slice(new, new_start, new_start + new_count - 1)
    if old_count == new_count and not table.concat(lines):find("%z") then
      -- Unlike the API, this keeps the marks on the lines themselves. It takes no NUL.
      vim.fn.setbufline(buf, old_start, lines)
    else
      vim.api.nvim_buf_set_lines(buf, row, row + old_count, true, lines)
    end
  end
  if resume_folds then
    resume_folds()
  end
end

---Gives a buffer new content, as one undo step. Returns false if that is not valid in `encoding`.
---@param buf integer
---@param content string
---@param encoding string?
---@param old? string[] The buffer's lines, if they are at hand.
---@return boolean
function M.set(buf, content, encoding, old)
  local text = content ---@type string?
  if encoding then
    text = M.convert({ content = content, from = encoding, to = "utf-8" })
  end
  if not text then
    return false
  end
  local options = vim.bo[buf]
  local lines, wanted = parse(text, options.fileformat)
  -- Changing a 'readonly' buffer would pause the editor on a warning.
  local readonly, modifiable = options.readonly, options.modifiable
  options.readonly, options.modifiable = false, true
  M.break_undo(buf)
  local ok, failure = pcall(set_lines, buf, old or vim.api.nvim_buf_get_lines(buf, 0, -1, true), lines)
  M.break_undo(buf)
  for name, value in pairs(ok and wanted or {}) do
    if options[name] ~= value then
      options[name] = value
    end
  end
  options.readonly, options.modifiable = readonly, modifiable
  if not ok then
    error(failure, 0)
  end
  return true
end

return M
