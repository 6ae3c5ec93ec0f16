---Finding out what one of the agent's scripts does to buffers. The server sees what it does to files.
local buffers = require("vibing.editor.buffers")
local content = require("vibing.editor.content")
local paths = require("vibing.paths")
local saves = require("vibing.editor.saves")

local M = {}

---@class vibing.editor.BufferEdit The texts are in Base64. Either is missing where it equals the file as that is now.
---@field path string
---@field before string?
---@field after string?

---The buffers of files, and those with no name, that have unsaved changes.
---@return table<string, string> texts By path.
local function unsaved()
  local found = {}
  for _, info in ipairs(vim.fn.getbufinfo({ bufmodified = 1, bufloaded = 1 })) do
    if vim.bo[info.bufnr].buftype == "" then
      found[buffers.path(info.bufnr)] = content.get(info.bufnr)
    end
  end
  return found
end

---Keeps a script from editing chats, which no reject could undo, until the result is called.
---@return fun() unlock
local function lock_chats()
  local chats = vim.tbl_filter(function(buf)
    return vim.api.nvim_buf_is_loaded(buf) and vim.bo[buf].filetype == "vibing" and vim.bo[buf].modifiable
  end, vim.api.nvim_list_bufs())
  local function set(is_modifiable)
    for _, buf in ipairs(vim.tbl_filter(vim.api.nvim_buf_is_valid, chats)) do
      vim.bo[buf].modifiable = is_modifiable
    end
  end
  set(false)
  return function()
    set(true)
  end
end

---@param script fun() It must not fail.
---@return vibing.editor.BufferEdit[]
function M.made_by(script)
  local before = unsaved()
  local stamps = {}
  for path in pairs(before) do
    stamps[path] = paths.stamp(path)
  end
  local unlock = lock_chats()
  saves.find_silent_writes()
  saves.is_agents = true
  script()
  saves.find_silent_writes()
  saves.is_agents = false
  unlock()
  local after, edits = unsaved(), {}
  for path in pairs(vim.tbl_extend("keep", before, after)) do
    local old, new = before[path], after[path] ---@type string?, string?
    if old and paths.stamp(path) ~= stamps[path] then
      saves.credit_user(path, old)
      old = nil
    end
    if old and not buffers.find(path) and not vim.startswith(path, "/") then
      -- A reject would have nowhere to put the text of a closed buffer with no file.
      content.set(vim.api.nvim_create_buf(true, false), old)
    elseif old ~= new then
      local encode = vim.base64.encode
      table.insert(edits, { path = path, before = old and encode(old), after = new and encode(new) })
    end
  end
  return edits
end

return M
