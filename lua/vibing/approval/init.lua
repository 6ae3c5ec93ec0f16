---Approvals that wait for the user. A chat shows its own in its reply; the others appear in a corner of the editor.
---None takes the focus.
local corner = require("vibing.approval.corner")
local daemon = require("vibing.daemon")
local notify = require("vibing.notify")
local reply = require("vibing.approval.reply")
local status = require("vibing.status")

local M = {}
local H = {}

---@class vibing.Approval: vibing.protocol.Approval
---@field chat? integer The id of the chat that waits.
---@field was_shown? boolean Whether it has been brought into view for an answer.

---@type vibing.Approval[] Oldest first.
local waiting = {}

---@type table<vibing.Chat, vibing.Approval> What each chat's buffer shows.
local shown = setmetatable({}, { __mode = "k" })

local SCOPES = { "once", "chat", "project" }
local KEYS = { gy = "once", gY = "chat", gP = "project", gn = false }

---@param args vibing.CommandArgs
function M.approve(args)
  local scope = args.args == "" and "once" or args.args:lower()
  if not vim.list_contains(SCOPES, scope) then
    return notify.error(":VibingApprove takes once, chat or project")
  end
  H.answer({ yes = scope }, H.chosen())
end

---@param args vibing.CommandArgs
function M.deny(args)
  H.answer({ no = args.args }, H.chosen())
end

---@param lead string
---@return string[]
function M.complete(lead)
  return require("vibing.words").starting(lead, SCOPES)
end

---@return vibing.Approval?
function H.outside_chats()
  return vim.iter(waiting):find(function(approval)
    return approval.chat == nil
  end)
end

---What `:VibingApprove` and `:VibingDeny` mean. The corner comes first, because it names those commands.
---@return vibing.Approval? approval
---@return string? problem
function H.chosen()
  local chats = require("vibing.chat")
  local own = H.outside_chats() or shown[chats.get() or false]
  if own then
    return own
  end
  local all = vim.tbl_filter(function(approval)
    return shown[chats.by_id(approval.chat) or false] == approval
  end, waiting)
  local visible = vim.tbl_filter(H.is_in_view, all)
  if visible[2] then
    return nil, "Several chats are waiting. Go to the one that you mean"
  end
  return visible[1] or all[1]
end

---@param approval vibing.Approval
---@return boolean
function H.is_in_view(approval)
  local chat = require("vibing.chat").by_id(approval.chat)
  return chat and reply.is_in_view(chat, approval) or corner.shows(approval)
end

---A yes counts only for what is on screen. If the approval is not, it is shown and waits for another.
---@param answer { yes: string }|{ no: string }
---@param approval vibing.Approval?
---@param problem string?
function H.answer(answer, approval, problem)
  local chats = require("vibing.chat")
  local chat = chats.by_id(approval and approval.chat)
  if not approval then
    return notify.info(problem or "Nothing is waiting for approval")
  elseif answer.yes and not H.is_in_view(approval) then
    if chat then
      reply.bring_into_view(chat, approval)
    else
      H.draw_corner()
    end
    return notify.info("This approval was out of sight, or partly hidden. Read it, and answer again")
  end
  H.remove(approval)
  local params = { id = approval.id, answer = answer }
  if chat then
    -- The user may have edited what they are approving, so the chat's text goes along.
    require("vibing.chat.output").clear_note(chat)
    chats.request(chat, "chat.answer", params)
  else
    daemon.request("approval.answer", params)
  end
end

---Maps the keys that answer `approval` in a buffer. With no approval, it removes them.
---@param buf integer
---@param approval { lasting: boolean }?
---@param on_answer fun(answer: { yes: string }|{ no: string })
function M.map_keys(buf, approval, on_answer)
  for key, scope in pairs(KEYS) do
    pcall(vim.keymap.del, "n", key, { buffer = buf })
    if approval and (approval.lasting or not scope or scope == "once") then
      vim.keymap.set("n", key, function()
        if scope then
          return on_answer({ yes = scope })
        end
        require("vibing.dialog").input({ prompt = "No, because (may be empty): " }, function(reason)
          on_answer({ no = reason })
        end)
      end, { buffer = buf, desc = scope and ("Approve: " .. scope) or "Deny" })
    end
  end
end

---@param buf integer
---@param approval vibing.Approval?
function H.map_keys(buf, approval)
  M.map_keys(buf, approval, function(answer)
    H.answer(answer, approval)
  end)
end

function H.draw_corner()
  local approval = H.outside_chats()
  status.set("approval", approval and { state = "waiting", tokens = 0, cost = 0 })
  if approval and corner.shows(approval) then
    return
  elseif vim.fn.getcmdwintype() ~= "" then
    vim.defer_fn(H.draw_corner, 200)
  elseif approval then
    H.map_keys(corner.open(approval), approval)
  else
    corner.close()
  end
end

---@param chat vibing.Chat
---@param approval vibing.Approval?
function H.set_shown(chat, approval)
  shown[chat] = approval
  H.map_keys(chat.buf, approval)
  reply.draw_secret(chat, approval)
  if approval then
    require("vibing.chat.folds").fold_now(chat)
    require("vibing.chat.output").keep_end_in_view(chat)
  end
end

---@param approval vibing.Approval?
function H.remove(approval)
  waiting = vim.tbl_filter(function(other)
    return other ~= approval
  end, waiting)
  local chat = require("vibing.chat").by_id(approval and approval.chat)
  if chat and shown[chat] == approval then
    H.set_shown(chat, nil)
  elseif approval and not approval.chat then
    H.draw_corner()
  end
end

---Call this after writing to a chat's reply, which may have written its approval again.
---@param chat vibing.Chat
function M.redraw(chat)
  if shown[chat] then
    reply.draw_secret(chat, shown[chat])
  end
end

---@param chat vibing.Chat?
---@param what string
function H.alert(chat, what)
  if chat then
    require("vibing.alert").about(chat, what)
  end
end

---@param chat vibing.Chat
---@return vibing.Approval?
function M.of(chat)
  return shown[chat]
end

daemon.on("approval.asked", function(approval)
  table.insert(waiting, approval)
  H.draw_corner()
  status.announce("VibingApproval", { title = approval.title })
end)

daemon.on("chat.approval", function(params, view)
  local chat, approval = require("vibing.chat").by_id(view), params.approval
  local old = shown[chat or false]
  if old and approval and old.id == approval.id then
    return
  elseif old then
    H.remove(old)
  end
  if chat and approval then
    approval.chat = view
    table.insert(waiting, approval)
    H.set_shown(chat, approval)
    H.alert(chat, "asks: " .. approval.title)
    status.announce("VibingApproval", { buf = chat.buf, title = approval.title })
  end
end)

vim.api.nvim_create_autocmd("TabEnter", {
  group = vim.api.nvim_create_augroup("vibing.approval", {}),
  callback = vim.schedule_wrap(H.draw_corner),
})

daemon.on("chat.question", function(_, view)
  H.alert(require("vibing.chat").by_id(view), "has a question")
end)

daemon.on("approval.ended", function(params)
  H.remove(vim.iter(waiting):find(function(approval)
    return approval.id == params.id and not approval.chat
  end))
end)

daemon.on("exit", function()
  while waiting[1] do
    H.remove(waiting[1])
  end
end)

return M
