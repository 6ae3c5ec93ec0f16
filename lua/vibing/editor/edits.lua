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

---@param script fun() It must not fail.
---@return vibing.editor.BufferEdit[]
function M.made_by(script)
  local before = unsaved()
  local stamps = {}
  for path in pairs(before) do
    stamps[path] = paths.stamp(path)
  end
  saves.is_agents = true
  script()
  saves.is_agents = false
  local after, edits = unsaved(), {}
  for path in pairs(vim.tbl_extend("keep", before, after)) do
    local old, new = before[path], after[path]
    if old and paths.stamp(path) ~= stamps[path] then
      saves.credit_user(path, old)
      old = nil
    end
    if old ~= new then
      local encode = vim.base64.encode
      table.insert(edits, { path = path, before = old and encode(old), after = new and encode(new) })
    end
  end
  return edits
end

return M
