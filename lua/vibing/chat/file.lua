---A chat buffer and its file. The server saves as a chat runs, and saves the draft; `:write` works without it.
---
---The buffer is `acwrite`, so Neovim does not watch the file, and no save of ours leads to a reload or a prompt.
local draft = require("vibing.chat.draft")
local note = require("vibing.chat.note")
local paths = require("vibing.paths")
local sync = require("vibing.chat.sync")

local M = {}
local H = {}

local AUTOSAVE_MS, QUIT_TIMEOUT_MS, SAVED_TIMEOUT_MS = 1000, 2000, 100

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
  vim.api.nvim_create_autocmd("BufFilePost", {
    group = group,
    buffer = chat.buf,
    callback = function()
      -- After `:file` or `:saveas`, the buffer shows another chat.
      if not chat.is_renaming then
        sync.close(chat)
        chat.stamp = paths.stamp(vim.api.nvim_buf_get_name(chat.buf))
      end
    end,
  })
  vim.api.nvim_create_autocmd("ExitPre", {
    group = group,
    callback = function()
      H.save_before_quit(chat)
    end,
  })
end

---Whether someone else has written the file since this buffer last read or wrote it.
---@param chat vibing.Chat
---@return boolean
function M.is_behind(chat)
  local stamp = paths.stamp(vim.api.nvim_buf_get_name(chat.buf))
  return stamp ~= nil and stamp ~= chat.stamp
end

---If this fails, the buffer is modified, and Neovim refuses to quit as for any other.
---@param chat vibing.Chat
function H.save_before_quit(chat)
  if chat.unsaved.draft and (chat.sync.revision or not chat.unsaved.past and M.is_behind(chat)) then
    H.save_draft(chat)
    vim.wait(QUIT_TIMEOUT_MS, function()
      return not chat.sync.queue[1]
    end, 1)
  end
  if chat.unsaved.draft then
    vim.bo[chat.buf].modified = true
    if not chat.unsaved.past then
      H.write(chat, vim.api.nvim_buf_get_name(chat.buf))
    end
  end
end

---'modified' says whether closing the buffer would lose text. A draft is safe while the server can save it.
---@param chat vibing.Chat
function M.show_modified(chat)
  if not chat.sync.detached then
    local is_safe = chat.sync.revision and not chat.unsaved.has_failed
    vim.bo[chat.buf].modified = chat.unsaved.past or chat.unsaved.draft and not is_safe or false
  end
end

---Saves the draft soon, since a chat has no swap file. Changes to its past wait for a send or `:w`.
---@param chat vibing.Chat
---@param part "past"|"draft"
function M.on_typed(chat, part)
  chat.unsaved.draft, chat.unsaved[part] = true, true
  M.show_modified(chat)
  timers[chat] = timers[chat] or vim.uv.new_timer()
  timers[chat]:start(AUTOSAVE_MS, 0, function()
    timers[chat]:close()
    timers[chat] = nil
    vim.schedule(function()
      if chat.unsaved.draft then
        H.save_draft(chat)
      end
    end)
  end)
end

---@param chat vibing.Chat
function H.save_draft(chat)
  local edits = vim.deepcopy(chat.sync.edits)
  sync.request(chat, {
    method = "chat.draft",
    carries = "draft",
    callback = function(err)
      chat.unsaved.has_failed = err ~= nil
      chat.unsaved.draft = chat.unsaved.draft and (err ~= nil or not vim.deep_equal(edits, chat.sync.edits))
      M.show_modified(chat)
    end,
  })
end

---@param chat vibing.Chat
---@param params { stamp: string, whole: boolean, other_drafts: string? } `whole` if the file now has all that the server has.
function M.saved(chat, params)
  local edits, committed = chat.sync.edits, chat.sync.committed
  chat.stamp, chat.other_drafts = params.stamp, params.other_drafts
  if params.whole then
    chat.unsaved.past = chat.unsaved.past and edits.past > committed.past
    chat.unsaved.draft = chat.unsaved.draft and not vim.deep_equal(edits, committed)
    M.show_modified(chat)
  end
end

---@param chat vibing.Chat
---@param params { path: string }
function M.rename(chat, params)
  local old = vim.api.nvim_buf_get_name(chat.buf)
  chat.is_renaming = true
  local ok, failure = pcall(vim.api.nvim_buf_set_name, chat.buf, vim.fn.fnamemodify(params.path, ":."))
  chat.is_renaming = nil
  assert(ok, failure)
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
  if own and chat.sync.revision then
    -- The server may have saved just now, and its word of that is then on the way.
    vim.wait(SAVED_TIMEOUT_MS, function()
      return not M.is_behind(chat)
    end, 1)
  end
  if own and M.is_behind(chat) and vim.v.cmdbang == 0 then
    return "The file has changed since it was read. :w! overwrites it, and :e! reads it"
  end
  draft.escape(chat)
  local newline = bo.fileformat == "dos" and "\r\n" or "\n"
  local text = table.concat(note.lines_without(chat, 0, vim.api.nvim_buf_line_count(chat.buf)), newline)
  local saves = require("vibing.editor.saves")
  saves.on_write(path, false)
  local problem = H.replace(path, (bo.bomb and "\239\187\191" or "") .. text .. (bo.endofline and newline or ""))
  saves.on_write(path, true)
  if problem then
    return ("Cannot save %s: %s"):format(vim.fn.fnamemodify(path, ":~:."), problem)
  elseif own then
    chat.stamp, chat.unsaved, bo.modified = paths.stamp(path), {}, false
    if chat.sync.revision then
      sync.request(chat, { method = "chat.write", callback = function() end })
    end
  end
end

return M
