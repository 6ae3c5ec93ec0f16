---Approvals that wait for the user. A chat shows its own in its reply; the others appear in a corner of the editor.
---None takes the focus.
local daemon = require("vibing.daemon")
local notify = require("vibing.notify")
local status = require("vibing.status")

local M = {}
local H = {}

---@class vibing.Approval
---@field id integer
---@field chat? integer The id of the chat that waits.
---@field title string
---@field text string All of it, as Markdown.
---@field lasting boolean Whether a yes can be remembered.

---@type vibing.Approval[] Oldest first.
local waiting = {}

---@type integer?
local corner

local SCOPES = { "once", "chat", "project" }
local KEYS = { gy = "once", gY = "chat", gP = "project", gn = false }

---@param args vibing.CommandArgs
function M.approve(args)
  local scope = args.args == "" and "once" or args.args:lower()
  if not vim.list_contains(SCOPES, scope) then
    return notify.error(":VibingApprove takes once, chat or project")
  end
  H.answer(H.chosen(), { yes = scope })
end

---@param args vibing.CommandArgs
function M.deny(args)
  H.answer(H.chosen(), { no = args.args })
end

---@param lead string
---@return string[]
function M.complete(lead)
  return require("vibing.words").starting(lead, SCOPES)
end

---@param chat vibing.Chat?
---@return vibing.Approval?
function H.of(chat)
  return vim.iter(waiting):find(function(approval)
    return approval.chat == (chat and chat.id)
  end)
end

---@return vibing.Approval?
function H.chosen()
  local chat = require("vibing.chat").get()
  return chat and H.of(chat) or waiting[1]
end

---@param approval vibing.Approval?
---@param answer { yes: string }|{ no: string }
function H.answer(approval, answer)
  if not approval then
    return notify.info("Nothing is waiting for approval")
  end
  H.remove(approval.id)
  local chats, params = require("vibing.chat"), { id = approval.id, answer = answer }
  local chat = chats.by_id(approval.chat)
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

function H.draw_corner()
  if corner then
    pcall(vim.api.nvim_win_close, corner, true)
    corner = nil
  end
  local approval = H.of(nil)
  status.set("approval", approval and { state = "waiting", tokens = 0, cost = 0 })
  if not approval then
    return
  elseif vim.fn.getcmdwintype() ~= "" then
    return vim.defer_fn(H.draw_corner, 200)
  end
  local buf, lines = vim.api.nvim_create_buf(false, true), vim.split(approval.text, "\n", { plain = true })
  vim.api.nvim_buf_set_lines(buf, 0, -1, true, lines)
  vim.bo[buf].bufhidden, vim.bo[buf].syntax, vim.bo[buf].modifiable = "wipe", "vibing", false
  corner = vim.api.nvim_open_win(buf, false, {
    relative = "editor",
    anchor = "SE",
    row = vim.o.lines - 2,
    col = vim.o.columns,
    width = math.min(80, vim.o.columns - 2),
    height = 1,
    style = "minimal",
    border = require("vibing.layout").border(),
    noautocmd = true,
  })
  vim.wo[corner].wrap = true
  local height = vim.api.nvim_win_text_height(corner, {}).all
  vim.api.nvim_win_set_height(corner, math.min(height, math.floor(vim.o.lines / 2)))
end

---@param approval vibing.Approval
function H.redraw(approval)
  local chat = require("vibing.chat").by_id(approval.chat)
  if chat then
    local oldest = H.of(chat)
    M.map_keys(chat.buf, oldest, function(answer)
      H.answer(oldest, answer)
    end)
  elseif not approval.chat then
    H.draw_corner()
  end
end

---@param id integer
function H.remove(id)
  for index, approval in ipairs(waiting) do
    if approval.id == id then
      table.remove(waiting, index)
      return H.redraw(approval)
    end
  end
end

---@param chat vibing.Chat?
---@param what string
function H.notify_if_hidden(chat, what)
  if chat and not require("vibing.chat.window").find(chat.buf) then
    local command = require("vibing.chat").latest() == chat and "VibingToggleChat" or "VibingSessions"
    notify.info(("A hidden chat %s. See :%s"):format(what, command))
  end
end

daemon.on("approval.asked", function(approval)
  table.insert(waiting, approval)
  H.redraw(approval)
  local chat = require("vibing.chat").by_id(approval.chat)
  H.notify_if_hidden(chat, "asks: " .. approval.title)
  status.announce("VibingApproval", { buf = chat and chat.buf, title = approval.title })
end)

daemon.on("chat.question", function(params)
  H.notify_if_hidden(require("vibing.chat").by_id(params.chat), "has a question")
end)

daemon.on("approval.ended", function(params)
  H.remove(params.id)
end)

daemon.on("exit", function()
  while waiting[1] do
    H.remove(waiting[1].id)
  end
end)

return M
