---The pending hunks of this Neovim's chats and inline actions, as the server finds them in a buffer.
local buffers = require("vibing.editor.buffers")
local daemon = require("vibing.daemon")
local preview = require("vibing.preview")

local M = {}
local H = {}

---@class vibing.FileHunk
---@field subject vibing.Subject
---@field parts integer[]
---@field conflict boolean
---@field line integer Its first line. If it only removes, the line that follows, which may be past the end.
---@field first integer The lines on which the cursor is at it.
---@field last integer
---@field added vibing.Row[]
---@field removed vibing.Row[]

local MOST_LEDGERS = 10

---@type vibing.Subject[] Those that are no open chat, the latest first.
local ledgers = {}

---Has the hunks of an inline action, of MCP clients or of a closed chat count too.
---@param subject vibing.Subject
function M.include(subject)
  local others = vim.tbl_filter(function(other)
    return other.owner.ledger ~= subject.owner.ledger
  end, ledgers)
  ledgers = { subject, unpack(others, 1, math.min(#others, MOST_LEDGERS - 1)) }
end

---For when a chat is opened, which from then on speaks for its own ledger.
function M.forget_closed_chats()
  ledgers = vim.tbl_filter(function(subject)
    return not subject.may_be_chat
  end, ledgers)
end

---@return vibing.Subject[]
function M.subjects()
  local chats = package.loaded["vibing.chat"] and require("vibing.chat").all() or {}
  return vim.list_extend(vim.tbl_map(preview.of_chat, chats), ledgers)
end

---@param subjects vibing.Subject[]
---@return table[]
function M.owners(subjects)
  return vim.tbl_map(function(subject)
    return subject.owner
  end, subjects)
end

---Calls back with the hunks in order. If the buffer has changed meanwhile, they are asked for again.
---@param buf integer
---@param callback fun(hunks: vibing.FileHunk[]?, problem: string?)
function M.fetch(buf, callback)
  local subjects = M.subjects()
  if not subjects[1] or not vim.api.nvim_buf_is_loaded(buf) then
    return callback({})
  end
  local tick = vim.api.nvim_buf_get_changedtick(buf)
  daemon.request("changes.hunks", { owners = M.owners(subjects), path = buffers.path(buf) }, function(err, found)
    if err or not vim.api.nvim_buf_is_loaded(buf) then
      return callback(nil, err)
    elseif tick ~= vim.api.nvim_buf_get_changedtick(buf) then
      return M.fetch(buf, callback)
    end
    local hunks = {}
    for index, list in ipairs(found) do
      for _, hunk in ipairs(list) do
        hunks[#hunks + 1] = H.is_in(buf, hunk) and H.describe(buf, hunk, subjects[index]) or nil
      end
    end
    table.sort(hunks, function(a, b)
      return a.line < b.line
    end)
    callback(hunks)
  end)
end

---The server reads a saved buffer's file, which another program may have changed.
---@param buf integer
---@param hunk vibing.Hunk
---@return boolean
function H.is_in(buf, hunk)
  for _, row in ipairs(hunk.rows) do
    if row.sign ~= "-" then
      local line = vim.api.nvim_buf_get_lines(buf, row.number - 1, row.number, false)[1]
      -- A row is cut if it is long, and has no bytes that are not UTF-8.
      if not (line and vim.startswith(line, row.text:match("^[%g \t]*"))) then
        return false
      end
    end
  end
  return true
end

---@param buf integer
---@param hunk vibing.Hunk
---@param subject vibing.Subject
---@return vibing.FileHunk
function H.describe(buf, hunk, subject)
  local sides = { ["+"] = {}, ["-"] = {}, [" "] = {} }
  for _, row in ipairs(hunk.rows) do
    table.insert(sides[row.sign], row)
  end
  local first = math.min(hunk.line, vim.api.nvim_buf_line_count(buf))
  return {
    subject = subject,
    parts = hunk.parts,
    conflict = hunk.conflict,
    line = hunk.line,
    first = first,
    last = first + math.max(#sides["+"] - 1, 0),
    added = sides["+"],
    removed = sides["-"],
  }
end

return M
