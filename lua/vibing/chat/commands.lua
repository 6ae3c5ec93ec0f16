---The Ex commands that open, hide, stop, rewind and manage chats.
local absolute = require("vibing.paths").absolute
local chats = require("vibing.chat")
local notify = require("vibing.notify")
local window = require("vibing.chat.window")

local M = {}
local H = {}

---@alias vibing.CommandArgs { args: string, fargs: string[], range: integer, line1: integer, line2: integer, bang: boolean }

---Starts a chat. The server names its buffer and fills it; whatever is typed before that becomes the draft.
---@param position? string
---@return vibing.Chat
function M.new(position)
  local buf = vim.api.nvim_create_buf(true, false)
  window.show(buf, position)
  vim.bo[buf].filetype = "vibing"
  chats.attach(buf)
  local chat = assert(chats.get(buf))
  require("vibing.chat.context").carry_over(chat)
  return chat
end

---Opens a saved chat, with the cursor in its draft.
---@param path string
---@param position? string
---@return vibing.Chat?
function M.open(path, position)
  path = absolute(path)
  if vim.fn.filereadable(path) == 0 and vim.fn.bufloaded(path) == 0 then
    return notify.error(("There is no chat %s"):format(vim.fn.fnamemodify(path, ":~:.")))
  end
  local buf = vim.fn.bufadd(vim.fn.fnamemodify(path, ":."))
  local loaded = vim.api.nvim_buf_is_loaded(buf)
  vim.bo[buf].buflisted = true
  window.show(buf, position)
  if not chats.get(buf) then
    return notify.error("This is no chat: its name does not end in .vibing, and it has no `vibing.nvim: true`")
  elseif not loaded then
    vim.api.nvim_win_set_cursor(0, { vim.api.nvim_buf_line_count(buf), 0 })
  end
  return chats.get(buf)
end

---What `:VibingChat` does besides opening. Each gets the rest of the line.
---@type table<string, fun(argument: string, bang: boolean)>
local ACTIONS = {
  next = function()
    require("vibing.library").step(chats.get(), 1)
  end,
  prev = function()
    require("vibing.library").step(chats.get(), -1)
  end,
  fork = function()
    H.with_chat(chats.start, "chat.fork")
  end,
  delete = function()
    H.with_chat(chats.send, "/delete")
  end,
  cd = function(folder)
    H.with_chat(chats.send, "/cwd " .. absolute(folder))
  end,
  save = function(path, bang)
    H.with_chat(require("vibing.library").save, absolute(path), bang)
  end,
  load = function(source)
    if source == "" then
      return notify.error(":VibingChat load takes a file or a URL")
    end
    require("vibing.library").load(source:lower():find("^https?://") and source or absolute(source))
  end,
  preview = function()
    H.with_chat(require("vibing.library").preview)
  end,
  share = function()
    H.with_chat(require("vibing.library").share)
  end,
}

---@param args vibing.CommandArgs
function M.chat(args)
  local action = ACTIONS[args.fargs[1]]
  if action then
    action(table.concat(args.fargs, " ", 2), args.bang)
  elseif args.args == "" or vim.list_contains(window.POSITIONS, args.args) then
    M.new(args.fargs[1])
  else
    M.open(table.concat(args.fargs, " "))
  end
end

---@param lead string
---@param line string
---@return string[]
function M.complete(lead, line)
  local action = line:match("VibingChat!?%s+(%S+)%s")
  local words = action and {} or vim.list_extend(vim.fn.sort(vim.tbl_keys(ACTIONS)), window.POSITIONS)
  local files = vim.fn.getcompletion(lead, action == "cd" and "dir" or "file")
  return vim.list_extend(require("vibing.words").starting(lead, words), files)
end

function M.summarize()
  H.with_chat(chats.send, "/summarize")
end

function M.name_file()
  H.with_chat(chats.start, "chat.name_file")
end

---Yanks `text`, and gives it to the clipboard if there is one.
---@param text string
function M.copy(text)
  vim.fn.setreg('"', text)
  if vim.fn.has("clipboard") == 1 then
    vim.fn.setreg("+", text)
  end
end

function M.copy_header()
  local header = require("vibing.chat.draft").HEADER
  M.copy(header)
  notify.info("Copied " .. header)
end

---Puts the chosen command at the start of the draft, for the user to finish and send.
function M.slash_commands()
  local chat = chats.latest() or M.new()
  chats.request(chat, "library.commands", { asker = require("vibing.completion").asker(chat) }, function(commands)
    require("vibing.dialog").select(commands, {
      prompt = "Slash commands",
      kind = "vibing.command",
      format_item = function(command)
        return ("%-18s %s"):format(("/%s %s"):format(command.name, command.arguments), command.description)
      end,
    }, function(command)
      if not chat.sync.detached then
        H.begin_draft(chat, ("/%s "):format(command.name))
      end
    end)
  end)
end

---Asks for the argument of a slash command, and runs it.
---@param chat vibing.Chat
---@param offer { command: string, current: string, choices: string[] }
function M.pick_argument(chat, offer)
  require("vibing.dialog").select(offer.choices, {
    prompt = offer.command:gsub("^%l", string.upper),
    kind = "vibing." .. offer.command,
    format_item = function(choice)
      return choice .. (choice == offer.current and " (current)" or "")
    end,
  }, function(choice)
    chats.send(chat, ("/%s %s"):format(offer.command, choice))
  end)
end

function M.send()
  H.with_chat(chats.send)
end

function M.toggle()
  local chat = chats.latest()
  if not chat then
    require("vibing.library").open_latest()
  elseif window.find(chat.buf) then
    window.hide(chat.buf)
  else
    window.show(chat.buf)
  end
end

function M.cancel()
  local chat = chats.get()
  local tasks, report = package.loaded["vibing.inline.tasks"], package.loaded["vibing.report"]
  local busy = chat and require("vibing.status").get(chat.buf).state ~= "idle"
  if (not chat and tasks and tasks.cancel()) or (not busy and report and report.cancel()) then
    return
  end
  chat = chat or chats.latest()
  if chat then
    chats.cancel(chat)
  end
end

function M.rewind()
  local chat = chats.get()
  if not chat then
    return notify.error("Put the cursor on a turn of a chat first")
  end
  chats.request(chat, "chat.rewind", { row = vim.fn.line(".") - 1 })
end

---Calls `action` with the current chat, else with the latest if that is in view.
---@param action fun(chat: vibing.Chat, ...)
function H.with_chat(action, ...)
  local chat = chats.latest()
  if not (chat and window.find(chat.buf)) then
    return notify.error("Go to a chat first")
  end
  action(chat, ...)
end

---@param chat vibing.Chat
---@param text string
function H.begin_draft(chat, text)
  window.show(chat.buf)
  local row = (require("vibing.chat.draft").row(chat) or vim.fn.line("$")) + 2
  while row < vim.fn.line("$") and (vim.fn.getline(row) == "" or vim.fn.getline(row):find("^Context: ")) do
    row = row + 1
  end
  row = math.min(row, vim.fn.line("$") + 1)
  vim.api.nvim_buf_set_lines(0, row - 1, vim.fn.getline(row) == "" and row or row - 1, false, { text })
  vim.fn.cursor(row, #text)
end

return M
