---Keeps a chat buffer in step with the chat in the server.
---
---The server sends edits against its copy of the buffer, and they are moved past whatever the user has typed. A request
---hands those changes over in a snapshot. One request is under way at a time.
local daemon = require("vibing.daemon")
local draft = require("vibing.chat.draft")
local hunks = require("vibing.chat.hunks")
local note = require("vibing.chat.note")

local M = {}
local H = {}

---Copying more lines than this would hold up the first draw, so it waits for that.
local LONG_CHAT, FIRST_DRAW_MS = 5000, 100
local RETRY_MS = 5

local namespace = vim.api.nvim_create_namespace("vibing.sync")

---How many changes the user has made above the draft, and in it.
---@alias vibing.EditCounts { past: integer, draft: integer }

---@class vibing.ChatRequest
---@field method string
---@field params? table
---@field callback vibing.Callback
---@field carries? "nothing"|"draft"|"text" What goes along in place of the changes, if the view is attached.
---@field is_send? boolean Whether lines typed while it waits are kept from it.
---@field last? integer The extmark on the last line that it may send.

---@class vibing.Sync
---@field revision integer? That of the server's copy. Without one, the view is not attached.
---@field changes vibing.ChangedRows[] Against the server's copy.
---@field pending { changes: vibing.ChangedRows[], edits: vibing.EditCounts }? Against the snapshot under way.
---@field edits vibing.EditCounts
---@field committed vibing.EditCounts Those of `edits` that the server has.
---@field owns_draft boolean Whether the draft is this view's own, and not only what the file had.
---@field queue vibing.ChatRequest[] The first one is under way.
---@field writer "user"|"note"|"server" Who is changing the buffer.
---@field detached boolean

---@param is_modified boolean
---@return vibing.Sync
function M.new(is_modified)
  return {
    changes = {},
    edits = { past = is_modified and 1 or 0, draft = 0 },
    committed = { past = 0, draft = 0 },
    owns_draft = is_modified,
    queue = {},
    writer = "user",
    detached = false,
  }
end

---@param chat vibing.Chat
---@param on_typed fun(part: "past"|"draft")
function M.attach(chat, on_typed)
  local sync = chat.sync
  vim.api.nvim_buf_attach(chat.buf, false, {
    on_lines = function(_, _, _, first, last, new_last)
      if sync.detached or sync.writer == "server" then
        return sync.detached
      end
      hunks.record(sync.changes, first, last, new_last)
      if sync.pending then
        hunks.record(sync.pending.changes, first, last, new_last)
      end
      if sync.writer == "user" then
        local part = first <= (draft.last_known_row(chat) or chat.stamp and math.huge or -1) and "past" or "draft"
        sync.edits[part], sync.owns_draft = sync.edits[part] + 1, true
        on_typed(part)
      end
    end,
  })
end

---Leaves the chat. The next request attaches again.
---@param chat vibing.Chat
function M.close(chat)
  if daemon.running() and (chat.sync.revision or chat.sync.pending) then
    daemon.request("chat.close", nil, function() end, { view = chat.id })
  end
  chat.sync.revision = nil
end

---The server has taken over the snapshot.
---@param chat vibing.Chat
---@param params { revision: integer }
function M.synced(chat, params)
  local sync, pending = chat.sync, chat.sync.pending
  if pending then
    sync.revision, sync.changes, sync.committed = params.revision, pending.changes, pending.edits
    sync.pending, sync.owns_draft = nil, true
  end
end

---Attaches once the server is up, so that a long chat is on screen before its text is copied.
---@param chat vibing.Chat
---@param on_error fun(chat: vibing.Chat, err: string)
function M.open(chat, on_error)
  local function report(err)
    if err then
      on_error(chat, err)
    end
  end
  daemon.request("ping", nil, function(err)
    local function open()
      M.request(chat, { method = "chat.open", callback = report })
    end
    if err then
      vim.schedule(function()
        report(err)
      end)
    elseif not chat.sync.detached and vim.api.nvim_buf_line_count(chat.buf) > LONG_CHAT then
      vim.defer_fn(open, FIRST_DRAW_MS)
    else
      open()
    end
  end)
end

---@param chat vibing.Chat
---@param request vibing.ChatRequest
function M.request(chat, request)
  if chat.sync.detached then
    return
  end
  table.insert(chat.sync.queue, request)
  if request.is_send then
    request.last = vim.api.nvim_buf_set_extmark(chat.buf, namespace, vim.api.nvim_buf_line_count(chat.buf) - 1, 0, {})
  end
  if #chat.sync.queue == 1 then
    H.next(chat)
  end
end

---Sends the draft ahead of all that waits, for a buffer that is about to go.
---@param chat vibing.Chat
function M.send_draft_now(chat)
  if chat.sync.revision and draft.row(chat) then
    draft.escape(chat)
    local params, extras = { revision = chat.sync.revision }, { view = chat.id, text = H.text(chat, draft.row(chat)) }
    daemon.request("chat.draft", params, function() end, extras)
  end
end

---@param chat vibing.Chat
---@param first? integer
---@param last? integer
---@return string
function H.text(chat, first, last)
  local lines = note.lines_without(chat, first or 0, last or vim.api.nvim_buf_line_count(chat.buf))
  table.insert(lines, "")
  return table.concat(lines, "\n")
end

---@param chat vibing.Chat
---@param last? integer An extmark on the last line to send.
---@return vibing.protocol.Snapshot
function H.snapshot(chat, last)
  local sync, bo = chat.sync, vim.bo[chat.buf]
  local all = vim.api.nvim_buf_line_count(chat.buf)
  local count = last and math.min(vim.api.nvim_buf_get_extmark_by_id(chat.buf, namespace, last, {})[1] + 1, all) or all
  local from = sync.revision and math.min(sync.changes[1] and sync.changes[1].first or count, count) or 0
  local left_out, note_first, note_last = {}, note.rows(chat)
  if note_first and note_last and note_last <= count then
    hunks.record(left_out, note_first, note_first, note_last)
  end
  if count < all then
    hunks.record(left_out, count, count, all)
  end
  sync.pending = { changes = left_out, edits = { past = sync.edits.past, draft = sync.edits.draft - (all - count) } }
  return {
    revision = sync.revision,
    path = vim.api.nvim_buf_get_name(chat.buf),
    folder = chat.root,
    stamp = chat.stamp,
    layout = { crlf = bo.fileformat == "dos", bom = bo.bomb, eol = bo.endofline },
    from = from,
    text = H.text(chat, from, count),
    edited_past = sync.edits.past > sync.committed.past,
    owns_draft = sync.owns_draft,
    other_drafts = not sync.revision and chat.other_drafts or nil,
  }
end

---@param chat vibing.Chat
function H.next(chat)
  local sync, request = chat.sync, chat.sync.queue[1]
  if sync.detached or not request then
    return
  end
  draft.escape(chat)
  local params, extras, was_attached = request.params, { view = chat.id }, sync.revision ~= nil
  local draft_row = request.carries == "draft" and draft.row(chat)
  if not (was_attached and request.carries) then
    extras.snapshot = H.snapshot(chat, request.last)
  end
  if request.carries == "text" then
    extras.text = H.text(chat)
  elseif request.carries == "draft" then
    params, extras.text =
      { revision = sync.revision or 0 }, was_attached and draft_row and H.text(chat, draft_row) or nil
  end
  daemon.request(request.method, params, function(err, result, code)
    sync.pending = nil
    if sync.detached then
      return
    elseif code == "stale" then
      vim.defer_fn(function()
        H.next(chat)
      end, RETRY_MS)
      return
    elseif code == "not_attached" and was_attached then
      sync.revision = nil
      return H.next(chat)
    elseif request.last then
      vim.api.nvim_buf_del_extmark(chat.buf, namespace, request.last)
    end
    local ok, failure = pcall(request.callback, err, result)
    table.remove(sync.queue, 1)
    H.next(chat)
    assert(ok, failure)
  end, extras)
end

return M
