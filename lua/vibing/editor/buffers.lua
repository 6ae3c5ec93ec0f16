---Finding the buffer of a file, and keeping it in step with the server's changes.
local content = require("vibing.editor.content")
local paths = require("vibing.paths")

local M = {}

local group = vim.api.nvim_create_augroup("vibing.editor.buffers", {})

---Canonical paths by buffer name. Every tool call looks through all buffers, which must not cost a
---system call for each.
---@type table<string, string>
local resolved = {}

vim.api.nvim_create_autocmd({ "BufReadPost", "BufWritePost", "BufUnload" }, {
  group = group,
  callback = function(event)
    resolved[vim.api.nvim_buf_get_name(event.buf)] = nil
  end,
})

---The server's name for a buffer: its canonical path, or with no file a relative name that no other
---Neovim uses.
---@param buf integer
---@return string
function M.path(buf)
  local name = vim.api.nvim_buf_get_name(buf)
  if not vim.startswith(name, "/") then
    return ("buffer:%d:%d"):format(vim.uv.os_getpid(), buf)
  end
  resolved[name] = resolved[name] or vim.uv.fs_realpath(name) or vim.fn.resolve(name)
  return resolved[name]
end

---Whether a buffer stands for the file that it is named after.
---@param buf integer
---@return boolean
function M.is_file(buf)
  return vim.bo[buf].buftype == "" and vim.startswith(vim.api.nvim_buf_get_name(buf), "/")
end

---The loaded buffer that the server calls `path`.
---@param path string
---@return integer?
function M.find(path)
  local pid, number = path:match("^buffer:(%d+):(%d+)$")
  if pid then
    local buf = tonumber(number) --[[@as integer]]
    return tonumber(pid) == vim.uv.os_getpid() and vim.api.nvim_buf_is_loaded(buf) and buf or nil
  end
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_is_loaded(buf) and M.path(buf) == path and M.is_file(buf) then
      return buf
    end
  end
end

---@param request { path: string }
---@return { number: integer, tick: integer, modifiable: boolean, is_current: boolean, encoding: string?, unsaved: string? }?
function M.get(request)
  local buf = M.find(request.path)
  if not buf then
    return nil
  end
  local buffer = {
    number = buf,
    tick = vim.api.nvim_buf_get_changedtick(buf),
    modifiable = vim.bo[buf].modifiable,
    is_current = vim.b[buf].vibing_stamp == paths.stamp(request.path),
    encoding = content.encoding(buf),
  }
  if vim.bo[buf].modified or not M.is_file(buf) then
    buffer.unsaved, buffer.encoding = content.get(buf)
  end
  return buffer
end

---The text of each file with unsaved changes, by path.
---@return table<string, string>
function M.unsaved()
  local texts = {}
  for _, info in ipairs(vim.fn.getbufinfo({ bufmodified = 1, bufloaded = 1 })) do
    if M.is_file(info.bufnr) then
      texts[M.path(info.bufnr)] = content.text(info.bufnr)
    end
  end
  return texts
end

---@param request { buf: integer, tick: integer, content: string }
function M.replace(request)
  local buf = request.buf
  if not vim.api.nvim_buf_is_loaded(buf) or vim.api.nvim_buf_get_changedtick(buf) ~= request.tick then
    error("the buffer changed in the meantime; read it again", 0)
  end
  local encoding = content.encoding(buf) and select(2, content.get(buf))
  if not content.set(buf, request.content, encoding) then
    error(("the text is not valid %s, which is the buffer's encoding"):format(encoding), 0)
  end
end

---Runs a command in a buffer with `handler` in the place of what Neovim would do on `event`.
---@param buf integer
---@param event string
---@param command string
---@param handler fun()
local function intercept(buf, event, command, handler)
  -- The command is run from inside the same autocommand. So if that cannot fire, because events are
  -- ignored or blocked, the command is not run either.
  local inside = false
  local id = vim.api.nvim_create_autocmd(event, {
    group = group,
    buffer = buf,
    nested = true,
    callback = function()
      if inside then
        handler()
      else
        inside = true
        pcall(vim.api.nvim_command, command)
      end
    end,
  })
  vim.api.nvim_buf_call(buf, function()
    vim.api.nvim_exec_autocmds(event, { group = group, buffer = buf, modeline = false })
  end)
  vim.api.nvim_del_autocmd(id)
end

---Makes Neovim take the file on disk for its own last write. Nothing is written, so no formatter
---runs and no newline is added.
---@param buf integer
---@param clean boolean whether the buffer now equals the file
local function adopt_file(buf, clean)
  intercept(buf, "BufWriteCmd", "silent keepalt lockmarks write!", function()
    vim.bo[buf].modified = not clean
    vim.b[buf].vibing_stamp = paths.stamp(M.path(buf))
  end)
end

---@param request { buf: integer }
function M.acknowledge(request)
  if vim.api.nvim_buf_is_loaded(request.buf) then
    adopt_file(request.buf, not vim.bo[request.buf].modified)
  end
end

---Writes a buffer as `:update` would, at the user's wish. A file that has changed on disk is left alone.
---@param request { buf: integer }
function M.save(request)
  if vim.b[request.buf].vibing_stamp ~= paths.stamp(M.path(request.buf)) then
    error("the file has changed since it was read", 0)
  end
  vim.api.nvim_buf_call(request.buf, function()
    vim.cmd("silent update")
  end)
end

---Reads a clean buffer again if its file has changed, with no prompt.
---@param buf integer
function M.reload(buf)
  vim.api.nvim_buf_call(buf, function()
    -- -1 stands for following the global value.
    local restore = ({ [0] = "setlocal noautoread", "setlocal autoread" })[vim.fn.eval("&l:autoread")]
    vim.cmd("noautocmd setlocal autoread")
    pcall(vim.api.nvim_command, "silent checktime " .. buf)
    vim.cmd("noautocmd " .. (restore or "set autoread<"))
  end)
end

---Brings a clean buffer up to date with its file, which has gone from `before` to `after`.
---@param request { path: string, before: string?, after: string? }
function M.refresh(request)
  local buf = M.find(request.path)
  if not buf or vim.bo[buf].modified then
    return
  end
  if not request.after then
    -- The text stays, as it does for any deleted file. An emptied buffer would be saved by an autosave.
    return intercept(buf, "FileChangedShell", "silent checktime " .. buf, function()
      vim.v.fcs_choice = ""
    end)
  end
  -- A buffer that was out of date, or that a plugin decodes, is for Neovim to read again.
  local lines = vim.api.nvim_buf_get_lines(buf, 0, -1, true)
  local faithful = not request.before or content.get(buf, lines) == request.before
  if not faithful or not content.set(buf, request.after, content.encoding(buf), lines) then
    return M.reload(buf)
  end
  adopt_file(buf, true)
  vim.bo[buf].modified = false
  if vim.bo[buf].undofile then
    -- An undo file counts only for the text that it was written with.
    vim.api.nvim_buf_call(buf, function()
      local file = vim.fn.undofile(vim.api.nvim_buf_get_name(buf))
      pcall(vim.api.nvim_command, "silent wundo " .. vim.fn.fnameescape(file))
    end)
  end
end

return M
