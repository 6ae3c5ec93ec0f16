---All of what a chat shows in short: a tool call's input and result, or why an approval is asked.
local chats = require("vibing.chat")
local dialog = require("vibing.dialog")
local notify = require("vibing.notify")

local M = {}
local H = {}

---On a tool call, it shows that. Elsewhere it shows the reason for the approval that waits.
---@param chat vibing.Chat
function M.show(chat)
  local approval, line = require("vibing.approval").of(chat), H.call_line()
  local is_running = line and vim.fn.getline(line + 1) == "  ⎿  …"
  if approval and (not line or is_running) then
    dialog.show(vim.split(approval.explanation, "\n"), { title = "Why this asks", footer = "q close" })
  elseif line then
    chats.ask_about_line(chat, "changes.call_at", line, notify.unless_error(H.open))
  else
    notify.info("There is no tool call here")
  end
end

---@return integer? line The first line of the call under the cursor.
function H.call_line()
  local line = vim.fn.line(".")
  while vim.fn.getline(line):find("^  ⎿") or vim.fn.getline(line):find("^     ") do
    line = line - 1
  end
  return vim.fn.getline(line):find("^[^%w%s#*+>|`/-]+ [%w_-]+%(") and line or nil
end

---@param call { title: string, text: string }
function H.open(call)
  local layout, lines = require("vibing.layout"), vim.split(call.text, "\r?\n")
  local box = layout.centred(0.9, math.min(#lines + 1, math.floor(vim.o.lines * 0.8)))
  local title = require("vibing.chat.folds").shortened(vim.fn.strtrans(call.title), box.width - 4)
  local buf, win = dialog.open(box, { title = title, footer = "q close" }, lines)
  vim.bo[buf].modifiable = false
  require("vibing.prose").dress(win)
  dialog.close_on(buf, { "q", "<Esc>", "K" })
end

return M
