---Tells the commands that the agent is running what the user saves, so that it is not taken for their doing.
---
---This needs no connection to the server. Each running command has a folder, and a save leaves a note there. The format
---is described in `ledger/command/others.rs`.
local buffers = require("vibing.editor.buffers")
local content = require("vibing.editor.content")
local paths = require("vibing.paths")

local M = {}
local H = {}

local LARGEST = 32 * 1024 * 1024

---@type table<string, { name: string, stamp: string?, folders: string[] }> The latest note on each file.
local notes = {}

---Whether one of the agent's scripts is running. What it writes is the agent's.
M.is_agents = false

---The folders of the commands that run in a work tree with this file.
---@param path string
---@return string[]
function H.folders(path)
  local commands, folders = paths.commands(), {}
  for name in vim.fs.dir(commands) do
    local root = H.read(("%s/%s/root"):format(commands, name))
    if root and vim.startswith(path, root .. "/") then
      table.insert(folders, commands .. "/" .. name)
    end
  end
  return folders
end

---@param path string
---@return string?
function H.read(path)
  local stat = vim.uv.fs_stat(path)
  local file = stat and stat.type == "file" and stat.size <= LARGEST and io.open(path, "rb")
  if not file then
    return nil
  end
  local text = file:read("*a")
  file:close()
  return text
end

---@param path string
---@return string?
function H.side(path)
  local text = H.read(path)
  return text and "+" .. text or not vim.uv.fs_stat(path) and "-" or nil
end

---Writes or removes one file of the note on `path`. A command may have ended by now, so this never fails.
---@param path string
---@param extension string
---@param text string?
function H.put(path, extension, text)
  for _, folder in ipairs(notes[path].folders) do
    local name = folder .. "/" .. notes[path].name
    local file = text and vim.uv.fs_open(name, "w", tonumber("600", 8))
    local is_written = file and text and vim.uv.fs_write(file, text) == #text
    if file then
      vim.uv.fs_close(file)
    end
    if is_written then
      vim.uv.fs_rename(name, name .. extension)
    else
      vim.uv.fs_unlink(name .. extension)
    end
  end
end

---@param path string
---@param before string? The file before the save, if that is known.
function H.begin(path, before)
  local seconds, microseconds = vim.uv.gettimeofday()
  local name = ("%010d%06d-%d"):format(seconds, microseconds, vim.uv.os_getpid())
  notes[path] = { name = name, folders = H.folders(path) }
  H.put(path, ".before", before)
  H.put(path, ".path", path)
end

---@param path string
---@param after string?
function H.finish(path, after)
  H.put(path, ".after", after)
  notes[path].stamp = paths.stamp(path)
end

---Notes that the user is about to write a file, or has written it.
---@param file string
---@param is_written boolean
function M.on_write(file, is_written)
  local path = vim.uv.fs_realpath(file) or vim.fn.resolve(file)
  local last, folders = notes[path], H.folders(path)
  if M.is_agents or not folders[1] then
    return
  end
  local is_open = last and vim.deep_equal(last.folders, folders)
  if is_written then
    if not is_open or last.stamp then
      H.begin(path, nil)
    end
    H.finish(path, H.side(path))
  elseif is_open and last.stamp and last.stamp == paths.stamp(path) then
    -- Saves in a row share one note, so that an autosave does not fill the disk.
    last.stamp = nil
    H.put(path, ".after", nil)
  else
    H.begin(path, H.side(path))
  end
end

---Whether the buffer's present text is one that it has written.
---@param buf integer
---@return boolean
function H.was_written(buf)
  local tree = vim.fn.undotree(buf)
  return vim.iter(tree.entries):any(function(entry)
    return entry.seq == tree.seq_cur and entry.save == tree.save_last
  end)
end

---Notes the saves that raised no event, as those of an autocommand that is not nested.
function M.find_silent_writes()
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    local is_clean = vim.api.nvim_buf_is_loaded(buf) and buffers.is_file(buf) and not vim.bo[buf].modified
    local path = is_clean and buffers.path(buf)
    local stamp = path and paths.stamp(path)
    -- Neither an event nor the server has accounted for this state of the file.
    if path and stamp and stamp ~= vim.b[buf].vibing_stamp and H.was_written(buf) then
      local text = content.get(buf)
      if H.read(path) == text then
        vim.b[buf].vibing_stamp = stamp
        if not M.is_agents then
          M.credit_user(path, text)
        end
      end
    end
  end
end

---Notes that a file was written with `text`, which is the user's.
---@param path string
---@param text string
function M.credit_user(path, text)
  H.begin(path, nil)
  H.finish(path, "+" .. text)
end

return M
