---Reviewing changes: what the commands and the chat's keys do.
local notify = require("vibing.notify")
local outcomes = require("vibing.preview.outcome")

local M = {}
local H = {}

---Whose changes are reviewed.
---@class vibing.Subject
---@field request fun(params: table, callback: vibing.Callback) Asks its ledger.
---@field ledger? string The id of that ledger, unless it is a chat's.
---@field response? string[] What an inline action said, for a pane of its own.
---@field comment? fun(lines: string[], send: boolean) Takes the user's comments.

---@type vibing.Subject? This Neovim's latest inline action, or its MCP clients.
M.latest = nil

local UNRECORDED = "No changes are on record here, so nothing can be restored"

---@param chat vibing.Chat
---@return vibing.Subject
function H.of_chat(chat)
  return {
    request = function(params, callback)
      require("vibing.chat.sync").request(
        chat,
        { method = "chat.review", params = params, callback = callback, carries = "nothing" }
      )
    end,
    comment = function(lines, send)
      local row = require("vibing.chat.draft").row(chat)
      local draft = row and table.concat(vim.api.nvim_buf_get_lines(chat.buf, row + 1, -1, false)) or ""
      local typed = draft:find("%S") ~= nil
      local from = row and not typed and row + 1 or -1
      vim.api.nvim_buf_set_lines(chat.buf, from, -1, false, vim.list_extend({ "" }, lines))
      -- What the user was still writing is not sent unasked.
      if send and not typed then
        require("vibing.chat").send(chat)
      else
        notify.info("Your comments are in the chat's draft")
      end
    end,
  }
end

---@param ledger string
---@param root string
---@return vibing.Subject
function M.of_ledger(ledger, root)
  return {
    ledger = ledger,
    request = function(request, callback)
      require("vibing.daemon").request("changes.review", { ledger = ledger, root = root, request = request }, callback)
    end,
  }
end

---In the preview or a chat, the subject is theirs. Elsewhere it is whatever changed something last.
---@param on_subject fun(subject: vibing.Subject)
function H.with_subject(on_subject)
  local chats, view = require("vibing.chat"), package.loaded["vibing.preview.view"]
  local subject = view and view.subject() or chats.get() and H.of_chat(chats.get() --[[@as vibing.Chat]])
  if subject then
    return on_subject(subject)
  end
  local function choose(latest)
    local chat = latest and latest.view and chats.by_id(latest.view) or not latest and chats.latest()
    if chat then
      on_subject(H.of_chat(chat))
    elseif latest then
      local is_known = M.latest and M.latest.ledger == latest.ledger
      on_subject(is_known and M.latest or M.of_ledger(latest.ledger, latest.root))
    else
      notify.info("There are no changes to review")
    end
  end
  local params = { root = require("vibing.paths").folder(), also = (M.latest or {}).ledger }
  require("vibing.daemon").request("changes.latest", params, notify.unless_error(choose))
end

---Sends a request, and shows an error as a message.
---@param subject vibing.Subject
---@param params table
---@param on_result fun(result: any)
function M.ask(subject, params, on_result)
  subject.request(params, notify.unless_error(on_result))
end

---@param recorded boolean Whether the subject has a ledger.
function M.report_nothing(recorded)
  notify.info(recorded and "There are no changes to review" or UNRECORDED)
end

function H.refresh()
  local view = package.loaded["vibing.preview.view"]
  if view then
    view.refresh()
  end
end

---@param subject vibing.Subject
---@param selection { path: string?, parts: integer[]? }
function M.keep(subject, selection)
  M.ask(subject, vim.tbl_extend("error", { action = "accept" }, selection), function(result)
    if not selection.path then
      notify.info(("Accepted the changes to %d file%s"):format(result.files, result.files == 1 and "" or "s"))
    end
    H.refresh()
  end)
end

---@param subject vibing.Subject
---@param selection { path: string?, parts: integer[]? }
---@param action? "reject"|"take_original"
function M.revert(subject, selection, action)
  M.ask(subject, vim.tbl_extend("error", { action = action or "reject" }, selection), function(result)
    if not result.recorded then
      return M.report_nothing(false)
    end
    outcomes.report_reject(result.outcome, selection.parts ~= nil)
    if result.outcome.conflicts[1] and not selection.path then
      require("vibing.preview.view").open(subject, result.outcome.conflicts[1])
    else
      H.refresh()
    end
  end)
end

---@param subject vibing.Subject
---@param selection { path: string?, parts: integer[]? }
function M.take_original(subject, selection)
  M.revert(subject, selection, "take_original")
end

---@param subject vibing.Subject
---@param action "undo"|"undo_accept"|"undo_reject"
function M.undo(subject, action)
  M.ask(subject, { action = action }, function(result)
    if result.outcome then
      outcomes.report_undo(result.outcome)
    else
      outcomes.report_reopened(result.reopened)
    end
    H.refresh()
  end)
end

function M.open()
  H.with_subject(require("vibing.preview.view").open)
end

---@param args? { bang: boolean? }
function M.accept(args)
  H.with_subject(function(subject)
    if args and args.bang then
      M.undo(subject, "undo_accept")
    else
      M.keep(subject, {})
    end
  end)
end

---@param args { bang: boolean? }
function M.reject(args)
  H.with_subject(function(subject)
    if args.bang then
      M.undo(subject, "undo_reject")
    else
      M.revert(subject, {})
    end
  end)
end

---Finds the file that the line names, else the one under the cursor, from the chat's working folder.
---@param chat vibing.Chat
---@param on_file fun(path: string?, subject: vibing.Subject)
function H.locate(chat, on_file)
  local subject, word = H.of_chat(chat), vim.fn.expand("<cfile>")
  local function try(text, otherwise)
    M.ask(subject, { action = "locate", line = vim.fn.strtrans(text) }, function(result)
      if result.path or not otherwise then
        return on_file(result.path, subject)
      end
      try(otherwise)
    end)
  end
  try(vim.api.nvim_get_current_line(), word)
end

---@param chat vibing.Chat
function M.diff_under_cursor(chat)
  H.locate(chat, function(path, subject)
    if path then
      require("vibing.preview.view").open(subject, path)
    else
      notify.info("This line names no file")
    end
  end)
end

---@param chat vibing.Chat
function M.file_under_cursor(chat)
  local word = vim.fn.expand("<cfile>")
  local line = vim.fn.expand("<cWORD>"):match(vim.pesc(word) .. ":L?(%d+)")
  H.locate(chat, function(path)
    path = path or word
    if vim.fn.filereadable(path) == 1 or vim.fn.bufloaded(path) == 1 then
      require("vibing.preview.jump").edit(path, tonumber(line))
    else
      notify.info("This line names no file that exists")
    end
  end)
end

return M
