---A chat buffer and its file. The daemon saves as a chat runs; `:write` works without it.
---
---The buffer is `acwrite`, so Neovim does not watch the file, and no save of ours leads to a reload or a prompt.
local draft = require("vibing.chat.draft")
local paths = require("vibing.paths")
local sync = require("vibing.chat.sync")

local M = {}
local H = {}

local AUTOSAVE_MS = 1000

---@type table<vibing.Chat, uv.uv_timer_t>
local timers = {}

---@param chat vibing.Chat
---@param group integer
function M.attach(chat, group)
  local bo, path = vim.bo[chat.buf], vim.api.nvim_buf_get_name(chat.buf)
  bo.buftype, bo.bufhidden, bo.swapfile, bo.undofile, bo.modeline = "acwrite", "hide", false, false, false
  chat.stamp = paths.stamp(path)
  if chat.stamp and not bo.bomb and bo.fileencoding ~= "" and bo.fileencoding ~= "utf-8" then
    H.read_as_bytes(chat.buf, path)
  end
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    group = group,
    buffer = chat.buf,
    callback = function(event)
      local problem = H.write(chat, event.match)
      if problem then
        require("vibing.notify").error(problem)
      end
    end,
  })
  vim.api.nvim_create_autocmd("ExitPre", {
    group = group,
    callback = function()
      -- If this fails, Neovim refuses to quit, as for any unsaved buffer.
      if H.has_only_draft_unsaved(chat) and paths.stamp(vim.api.nvim_buf_get_name(chat.buf)) == chat.stamp then
        H.write(chat, vim.api.nvim_buf_get_name(chat.buf))
      end
    end,
  })
end

---@param chat vibing.Chat
---@return boolean
function H.has_only_draft_unsaved(chat)
  local from = not chat.sync.detached and chat.unsaved_from
  return from and from >= (draft.row(chat) or math.huge) or false
end

---Saves the draft soon, since a chat has no swap file. Changes to its past wait for a send or `:w`.
---@param chat vibing.Chat
function M.autosave(chat)
  timers[chat] = timers[chat] or vim.uv.new_timer()
  timers[chat]:start(AUTOSAVE_MS, 0, function()
    timers[chat]:close()
    timers[chat] = nil
    vim.schedule(function()
      if chat.unsaved_from and not chat.sync.detached then
        sync.request(chat, "chat.autosave", { draft_only = not H.has_only_draft_unsaved(chat) }, function() end)
      end
    end)
  end)
end

---@param chat vibing.Chat
---@param params { stamp: string, whole: boolean } `whole` if the file now has all that the daemon has.
function M.saved(chat, params)
  chat.stamp = params.stamp
  if params.whole and not chat.sync.typed then
    chat.unsaved_from, vim.bo[chat.buf].modified = nil, false
  end
end

---@param chat vibing.Chat
---@param params { path: string }
function M.rename(chat, params)
  local old = vim.api.nvim_buf_get_name(chat.buf)
  vim.api.nvim_buf_set_name(chat.buf, vim.fn.fnamemodify(params.path, ":."))
  -- Renaming leaves an empty buffer under the old name.
  if old ~= "" and old ~= params.path and vim.fn.bufexists(old) == 1 then
    vim.api.nvim_buf_delete(vim.fn.bufadd(old), { force = true })
  end
end

---The original cut characters in half, and for one such byte Neovim reads the whole file as Latin-1.
---@param buf integer
---@param path string
function H.read_as_bytes(buf, path)
  local bo, handle = vim.bo[buf], assert(io.open(path, "rb"))
  local lines = vim.split(handle:read("*a"), bo.fileformat == "dos" and "\r\n" or "\n", { plain = true })
  handle:close()
  local levels = bo.undolevels
  bo.undolevels = -1
  vim.api.nvim_buf_set_lines(buf, 0, -1, true, vim.list_slice(lines, 1, bo.endofline and #lines - 1 or #lines))
  bo.undolevels, bo.fileencoding = levels, "utf-8"
  bo.modified = false
end

---Replaces the file whole or not at all.
---@param path string
---@param bytes string
---@return string? problem
function H.replace(path, bytes)
  path = vim.uv.fs_realpath(path) or path
  local old = vim.uv.fs_stat(path)
  local fd, temporary = vim.uv.fs_mkstemp(path .. ".XXXXXX")
  if not fd then
    return temporary
  end
  local ok, problem = pcall(function()
    assert(assert(vim.uv.fs_write(fd, bytes)) == #bytes, "the disk is full")
    assert(vim.uv.fs_fchmod(fd, old and old.mode or tonumber("600", 8)))
    assert(vim.uv.fs_fsync(fd))
    assert(vim.uv.fs_rename(temporary, path))
  end)
  vim.uv.fs_close(fd)
  vim.uv.fs_unlink(temporary)
  return not ok and (tostring(problem):gsub("^.-%.lua:%d+: ", "")) or nil
end

---@param chat vibing.Chat
---@param path string
---@return string? problem
function H.write(chat, path)
  local bo = vim.bo[chat.buf]
  local own = path == vim.api.nvim_buf_get_name(chat.buf)
  local stamp = paths.stamp(path)
  if own and stamp and stamp ~= chat.stamp and vim.v.cmdbang == 0 then
    return "The file has changed since it was read. :w! overwrites it, and :e! reads it"
  end
  draft.escape(chat)
  local newline = bo.fileformat == "dos" and "\r\n" or "\n"
  local text = table.concat(vim.api.nvim_buf_get_lines(chat.buf, 0, -1, true), newline)
  local problem = H.replace(path, (bo.bomb and "\239\187\191" or "") .. text .. (bo.endofline and newline or ""))
  if problem then
    return ("Cannot save %s: %s"):format(vim.fn.fnamemodify(path, ":~:."), problem)
  elseif own then
    chat.stamp, chat.unsaved_from, bo.modified = paths.stamp(path), nil, false
  end
end

return M
