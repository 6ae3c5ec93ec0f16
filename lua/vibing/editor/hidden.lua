---Loading files out of sight, so that language servers attach to them, and keeping those in step with the disk.
local buffers = require("vibing.editor.buffers")
local paths = require("vibing.paths")
local starts = require("vibing.editor.starts")

local M = {}

---How many buffers that the user has never looked at stay loaded.
local MOST_KEPT = 200

---@type integer[] Those, oldest first.
local unseen = {}

---@type table<integer, integer> When each was loaded, on the event loop's clock.
M.loaded_at = {}

---@type table<integer, string> Identifies each buffer's file as it was when last checked.
local stamps = {}

---@param buf integer
---@return boolean
local function is_unseen(buf)
  return vim.api.nvim_buf_is_loaded(buf) and not vim.bo[buf].buflisted and not vim.bo[buf].modified
end

---Reads a clean buffer again if its file has changed. A server knows a loaded file only by its buffer.
---@param buf integer
function M.catch_up(buf)
  local stamp = paths.stamp(vim.api.nvim_buf_get_name(buf))
  if stamp and stamp ~= stamps[buf] and not vim.bo[buf].modified then
    stamps[buf] = stamp
    buffers.reload(buf)
  elseif not stamp and M.loaded_at[buf] and is_unseen(buf) and not vim.fn.win_findbuf(buf)[1] then
    vim.api.nvim_buf_delete(buf, { unload = true })
  end
end

---@param path string
---@param hold vibing.Hold
---@return integer buf
function M.load(path, hold)
  local found = buffers.find(path)
  if found then
    M.catch_up(found)
    return found
  end
  local buf = vim.fn.bufadd(path)
  -- With no swap file there is no question about one. The user gets it on first seeing the buffer.
  vim.bo[buf].swapfile = false
  starts.guard(buf, hold)
  local ok, problem = pcall(vim.api.nvim_exec2, "silent call bufload(" .. buf .. ")", { output = true })
  if not ok and not vim.api.nvim_buf_is_loaded(buf) then
    error(problem, 0)
  end
  vim.api.nvim_create_autocmd("BufEnter", {
    buffer = buf,
    callback = function()
      if vim.fn.win_gettype() ~= "autocmd" then
        vim.bo[buf].swapfile, vim.bo[buf].buflisted = vim.go.swapfile, true
        return true
      end
    end,
  })
  M.loaded_at[buf] = vim.uv.now()
  table.insert(unseen, buf)
  local oldest = #unseen > MOST_KEPT and table.remove(unseen, 1)
  if oldest and is_unseen(oldest) and not vim.fn.win_findbuf(oldest)[1] then
    vim.api.nvim_buf_delete(oldest, { unload = true })
  end
  return buf
end

---@param request { path: string, hold: vibing.Hold }
---@return [integer, string[]] loaded The buffer, and the servers that are held back for it.
function M.open(request)
  local buf = M.load(request.path, request.hold)
  return { buf, starts.held(buf) }
end

return M
