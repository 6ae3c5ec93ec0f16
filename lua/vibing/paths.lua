---What more than one module needs to know of a path.
local M = {}

---@type string?
local last_folder

---A path as the user typed it, made absolute. `~` is expanded, and `$` stays text. An empty one stays empty.
---@param path string
---@return string
function M.absolute(path)
  return path ~= "" and vim.fn.fnamemodify(vim.fs.normalize(path, { expand_env = false }), ":p") or ""
end

---The folder that the user works in. Under 'autochdir' the current folder only follows the current file.
---@return string
function M.folder()
  local current = vim.fn.getcwd()
  if not vim.o.autochdir then
    return current
  end
  -- The chats of all work trees are kept in the main one, so their folder says nothing of where the user works.
  if last_folder and (current .. "/"):find("/.vibing/", 1, true) then
    return last_folder
  end
  local top, start = vim.fs.root(current, ".git"), vim.uv.fs_realpath(vim.env.PWD or "")
  if top and not vim.startswith(vim.uv.os_homedir() .. "/", top .. "/") then
    last_folder = top
  else
    last_folder = start and vim.startswith(current .. "/", start .. "/") and start or current
  end
  return last_folder
end

---Identifies a file as it is now, if there is one. The server computes the same for chats.
---@param path string
---@return string?
function M.stamp(path)
  local stat = vim.uv.fs_stat(path)
  return stat and ("%d.%d:%d"):format(stat.mtime.sec, stat.mtime.nsec, stat.size)
end

---The folder in which each command that the agent is running has a folder of its own.
---@return string
function M.commands()
  local state = vim.env.XDG_STATE_HOME
  return (state and vim.startswith(state, "/") and state or vim.uv.os_homedir() .. "/.local/state")
    .. "/vibing/commands"
end

---@return boolean
function M.has_commands()
  local listing = vim.uv.fs_scandir(M.commands())
  return listing ~= nil and vim.uv.fs_scandir_next(listing) ~= nil
end

return M
