---Reviewing changes: what the commands and the chat's keys do.
local history = require("vibing.review.history")
local notify = require("vibing.notify")
local outcomes = require("vibing.preview.outcome")

local M = {}
local H = {}

---Whose changes are reviewed.
---@class vibing.Subject
---@field request fun(params: table, callback: vibing.Callback) Asks its ledger.
---@field owner { view: integer?, ledger: string?, root: string? } How the server knows it.
---@field chat? vibing.Chat
---@field turn? string Set if it is only one turn's changes.
---@field may_be_chat? boolean Set if it was found on disk, and so may be a chat that is not open.
---@field response? string[] What an inline action said, for a pane of its own.
---@field comment? fun(comments: vibing.Comment[], send: boolean) Takes the user's comments.

---@alias vibing.Comment { name: string, line: integer, text: string }

---@type vibing.Subject? This Neovim's latest inline action, or its MCP clients.
M.latest = nil

local COMMENTS = "My comments on your changes:"
local UNRECORDED = "No changes are on record here, so nothing can be restored"

---@param chat vibing.Chat
---@return vibing.Subject
function M.of_chat(chat)
  return {
    owner = { view = chat.id },
    chat = chat,
    request = function(params, callback)
      require("vibing.chat.sync").request(
        chat,
        { method = "chat.review", params = params, callback = callback, carries = "nothing" }
      )
    end,
    comment = function(comments, send)
      local row = require("vibing.chat.draft").row(chat)
      local draft = row and table.concat(vim.api.nvim_buf_get_lines(chat.buf, row + 1, -1, false)) or ""
      local typed = draft:find("%S") ~= nil
      local goes_on = draft:find(COMMENTS, 1, true)
        and vim.api.nvim_buf_get_lines(chat.buf, -2, -1, false)[1]:find("^%- `")
      local lines = goes_on and {} or { "", COMMENTS, "" }
      for _, it in ipairs(comments) do
        table.insert(lines, ("- `%s:%d`: %s"):format(it.name, it.line, (it.text:gsub("\n", " "))))
      end
      local from = row and not typed and row + 1 or -1
      vim.api.nvim_buf_set_lines(chat.buf, from, -1, false, lines)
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
    owner = { ledger = ledger, root = root },
    request = function(request, callback)
      require("vibing.daemon").request("changes.review", { ledger = ledger, root = root, request = request }, callback)
    end,
  }
end

---The same subject, but `action` is called once the answer to a request has been handled.
---@param subject vibing.Subject
---@param action fun()
---@return vibing.Subject
function M.followed_by(subject, action)
  return vim.tbl_extend("force", subject, {
    request = function(params, callback)
      subject.request(params, function(...)
        vim.schedule(action)
        callback(...)
      end)
    end,
  })
end

---@param subject vibing.Subject
---@param turn string
---@return vibing.Subject
function M.of_turn(subject, turn)
  return vim.tbl_extend("force", subject, {
    turn = turn,
    request = function(params, callback)
      subject.request(vim.tbl_extend("keep", params, { turn = turn }), callback)
    end,
  })
end

---Finds whatever changed something last.
---@param on_found fun(subject: vibing.Subject?, problem: string?)
function M.find_latest(on_found)
  local chats = require("vibing.chat")
  local params = { root = require("vibing.paths").folder(), also = M.latest and M.latest.owner.ledger }
  require("vibing.daemon").request("changes.latest", params, function(err, latest)
    local chat = latest and latest.view and chats.by_id(latest.view) or not (latest or err) and chats.latest()
    if chat then
      on_found(M.of_chat(chat))
    elseif latest and M.latest and M.latest.owner.ledger == latest.ledger then
      on_found(M.latest)
    else
      on_found(latest and vim.tbl_extend("error", M.of_ledger(latest.ledger, latest.root), { may_be_chat = true }), err)
    end
  end)
end

---In the preview or a chat, the subject is theirs. Elsewhere it is whatever changed something last.
---@param on_subject fun(subject: vibing.Subject)
function M.with_subject(on_subject)
  local chat, view = require("vibing.chat").get(), package.loaded["vibing.preview.view"]
  local subject = view and view.subject() or chat and M.of_chat(chat)
  if subject then
    return on_subject(subject)
  end
  M.find_latest(function(latest, problem)
    if latest then
      on_subject(latest)
    elseif problem then
      notify.error(problem)
    else
      notify.info("There are no changes to review")
    end
  end)
end

---As `with_subject`, for a command that takes the word `turn`.
---@param args? vibing.CommandArgs
---@param on_subject fun(subject: vibing.Subject)
function H.with_scope(args, on_subject)
  local word, chat = vim.trim(args and args.args or ""):lower(), require("vibing.chat").get()
  if word == "" then
    return M.with_subject(on_subject)
  elseif word ~= "turn" then
    return notify.error(("Unknown argument `%s`. Give `turn`, or nothing"):format(word))
  end
  local function with_last_turn(subject)
    M.ask(subject, { action = "last_turn" }, function(turn)
      if not turn then
        return M.report_nothing(true)
      end
      on_subject(M.of_turn(subject, subject.turn or turn))
    end)
  end
  if not chat then
    return M.with_subject(with_last_turn)
  end
  require("vibing.chat").ask_about_line(
    chat,
    "changes.turn_at",
    vim.fn.line("."),
    notify.unless_error(function(turn)
      if turn then
        on_subject(M.of_turn(M.of_chat(chat), turn))
      else
        with_last_turn(M.of_chat(chat))
      end
    end)
  )
end

---@param lead string
---@return string[]
function M.complete(lead)
  return require("vibing.words").starting(lead, { "turn" })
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
  require("vibing.review").refresh()
end

---@param subject vibing.Subject
---@param selection { path: string?, parts: integer[]? }
function M.keep(subject, selection)
  M.ask(subject, vim.tbl_extend("error", { action = "accept" }, selection), function(result)
    if result.files > 0 then
      history.add({ subject = subject, verb = "keep" })
    end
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
  local buf = vim.api.nvim_get_current_buf()
  local is_in_file = selection.parts and vim.bo[buf].buftype == ""
  M.ask(subject, vim.tbl_extend("error", { action = action or "reject" }, selection), function(result)
    if not result.recorded then
      return M.report_nothing(false)
    end
    if result.outcome.restored[1] then
      local own = is_in_file and vim.api.nvim_buf_is_loaded(buf) and buf or nil
      history.add({ subject = subject, verb = "revert", buf = own, change = own and history.change_of(own) })
    end
    outcomes.report_reject(result.outcome, selection.parts ~= nil)
    if result.outcome.conflicts[1] and not selection.path then
      require("vibing.preview.view").open(subject, result.outcome.conflicts[1])
    end
    H.refresh()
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
    history.remove(subject, result.outcome and "revert" or "keep")
    if result.outcome then
      outcomes.report_undo(result.outcome)
    else
      outcomes.report_reopened(result.reopened)
    end
    H.refresh()
  end)
end

---@param args? vibing.CommandArgs
function M.open(args)
  H.with_scope(args, require("vibing.preview.view").open)
end

---@param args vibing.CommandArgs
---@param verb "keep"|"revert"
---@param undo "undo_accept"|"undo_reject"
function H.settle(args, verb, undo)
  local view = package.loaded["vibing.preview.view"]
  local is_elsewhere = not (require("vibing.chat").get() or view and view.subject())
  local last = args.bang and args.range == 0 and is_elsewhere and history.last(verb)
  if last then
    return M.undo(last.subject, undo)
  elseif (args.range or 0) == 0 then
    return H.with_scope(args, function(subject)
      if args.bang then
        M.undo(subject, undo)
      else
        M[verb](subject, {})
      end
    end)
  elseif args.bang or args.args ~= "" or vim.bo.buftype ~= "" then
    return notify.error("A range means lines of a file, and takes no ! or argument")
  end
  require("vibing.review.actions").settle(verb, { args.line1, args.line2 })
end

---@param args vibing.CommandArgs
function M.accept(args)
  H.settle(args, "keep", "undo_accept")
end

---@param args vibing.CommandArgs
function M.reject(args)
  H.settle(args, "revert", "undo_reject")
end

return M
