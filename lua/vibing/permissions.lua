---The `/permissions` menu. It only composes slash commands and requests: the server checks and applies them.
local chats = require("vibing.chat")
local dialog = require("vibing.dialog")
local output = require("vibing.chat.output")

local M = {}
local H = {}

---@class vibing.PermissionOverview
---@field lists { mode: string, allow: string[], ask: string[], deny: string[] } As the frontmatter has them.
---@field modes string[]
---@field grants { scope: "chat"|"project", rule: string }[]
---@field trusted string[]
---@field refused string[]

local LISTS = { "allow", "ask", "deny" }

---A label, the tool, and what may stand in its brackets.
local SUBJECTS = {
  { "Shell commands", "Bash", "Command, such as `git status:*`" },
  { "Reading files", "Read", "Path, such as `src/**`" },
  { "Changing files", "Edit", "Path, such as `src/**`" },
  { "Web pages", "WebFetch", "Domain, such as `docs.rs`" },
  { "Web search", "WebSearch" },
  { "Notes for later chats", "Memory" },
}

---@param chat vibing.Chat
function M.open(chat)
  chats.request(chat, "permissions.overview", nil, function(overview)
    dialog.menu("Permissions of this chat:", H.menu(chat, overview))
  end)
end

---@param chat vibing.Chat
---@param overview vibing.PermissionOverview
---@return vibing.Choice[]
function H.menu(chat, overview)
  ---@type vibing.Choice[]
  local menu = {}
  local function submenu(label, choices)
    if #choices > 0 then
      table.insert(menu, dialog.choice(label, dialog.menu, label .. ":", choices))
    end
  end
  submenu("Allow", H.subjects(chat, "allow"))
  submenu("Ask first for", H.subjects(chat, "ask"))
  submenu("Deny", H.subjects(chat, "deny"))
  submenu(
    ("Change the mode (%s)"):format(overview.lists.mode),
    vim.tbl_map(function(mode)
      return dialog.choice(mode, H.run, chat, "/permissions " .. mode)
    end, overview.modes)
  )
  table.insert(
    menu,
    dialog.choice("What would a command get?", H.complete, chat, "Command or Tool(argument)", "/permissions")
  )
  local rules, grants = {}, {}
  for _, list in ipairs(LISTS) do
    for _, rule in ipairs(overview.lists[list]) do
      table.insert(rules, dialog.choice(("%s: %s"):format(list, rule), H.run, chat, ("/%s -%s"):format(list, rule)))
    end
  end
  for _, grant in ipairs(overview.grants) do
    local label = ("%s, for this %s"):format(grant.rule, grant.scope)
    table.insert(grants, dialog.choice(label, H.withdraw, chat, label, "permissions.withdraw", grant))
  end
  for _, answers in ipairs({ { "trust in ", overview.trusted }, { "your no to ", overview.refused } }) do
    for _, subject in ipairs(answers[2]) do
      local label = answers[1] .. subject
      table.insert(grants, dialog.choice(label, H.withdraw, chat, label, "permissions.distrust", { subject = subject }))
    end
  end
  submenu(("Remove a rule (%d)"):format(#rules), rules)
  submenu(("Withdraw a grant (%d)"):format(#grants), grants)
  return menu
end

---@param chat vibing.Chat
---@param list string
---@return vibing.Choice[]
function H.subjects(chat, list)
  local choices = vim.tbl_map(function(subject)
    return dialog.choice(("%s (%s)"):format(subject[1], subject[2]), H.build, chat, list, subject[2], subject[3])
  end, SUBJECTS)
  table.insert(choices, dialog.choice("Another tool", H.complete, chat, "Rule, such as `mcp__github`", "/" .. list))
  return choices
end

---@param chat vibing.Chat
---@param list string
---@param tool string
---@param prompt? string
function H.build(chat, list, tool, prompt)
  if not prompt then
    return H.run(chat, ("/%s %s"):format(list, tool))
  end
  dialog.input({ prompt = prompt .. " (empty for all): " }, function(pattern)
    pattern = vim.trim(pattern)
    H.run(chat, ("/%s %s"):format(list, pattern == "" and tool or ("%s(%s)"):format(tool, pattern)))
  end)
end

---Asks for the argument of `command`, and runs it.
---@param chat vibing.Chat
---@param prompt string
---@param command string
function H.complete(chat, prompt, command)
  dialog.input({ prompt = prompt .. ": " }, function(argument)
    if vim.trim(argument) ~= "" then
      H.run(chat, command .. " " .. argument)
    end
  end)
end

---@param chat vibing.Chat
---@param command string
function H.run(chat, command)
  if chats.by_id(chat.id) then
    chats.send(chat, command)
  end
end

---@param chat vibing.Chat
---@param label string
---@param method string
---@param params table
function H.withdraw(chat, label, method, params)
  if chats.by_id(chat.id) then
    chats.request(chat, method, params, function()
      output.inform(chat, "Withdrawn: " .. label)
    end)
  end
end

return M
