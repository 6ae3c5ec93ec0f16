---Keeps the daemon's copy of a chat in step with the buffer.
---
---Each request carries the lines from the first that changed, and only one is under way at a time. The daemon answers
---with edits against its copy, which are moved past whatever was typed meanwhile.
local daemon = require("vibing.daemon")
local draft = require("vibing.chat.draft")

local M = {}
local H = {}

---Copying more lines than this would hold up the first draw, so it waits for that.
local LONG_CHAT, FIRST_DRAW_MS = 5000, 100

local namespace = vim.api.nvim_create_namespace("vibing.sync")

---@class vibing.Change Rows `first..last` became `first..new_last`.
---@field first integer
---@field last integer
---@field new_last integer

---@class vibing.LineEdit
---@field first integer
---@field last integer
---@field lines string[]

---@class vibing.Sync
---@field generation integer The daemon that has our text.
---@field dirty_from integer? The first row that differs from its copy.
---@field changes vibing.Change[]? Those made since the request under way was sent.
---@field queue { method: string, params: table?, callback: vibing.Callback, last?: integer }[]
---@field writer "user"|"output"|"daemon" Who is changing the buffer. The daemon's edits are in its copy already.
---@field typed? boolean Whether the user has typed since the last request was sent.
---@field detached boolean

---@return vibing.Sync
function M.new()
  return { generation = 0, queue = {}, writer = "user", detached = false }
end

---@param chat vibing.Chat
---@param on_typed fun(chat: vibing.Chat)
function M.attach(chat, on_typed)
  local sync = chat.sync
  vim.api.nvim_buf_attach(chat.buf, false, {
    on_lines = function(_, _, _, first, last, new_last)
      if sync.detached or sync.writer == "daemon" then
        return sync.detached
      end
      sync.dirty_from = math.min(sync.dirty_from or first, first)
      if sync.changes then
        table.insert(sync.changes, { first = first, last = last, new_last = new_last })
      end
      if sync.writer == "user" then
        sync.typed, chat.unsaved_from = true, math.min(chat.unsaved_from or first, first)
        on_typed(chat)
      end
    end,
  })
end

---@param chat vibing.Chat
function M.detach(chat)
  chat.sync.detached, chat.sync.queue = true, {}
end

---Introduces the chat to the daemon once that is up, so that a long chat is on screen before its text is copied.
---@param chat vibing.Chat
---@param on_error fun(chat: vibing.Chat, err: string)
function M.open(chat, on_error)
  daemon.request("ping", nil, function(err)
    if err then
      return vim.schedule(function()
        on_error(chat, err)
      end)
    end
    local function introduce()
      M.request(chat, "chat.open", nil, function(open_err)
        if open_err then
          on_error(chat, open_err)
        end
      end)
    end
    if not chat.sync.detached and vim.api.nvim_buf_line_count(chat.buf) > LONG_CHAT then
      vim.defer_fn(introduce, FIRST_DRAW_MS)
    else
      introduce()
    end
  end)
end

---@param chat vibing.Chat
---@param method string
---@param params? table
---@param callback vibing.Callback
---@param frozen? boolean Whether lines typed while it waits its turn are kept from it, as from a send.
function M.request(chat, method, params, callback, frozen)
  if not chat.sync.detached then
    local row = vim.api.nvim_buf_line_count(chat.buf) - 1
    local last = frozen and chat.sync.changes and vim.api.nvim_buf_set_extmark(chat.buf, namespace, row, 0, {}) or nil
    table.insert(chat.sync.queue, { method = method, params = params, callback = callback, last = last })
    H.next(chat)
  end
end

---Says where the daemon's `edit` now belongs. Lines that were typed in meanwhile are never replaced.
---@param chat vibing.Chat
---@param edit vibing.LineEdit
---@return integer first
---@return integer last
function M.rebase(chat, edit)
  local first, last = edit.first, edit.last
  for _, change in ipairs(chat.sync.changes or {}) do
    if last <= change.first then
      local grown = #edit.lines - (last - first)
      change.first, change.last, change.new_last = change.first + grown, change.last + grown, change.new_last + grown
    elseif first >= change.last then
      local grown = change.new_last - change.last
      first, last = first + grown, last + grown
    else
      first = math.min(first, change.first)
      last = first
    end
  end
  if chat.sync.dirty_from then
    chat.sync.dirty_from = math.min(chat.sync.dirty_from, first, edit.first)
  end
  return first, last
end

---@param chat vibing.Chat
---@param last? integer An extmark on the last line to send.
---@return table
function H.snapshot(chat, last)
  local sync, bo = chat.sync, vim.bo[chat.buf]
  local all = vim.api.nvim_buf_line_count(chat.buf)
  local count = last and math.min(vim.api.nvim_buf_get_extmark_by_id(chat.buf, namespace, last, {})[1] + 1, all) or all
  local from = sync.generation == daemon.generation and math.min(sync.dirty_from or count, count) or 0
  local lines = vim.api.nvim_buf_get_lines(chat.buf, from, count, true)
  table.insert(lines, "")
  sync.generation, sync.dirty_from, sync.typed = daemon.generation, nil, false
  if count < all then
    sync.changes, sync.dirty_from, sync.typed = { { first = count, last = count, new_last = all } }, count, true
  end
  if last then
    vim.api.nvim_buf_del_extmark(chat.buf, namespace, last)
  end
  return {
    id = chat.id,
    path = vim.api.nvim_buf_get_name(chat.buf),
    root = chat.root,
    stamp = chat.stamp,
    layout = { crlf = bo.fileformat == "dos", bom = bo.bomb, eol = bo.endofline },
    from = from,
    text = table.concat(lines, "\n"),
  }
end

---@param chat vibing.Chat
function H.next(chat)
  local sync = chat.sync
  local request = not sync.changes and table.remove(sync.queue, 1)
  if not request then
    return
  end
  draft.escape(chat)
  sync.changes = {}
  daemon.start()
  daemon.request(request.method, request.params, function(err, result)
    -- The daemon may have refused the request before it took in the text.
    sync.changes, sync.generation = nil, err and 0 or sync.generation
    if not sync.detached then
      local ok, failure = pcall(request.callback, err, result)
      H.next(chat)
      assert(ok, failure)
    end
  end, H.snapshot(chat, request.last))
end

return M
