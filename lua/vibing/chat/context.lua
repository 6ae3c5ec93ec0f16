---Attaching files to the next message. The list itself is the `Context:` line of the draft, which the server writes.
local absolute = require("vibing.paths").absolute
local chats = require("vibing.chat")
local notify = require("vibing.notify")

local M = {}

---How many files a picker lists, and how many fit Neovim's own menu. The open files come first.
local MOST_FILES, MOST_IN_MENU = 20000, 15

---@type string[] What was attached from outside a chat since the last turn began. A new chat starts with it.
local waiting = {}

vim.api.nvim_create_autocmd("User", {
  group = vim.api.nvim_create_augroup("vibing.context", {}),
  pattern = "VibingTurnStart",
  callback = function()
    waiting = {}
  end,
})

---@param first integer
---@param last integer
---@return string[]
local function oil_entries(first, last)
  local oil, paths = require("oil"), {}
  for row = first, last do
    local entry, folder = oil.get_entry_on_line(0, row), oil.get_current_dir()
    paths[#paths + 1] = entry and folder and vim.fs.joinpath(folder, entry.name) or nil
  end
  return paths
end

---@param args vibing.CommandArgs
---@return string[] paths Absolute, each with `:L1-L2` after it if it is a selection.
local function chosen(args)
  local name = vim.api.nvim_buf_get_name(0)
  if args.args ~= "" then
    return { absolute((args.args:gsub("\\ ", " "))) }
  elseif vim.bo.filetype == "oil" then
    return oil_entries(args.line1, args.line2)
  elseif name == "" or vim.bo.buftype ~= "" then
    return {}
  end
  return { args.range > 0 and ("%s:L%d-L%d"):format(name, args.line1, args.line2) or name }
end

---@param args vibing.CommandArgs
function M.add(args)
  local paths, chat = chosen(args), chats.latest()
  if #paths == 0 then
    return notify.error("This buffer is no file. Name the file to attach")
  end
  for _, path in ipairs(paths) do
    local file = path:gsub(":L%d+%-?L?%d*$", "")
    if not vim.uv.fs_stat(file) and vim.fn.bufloaded(file) == 0 then
      return notify.error(("There is no %s"):format(vim.fn.fnamemodify(file, ":~:.")))
    end
    if chat then
      chats.send(chat, "/context " .. path)
    end
  end
  if not chats.get() then
    vim.list_extend(waiting, paths)
    notify.info(("Attached %s"):format(#paths == 1 and vim.fn.fnamemodify(paths[1], ":~:.") or #paths .. " entries"))
  end
end

function M.clear()
  waiting = {}
  local chat = chats.latest()
  if chat then
    chats.send(chat, "/clear")
  end
end

---@param lead string
---@return string[]
function M.complete(lead)
  return vim.fn.getcompletion(lead, "file")
end

---@param chat vibing.Chat
function M.pick(chat)
  local picker = require("vibing.picker")
  local can_filter = picker.can_filter()
  local params = { asker = require("vibing.completion").asker(chat), most = can_filter and MOST_FILES or MOST_IN_MENU }
  require("vibing.daemon").request(
    "library.files",
    params,
    notify.unless_error(function(found)
      local paths, items, seen = require("vibing.editor.context").view().files, {}, {}
      for _, name in ipairs(found.files) do
        table.insert(paths, found.folder .. "/" .. name)
      end
      for _, path in ipairs(paths) do
        local label = vim.startswith(path, found.folder .. "/") and path:sub(#found.folder + 2) or path
        items[#items + 1], seen[path] = not seen[path] and { label = label, path = path } or nil, true
      end
      items = can_filter and items or vim.list_slice(items, 1, MOST_IN_MENU)
      table.insert(items, { label = "Another path…", path = found.folder })
      picker.open({ title = "Attach", kind = "vibing.file", items = items, has_files = true }, function(item)
        if item.path ~= found.folder then
          return chats.send(chat, "/context " .. item.path)
        end
        require("vibing.dialog").input({ prompt = "Attach: ", completion = "file" }, function(path)
          if path ~= "" then
            chats.send(chat, "/context " .. absolute(path))
          end
        end)
      end)
    end)
  )
end

---@param chat vibing.Chat
function M.carry_over(chat)
  for _, path in ipairs(waiting) do
    chats.send(chat, "/context " .. path)
  end
end

return M
