---Chat buffers: which there are, and what the server tells each to do. Each is a view of a chat in the server.
local alert = require("vibing.alert")
local daemon = require("vibing.daemon")
local draft = require("vibing.chat.draft")
local file = require("vibing.chat.file")
local output = require("vibing.chat.output")
local status = require("vibing.status")
local sync = require("vibing.chat.sync")

local M = {}
local H = {}

---What the server last said of a chat.
---@class vibing.ChatInfo: vibing.Status
---@field title? string
---@field model? string
---@field mode? string
---@field engine? string
---@field since? integer

---@class vibing.Chat
---@field id integer New each time that a buffer is loaded.
---@field buf integer
---@field root string Neovim's working folder when the chat was opened.
---@field info vibing.ChatInfo
---@field sending integer Requests under way that may start a turn.
---@field other_drafts? string What the file's draft has from other views.
---@field stamp? string Identifies the file as we last read or wrote it.
---@field unsaved { past: boolean?, draft: boolean?, has_failed: boolean? } What the user has changed since.
---@field is_renaming? boolean Whether the server is giving the buffer a new name.
---@field note_mark? integer The extmark over the note.
---@field draft_mark? integer The extmark on the draft's header.
---@field sync vibing.Sync
---@field output vibing.Output

---@type table<integer, vibing.Chat>
local by_buf, by_id = {}, {}
local last_id = 0

---These requests leave the user's changes in the buffer, and so do not save them.
local CARRIES = {
  ["chat.cancel"] = "nothing",
  ["chat.review"] = "nothing",
  ["library.commands"] = "nothing",
  ["library.save"] = "text",
  ["library.outgoing"] = "text",
}

---@type integer[] Chat buffers, the most recently entered last.
local recent = {}

---@param buf? integer
---@return vibing.Chat?
function M.get(buf)
  return by_buf[buf or vim.api.nvim_get_current_buf()]
end

---@param id integer?
---@return vibing.Chat?
function M.by_id(id)
  return by_id[id]
end

---@return vibing.Chat[] chats Those that the server knows.
function M.all()
  return vim.tbl_filter(function(chat)
    return chat.sync.revision ~= nil
  end, vim.tbl_values(by_id))
end

---The current chat, else the one that was entered last.
---@return vibing.Chat?
function M.latest()
  return M.get() or by_buf[recent[#recent]]
end

---Makes `buf` a chat, unless it only shows one, as a picker's preview or a git revision does. The filetype plugin calls
---this.
---@param buf integer
function M.attach(buf)
  local buftype, is_url = vim.bo[buf].buftype, vim.api.nvim_buf_get_name(buf):find("^%a[%w+.-]*://")
  if by_buf[buf] or is_url or (buftype ~= "" and buftype ~= "acwrite") then
    return
  end
  last_id = last_id + 1
  ---@type vibing.Chat
  local chat = {
    id = last_id,
    buf = buf,
    root = require("vibing.paths").folder(),
    info = { state = "idle", tokens = 0, cost = 0 },
    sending = 0,
    unsaved = { past = vim.bo[buf].modified },
    sync = sync.new(vim.bo[buf].modified),
    output = { undo_steps = {} },
  }
  by_buf[buf], by_id[chat.id] = chat, chat
  H.remember(buf, true)
  local group = vim.api.nvim_create_augroup("vibing.chat." .. buf, {})
  file.attach(chat, group)
  draft.track(chat)
  sync.attach(chat, function(part)
    draft.track_soon(chat)
    file.on_typed(chat, part)
    if part == "past" and chat.info.state ~= "idle" then
      H.check_reply_soon(chat)
    end
  end)
  require("vibing.chat.keys").attach(chat)
  require("vibing.chat.looks").attach(chat, group)
  H.complete_on_demand(chat, group)
  vim.api.nvim_create_autocmd("BufEnter", {
    group = group,
    buffer = buf,
    callback = function()
      H.remember(buf, true)
    end,
  })
  vim.api.nvim_create_autocmd("FocusGained", {
    group = group,
    callback = function()
      -- Another server may have gone on with the chat.
      if not chat.sync.revision and not chat.sync.queue[1] and file.is_behind(chat) then
        sync.open(chat, output.error)
      end
    end,
  })
  vim.api.nvim_create_autocmd("BufFilePost", {
    group = group,
    buffer = buf,
    callback = function()
      if not chat.is_renaming and chat.info.state ~= "idle" then
        H.follow_new_name(chat)
      end
    end,
  })
  vim.api.nvim_create_autocmd("BufUnload", {
    group = group,
    buffer = buf,
    callback = function()
      H.detach(chat)
      vim.api.nvim_del_augroup_by_id(group)
    end,
  })
  sync.open(chat, output.error)
end

---Sends the server a request about this chat. An error appears in the chat.
---@param chat vibing.Chat
---@param method string
---@param params? table
---@param on_result? fun(result: any)
function M.request(chat, method, params, on_result)
  local function callback(err, result)
    if err then
      output.error(chat, err)
    elseif on_result then
      on_result(result)
    end
  end
  sync.request(chat, { method = method, params = params, callback = callback, carries = CARRIES[method] })
end

---Asks the server about a line of the chat. Its copy lacks what the user has changed since the last request.
---@param chat vibing.Chat
---@param method string
---@param line integer
---@param callback vibing.Callback
function M.ask_about_line(chat, method, line, callback)
  local function ask()
    local row = line - 1
    for _, hunk in ipairs(chat.sync.changes) do
      row = row - (hunk.last < line and hunk.grown or 0)
    end
    daemon.request(method, { view = chat.id, row = math.max(row, 0) }, callback)
  end
  if chat.sync.revision then
    return ask()
  end
  M.request(chat, "chat.open", nil, ask)
end

---Sends the draft, or runs `command` (a slash command) and leaves the draft alone.
---@param chat vibing.Chat
---@param command? string
function M.send(chat, command)
  M.start(chat, "chat.send", { command = command, skills = require("vibing.chat.skills").listed() })
end

---Makes a request that may start a turn. The chat counts as running from now on.
---@param chat vibing.Chat
---@param method string
---@param params? table
function M.start(chat, method, params)
  output.clear_note(chat)
  chat.sending = chat.sending + 1
  H.publish(chat)
  local function callback(err)
    chat.sending = chat.sending - 1
    if err then
      output.error(chat, err)
    end
    H.publish(chat)
  end
  sync.request(chat, { method = method, params = params, callback = callback, is_send = true })
end

---@param chat vibing.Chat
function M.cancel(chat)
  if status.get(chat.buf).state ~= "idle" then
    M.request(chat, "chat.cancel")
  end
end

---Listens to an update that is about one chat.
---@param event string
---@param listener fun(chat: vibing.Chat, params: any)
function M.on(event, listener)
  daemon.on("chat." .. event, function(params, view)
    local chat = by_id[view]
    if chat then
      listener(chat, params)
    end
  end)
end

---@param chat vibing.Chat
---@param group integer
function H.complete_on_demand(chat, group)
  vim.bo[chat.buf].omnifunc = "v:lua.require'vibing.completion'.omnifunc"
  if vim.fn.has("nvim-0.11") == 1 then
    vim.bo[chat.buf].completeopt = "menuone,noselect"
  end
  vim.api.nvim_create_autocmd("InsertEnter", {
    group = group,
    buffer = chat.buf,
    once = true,
    callback = function()
      require("vibing.completion").attach(chat, group)
    end,
  })
end

---@param buf integer
---@param keep boolean
function H.remember(buf, keep)
  recent = vim.tbl_filter(function(other)
    return other ~= buf
  end, recent)
  recent[#recent + 1] = keep and buf or nil
end

---Stops a turn whose reply the user has deleted. The server takes that change, and saves it, unless it reaches earlier
---turns: those change only with a send or `:write`.
---@param chat vibing.Chat
function H.check_reply_soon(chat)
  local edits = chat.sync.edits.past
  vim.schedule(function()
    if edits == chat.sync.edits.past and not chat.sync.detached and not output.has_reply(chat) then
      local first = (chat.sync.changes[1] or {}).first or math.huge
      M.request(chat, first < (chat.output.opening_row or 0) and "chat.cancel" or "chat.open")
    end
  end)
end

---A buffer was given another name during a turn. It rejoins the turn if the file was moved, and is a copy if not.
---@param chat vibing.Chat
function H.follow_new_name(chat)
  H.set_info(chat, vim.tbl_extend("force", chat.info, { state = "idle" }))
  vim.schedule(function()
    M.request(chat, "chat.open", nil, function()
      if chat.info.state == "idle" then
        output.note(chat, "◇ This is a copy. The turn goes on in the original, which :VibingSessions lists.")
      end
    end)
  end)
end

---A running turn goes on without its buffer.
---@param chat vibing.Chat
function H.detach(chat)
  by_buf[chat.buf], by_id[chat.id] = nil, nil
  H.remember(chat.buf, false)
  status.set(chat.buf, nil)
  if chat.unsaved.draft then
    sync.send_draft_now(chat)
  end
  -- At the exit, the server must still know which chats this Neovim showed.
  if vim.v.exiting == vim.NIL then
    sync.close(chat)
  end
  chat.sync.detached = true
  if package.loaded["vibing.review"] and vim.v.exiting == vim.NIL then
    vim.schedule(require("vibing.review").refresh)
  end
end

---@param chat vibing.Chat
function H.publish(chat)
  local state = chat.info.state == "idle" and chat.sending > 0 and "running" or chat.info.state
  status.set(chat.buf, by_id[chat.id] and vim.tbl_extend("force", chat.info, { state = state }))
  require("vibing.chat.looks").show_state(chat)
end

---@param chat vibing.Chat
---@param info vibing.ChatInfo
function H.set_info(chat, info)
  local was_idle = chat.info.state == "idle"
  chat.info, vim.b[chat.buf].vibing_title = info, info.title
  H.publish(chat)
  if was_idle ~= (info.state == "idle") then
    require("vibing.chat.keys").guard_undo(chat, was_idle)
    status.announce(was_idle and "VibingTurnStart" or "VibingTurnEnd", { buf = chat.buf })
    if not was_idle then
      require("vibing.review").refresh()
    end
  end
end

M.on("info", H.set_info)
M.on("name", file.rename)
M.on("saved", file.saved)
M.on("note", function(chat, params)
  output.note(chat, params.text)
end)
M.on("synced", function(chat, params)
  local is_new = not chat.sync.revision
  sync.synced(chat, params)
  if is_new and chat.stamp then
    vim.schedule(function()
      require("vibing.review.hunks").forget_closed_chats()
      require("vibing.review").refresh()
    end)
  end
end)
M.on("edited", function()
  require("vibing.review").refresh()
end)
M.on("ended", function(chat, params)
  alert.about(chat, params.has_failed and "has failed" or "has finished")
end)
M.on("pick", function(chat, params)
  require("vibing.chat.commands").pick_argument(chat, params)
end)
M.on("reply", output.begin_reply)
M.on("edit", function(chat, batch)
  output.edit(chat, batch)
  require("vibing.approval").redraw(chat)
end)
M.on("permissions", function(chat)
  require("vibing.permissions").open(chat)
end)
M.on("skill", function(chat, call)
  require("vibing.chat.skills").run(chat, call)
end)
M.on("new", function(chat)
  require("vibing.chat.commands").new(M.get() == chat and "instead" or nil)
end)
M.on("forked", function(chat, params)
  require("vibing.chat.commands").open(params.path, M.get() == chat and "instead" or nil)
  require("vibing.notify").info("This is the fork. :VibingChats has the original")
end)
M.on("deleted", function(chat, params)
  chat.unsaved = {}
  require("vibing.chat.window").hide(chat.buf)
  vim.api.nvim_buf_delete(chat.buf, { force = true })
  require("vibing.notify").info(("Deleted. For %d days, :VibingChats! brings it back"):format(params.days))
end)
M.on("changed", function(chat, params)
  status.announce("VibingChanged", { buf = chat.buf, files = params.files })
end)

daemon.on("exit", function(reason)
  for _, chat in pairs(by_id) do
    chat.sync.revision = nil
    file.show_modified(chat)
    if chat.info.state ~= "idle" then
      output.error(chat, reason)
      H.set_info(chat, vim.tbl_extend("force", chat.info, { state = "idle" }))
    end
  end
end)

require("vibing.approval")

return M
