---Completion in chats. The server finds the items; Neovim's own menu, blink.cmp or nvim-cmp shows them.
local chats = require("vibing.chat")
local daemon = require("vibing.daemon")

local M = {}
local H = {}

M.TRIGGERS = { "/", "@", ":", " " }

local FRONTMATTER_LINES = 200

---The protocol's CompletionItemKind, without loading vim.lsp.
local KINDS = { command = 3, value = 12, file = 17, mention = 18, folder = 19 }

---@class vibing.Completion
---@field start integer Each item replaces the line from this byte to the cursor.
---@field items { word: string, detail: string, kind: string }[]

---@type table<string, boolean> The plugins that have our source.
local joined = {}

---@type string? The place that the menu was last asked for.
local asked

---What the server needs to know of a chat that does not send its text.
---@param chat vibing.Chat
---@return table
function M.asker(chat)
  return { view = chat.id, root = chat.root, skills = require("vibing.chat.skills").listed() }
end

---Finds what could stand at the cursor. In plain prose, that is known at once to be nothing.
---@param callback fun(completion: vibing.Completion)
function M.request(callback)
  local chat, nothing = chats.get(), { start = 0, items = {} }
  local cursor = chat and H.cursor()
  if not (chat and cursor) then
    return callback(nothing)
  end
  daemon.request("library.complete", { asker = M.asker(chat), cursor = cursor }, function(_, completion)
    callback(completion or nothing)
  end)
end

---The same, in the shape of the Language Server Protocol, with columns in bytes.
---@param callback fun(items: table[])
function M.request_items(callback)
  local row, col = unpack(vim.api.nvim_win_get_cursor(0))
  local line = vim.api.nvim_get_current_line()
  M.request(function(completion)
    local range = { start = { line = row - 1, character = completion.start } }
    range["end"] = { line = row - 1, character = col }
    local items = {}
    for index, item in ipairs(completion.items) do
      items[index] = {
        label = item.word,
        labelDetails = { description = item.detail },
        kind = KINDS[item.kind],
        -- The server has filtered already.
        filterText = line:sub(completion.start + 1, col),
        sortText = ("%03d"):format(index),
        textEdit = { newText = item.word, range = range },
      }
    end
    callback(items)
  end)
end

---Called when the user first types in a chat.
---@param chat vibing.Chat
---@param group integer
function M.attach(chat, group)
  daemon.request("library.warm", { asker = M.asker(chat) }, function() end)
  vim.api.nvim_create_autocmd({ "TextChangedI", "TextChangedP" }, {
    group = group,
    buffer = chat.buf,
    callback = function()
      -- An item that is being chosen changes the text too.
      if not H.plugin() and H.place() ~= asked and vim.fn.complete_info({ "selected" }).selected < 0 then
        H.open_menu()
      end
    end,
  })
  vim.api.nvim_create_autocmd("InsertLeave", {
    group = group,
    buffer = chat.buf,
    callback = function()
      asked = nil
    end,
  })
  -- Plugins often load on the same event.
  vim.schedule(H.plugin)
end

---For 'omnifunc'. It leaves completion at once, and the menu opens when the items are there.
---@return integer
function M.omnifunc()
  vim.schedule(H.open_menu)
  return -3
end

---Gives our source to the completion plugins that are loaded, and says whether there is one.
---@return boolean
function H.plugin()
  for plugin, module in pairs({ ["blink.cmp"] = "blink", cmp = "cmp" }) do
    if package.loaded[plugin] and joined[plugin] == nil then
      joined[plugin] = pcall(require("vibing.completion." .. module).join, package.loaded[plugin])
    end
  end
  return joined["blink.cmp"] or joined.cmp or false
end

---@return string
function H.before()
  return vim.api.nvim_get_current_line():sub(1, vim.fn.col(".") - 1)
end

---@return string
function H.place()
  return ("%d:%d:%s"):format(vim.api.nvim_get_current_buf(), vim.fn.line("."), H.before())
end

---@return { before: string, frontmatter: string? }?
function H.cursor()
  local row, before = vim.fn.line("."), H.before()
  local above = row <= FRONTMATTER_LINES and vim.api.nvim_buf_get_lines(0, 0, row - 1, true) or {}
  if table.remove(above, 1) == "---" and not vim.list_contains(above, "---") then
    return { before = before, frontmatter = table.concat(above, "\n") }
  end
  local previous = before:find("^/") and vim.fn.getline(vim.fn.prevnonblank(row - 1)) or ""
  local is_command = previous:find("^## User") or previous:find("^Context: ")
  return (is_command or before:sub(-500):find("@%S*$")) and { before = before } or nil
end

function H.open_menu()
  local place = H.place()
  asked = place
  M.request(function(completion)
    local menu = vim.fn.complete_info({ "mode", "selected" })
    if
      H.place() ~= place
      or vim.fn.mode() ~= "i"
      or menu.selected >= 0
      or (menu.mode ~= "" and menu.mode ~= "eval")
    then
      return
    end
    local typed, items = H.before():sub(completion.start + 1), {}
    for _, item in ipairs(completion.items) do
      local entry = { word = item.word, menu = vim.fn.strcharpart(item.detail, 0, 60), equal = 1, user_data = "vibing" }
      items[#items + 1] = item.word ~= typed and entry or nil
    end
    if
      items[1]
      or (menu.mode == "eval" and vim.tbl_get(vim.fn.complete_info({ "items" }), "items", 1, "user_data") == "vibing")
    then
      H.complete(completion.start + 1, items)
    end
  end)
end

---Shows the menu, and inserts nothing until an item is chosen.
---@param col integer
---@param items table[]
function H.complete(col, items)
  if vim.fn.has("nvim-0.11") == 1 then
    return vim.fn.complete(col, items)
  end
  -- Before 0.11, a buffer cannot have its own 'completeopt'.
  local own = vim.o.completeopt
  vim.o.completeopt = "menuone,noselect"
  pcall(vim.fn.complete, col, items)
  vim.o.completeopt = own
end

return M
