---The keys of a chat buffer.
local M = {}
local H = {}

local HEADER = [[^## User\%(\s*<!--.*-->\)\=\s*$]]

---@alias vibing.Key { [1]: string, [2]: string, [3]: fun(chat: vibing.Chat), modes?: string[] }

---@param module string
---@param name string
---@return fun(chat: vibing.Chat)
local function lazy(module, name)
  return function(chat)
    require("vibing." .. module)[name](chat)
  end
end

---@return vibing.Key[]
function H.keys()
  local chats, keymaps = require("vibing.chat"), require("vibing.config").get().keymaps
  return {
    { keymaps.send, "Send the draft; during a turn, steer it", chats.send },
    { keymaps.cancel, "Stop the turn", chats.cancel },
    { keymaps.add_context, "Attach a file", lazy("chat.context", "pick") },
    { keymaps.open_diff, "Show the diff of the file under the cursor", lazy("chat.links", "open_diff") },
    { keymaps.open_file, "Open the file under the cursor", lazy("chat.links", "open_file") },
    { "gp", "Review all changes", H.preview },
    { "K", "Show all of a tool call, or why it asks", lazy("chat.details", "show") },
    { "]]", "Go to the next turn", H.jump("W"), modes = { "n", "x" } },
    { "[[", "Go to the previous turn", H.jump("bW"), modes = { "n", "x" } },
    { "]q", "Show the next quickfix entry beside the chat", H.quickfix("cnext") },
    { "[q", "Show the previous one", H.quickfix("cprevious") },
    { "gX", "Delete the turn under the cursor", H.delete_turn },
    { "q", "Hide the chat", H.hide },
    { "g?", "List these keys", H.help },
  }
end

---While a turn runs, `u` must not take a piece out of the middle of its reply.
---@param chat vibing.Chat
---@param is_running boolean
function M.guard_undo(chat, is_running)
  if not is_running then
    pcall(vim.keymap.del, "n", "u", { buffer = chat.buf })
    return
  end
  vim.keymap.set("n", "u", function()
    if not chat.output.undo_steps[vim.fn.changenr()] then
      return "u"
    end
    vim.schedule(function()
      require("vibing.notify").info("The reply is still being written. Stop the turn before you undo it")
    end)
    return "<Ignore>"
  end, { buffer = chat.buf, expr = true, desc = "Undo, but not the running reply" })
end

---@param chat vibing.Chat
function M.attach(chat)
  for _, key in ipairs(H.keys()) do
    vim.keymap.set(key.modes or "n", key[1], function()
      key[3](chat)
    end, { buffer = chat.buf, nowait = true, desc = key[2] })
  end
end

function H.preview()
  require("vibing.preview").open()
end

---@param chat vibing.Chat
function H.hide(chat)
  require("vibing.chat.window").hide(chat.buf)
end

---@param chat vibing.Chat
function H.delete_turn(chat)
  require("vibing.chat").request(chat, "chat.delete_turn", { row = vim.fn.line(".") - 1 })
end

---@param command string
---@return fun()
function H.quickfix(command)
  return function()
    local count, origin = vim.v.count1, vim.api.nvim_get_current_win()
    vim.api.nvim_set_current_win(require("vibing.editor.windows").code() or 0)
    local ok, problem = pcall(vim.api.nvim_command, count .. command)
    if not ok then
      vim.api.nvim_set_current_win(origin)
      require("vibing.notify").error((tostring(problem):gsub("^.-E%d+: ", "")))
    end
  end
end

---@param flags string
---@return fun()
function H.jump(flags)
  local function quoted()
    return vim.fn.synIDattr(vim.fn.synstack(vim.fn.line("."), 1)[1] or 0, "name") == "vibingFence"
      and not vim.fn.getline("."):find("<!--", 1, true)
  end
  return function()
    local count = vim.v.count1
    vim.cmd("normal! m'")
    for _ = 1, count do
      vim.fn.search(HEADER, flags, 0, 0, quoted)
    end
  end
end

function H.help()
  local rows = vim.list_extend(H.keys(), {
    { "za", "Open or close settings or thinking" },
    { "gy gn", "Say yes or no to an approval" },
    { "/", "In the draft: a command. /help lists them" },
    { "@", "In the draft: mention a file, an agent or a list" },
  })
  require("vibing.dialog").keys(rows, "vibing-chat")
end

return M
