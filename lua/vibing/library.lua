---Saved chats: picking one, stepping through them, and those that are saved elsewhere, loaded or shared.
local chats = require("vibing.chat")
local daemon = require("vibing.daemon")
local dialog = require("vibing.dialog")
local notify = require("vibing.notify")
local output = require("vibing.chat.output")

local M = {}
local H = {}

---@alias vibing.ListedChat { path: string, label: string, row: integer? }

---@param args vibing.CommandArgs
function M.pick(args)
  local params = { root = H.root(), words = args.args }
  H.request(args.bang and "library.trash" or "library.list", not args.bang and params or nil, function(listing)
    if listing.problems[1] then
      notify.error(("Cannot read %d of the chats. %s"):format(#listing.problems, listing.problems[1]))
    elseif not listing.chats[1] then
      local none = args.args == "" and "There are no saved chats yet" or "No chat holds all of: " .. args.args
      notify.info(args.bang and "The trash is empty" or none)
    end
    if listing.chats[1] then
      H.select(listing.chats, args)
    end
  end)
end

---Shows the project's latest chat, or else a new one.
function M.open_latest()
  H.request("library.neighbour", { root = H.root(), path = "", step = -1 }, function(path)
    local commands = require("vibing.chat.commands")
    if chats.latest() then
      require("vibing.chat.window").show(chats.latest().buf)
    elseif path then
      commands.open(path)
    else
      commands.new()
    end
  end)
end

---Shows the chat that is `step` places newer than `chat`, or from outside a chat, the newest.
---@param chat vibing.Chat?
---@param step integer
function M.step(chat, step)
  local params =
    { root = H.root(), path = chat and vim.api.nvim_buf_get_name(chat.buf) or "", step = chat and step or -1 }
  H.request("library.neighbour", params, function(path)
    if path then
      H.open(path)
    else
      notify.info(("There is no %s chat"):format(params.step > 0 and "newer" or "older"))
    end
  end)
end

---@param chat vibing.Chat
---@param path string
---@param overwrite boolean
function M.save(chat, path, overwrite)
  if path == "" or path == vim.api.nvim_buf_get_name(chat.buf) then
    return chats.send(chat, "/save")
  end
  chats.request(chat, "library.save", { path = path, overwrite = overwrite }, function(saved)
    local masked = saved.masked > 0 and (" (likely secrets masked: %d)"):format(saved.masked) or ""
    notify.info("Saved " .. vim.fn.fnamemodify(path, ":~:.") .. masked)
  end)
end

---@param source string An absolute path, or a URL.
function M.load(source)
  H.request("library.load", { root = H.root(), source = source }, H.open)
end

---The page is among Neovim's temporary files: private, and gone when it exits.
---@param chat vibing.Chat
function M.preview(chat)
  local path = vim.fn.tempname() .. ".html"
  chats.request(chat, "library.save", { path = path, overwrite = false }, function()
    local _, problem = vim.ui.open(path)
    if problem then
      output.error(chat, ("Cannot start a browser (%s). The page is %s"):format(problem, path))
    end
  end)
end

---Shows what would be posted and where. What is posted is the text of that window, as the user leaves it.
---@param chat vibing.Chat
function M.share(chat)
  chats.request(chat, "library.outgoing", nil, function(outgoing)
    local buf, win = dialog.open(require("vibing.layout").centred(100, 0.8), {
      title = ("Post this to %s?"):format(outgoing.url),
      footer = ("[gy] post  [q] cancel · %d masked · anyone with the link can read it"):format(outgoing.masked),
    }, vim.split(outgoing.text, "\n", { plain = true }))
    vim.bo[buf].syntax, vim.wo[win][0].conceallevel = "vibing", 0
    vim.fn.matchadd("Search", "\\[masked]")
    dialog.close_on(buf, { "q", "<Esc>", "gn" })
    vim.keymap.set("n", "gy", function()
      local text = table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, true), "\n") .. "\n"
      vim.api.nvim_win_close(win, true)
      H.post(chat, { text = text, url = outgoing.url })
    end, { buffer = buf, desc = "Post" })
  end)
end

---@param chat vibing.Chat
---@param paste { text: string, url: string }
function H.post(chat, paste)
  notify.info("Posting…")
  daemon.request("library.share", paste, function(err, address)
    if err then
      output.error(chat, err)
      return notify.error(err)
    end
    require("vibing.chat.commands").copy(address)
    output.inform(chat, "Shared at " .. address)
    notify.info("Copied " .. address)
  end)
end

---@return string
function H.root()
  local chat = chats.get()
  return chat and chat.root or require("vibing.paths").folder()
end

---@param method string
---@param params? table
---@param on_result fun(result: any)
function H.request(method, params, on_result)
  daemon.request(method, params, notify.unless_error(on_result))
end

---@param listed vibing.ListedChat[]
---@param args vibing.CommandArgs
function H.select(listed, args)
  local deleted, root = args.bang, H.root()
  local function search(words, on_found)
    H.request("library.list", { root = root, words = words }, function(listing)
      on_found(listing.chats)
    end)
  end
  require("vibing.picker").open({
    title = deleted and "Restore a chat" or "Chats",
    kind = "vibing.chat",
    items = listed,
    query = args.args,
    search = not deleted and search or nil,
    has_files = not deleted,
  }, function(item)
    if deleted then
      H.request("library.restore", { path = item.path }, H.open)
    elseif H.open(item.path) and item.row then
      vim.fn.cursor(item.row + 1, 1)
      vim.cmd("normal! zt")
    end
  end)
end

---From a chat's window, the other chat takes its place.
---@param path string
---@return vibing.Chat?
function H.open(path)
  return require("vibing.chat.commands").open(path, chats.get() and "instead")
end

return M
