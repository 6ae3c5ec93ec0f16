---Reviewing changes: what the commands and the chat's keys do.
local notify = require("vibing.notify")

local M = {}
local H = {}

---Whose changes are reviewed.
---@class vibing.Subject
---@field request fun(params: table, callback: vibing.Callback) Asks its ledger.
---@field response? string[] What an inline action said, for a pane of its own.
---@field comment? fun(lines: string[], send: boolean) Takes the user's comments.

---What became of each file, by name.
---@class vibing.Outcome
---@field restored string[]
---@field conflicts string[]
---@field failures [string, string][]

---@type vibing.Subject? What is reviewed outside a chat: the latest inline action.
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

---@return vibing.Subject?
function H.subject()
  local chats, view = require("vibing.chat"), package.loaded["vibing.preview.view"]
  local chat = chats.get() or (not M.latest and chats.latest())
  local subject = view and view.subject() or chat and H.of_chat(chat) or M.latest
  if not subject then
    notify.info("There are no changes to review")
  end
  return subject
end

---Sends a request, and shows an error as a message.
---@param subject vibing.Subject
---@param params table
---@param on_result fun(result: any)
function M.ask(subject, params, on_result)
  subject.request(params, notify.unless_error(on_result))
end

---@param names string[]
---@return string
function H.some(names)
  return #names == 1 and names[1] or ("%d files"):format(#names)
end

---Says in one line what a reject or an undo did.
---@param outcome vibing.Outcome
---@param wording string For the files that were restored.
function H.report(outcome, wording)
  local parts = {}
  if outcome.conflicts[1] then
    table.insert(parts, ("Conflict in %s, left as it is."):format(table.concat(outcome.conflicts, ", ")))
  end
  for _, failure in ipairs(outcome.failures) do
    table.insert(parts, ("Cannot restore %s: %s."):format(failure[1], failure[2]))
  end
  local show = parts[1] and notify.error or notify.info
  if outcome.restored[1] then
    table.insert(parts, wording:format(H.some(outcome.restored)))
  end
  show(parts[1] and table.concat(parts, " ") or "Nothing to change")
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
function M.revert(subject, selection)
  M.ask(subject, vim.tbl_extend("error", { action = "reject" }, selection), function(result)
    if not result.recorded then
      return M.report_nothing(false)
    end
    H.report(
      result.outcome,
      "Reverted " .. (selection.parts and "a hunk of " or "") .. "%s. :VibingReject! undoes that."
    )
    if result.outcome.conflicts[1] and not selection.path then
      require("vibing.preview.view").open(subject, result.outcome.conflicts[1])
    else
      H.refresh()
    end
  end)
end

---@param subject vibing.Subject
function M.undo(subject)
  M.ask(subject, { action = "undo" }, function(outcome)
    H.report(outcome, "Brought back the changes to %s.")
    H.refresh()
  end)
end

function M.open()
  local subject = H.subject()
  if subject then
    require("vibing.preview.view").open(subject)
  end
end

function M.accept()
  local subject = H.subject()
  if subject then
    M.keep(subject, {})
  end
end

---@param args { bang: boolean? }
function M.reject(args)
  local subject = H.subject()
  if subject and args.bang then
    M.undo(subject)
  elseif subject then
    M.revert(subject, {})
  end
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
