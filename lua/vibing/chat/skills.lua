---Slash commands written in Lua. See `:help vibing-skills`.
local config = require("vibing.config")
local notify = require("vibing.notify")

local M = {}
local H = {}

---@class vibing.SkillContext
---@field buf integer The chat's buffer.
---@field path string Its file.

---@class vibing.Contribution
---@field content string
---@field role? "user"|"assistant"
---@field request? boolean Whether it is sent at once.

---@class vibing.Skill
---@field name string
---@field description? string
---@field handler fun(args: string, ctx: vibing.SkillContext): (string|vibing.Contribution)?

---@type table<string, vibing.Skill|false> By name in lower case. False hides one from the options or from a file.
local registered = {}

---@type table<string, vibing.Skill> From files and the options.
local found = {}

---@type table? The `skills` option that `found` was made from.
local found_for

---@param skill vibing.Skill
function M.register(skill)
  registered[H.key(skill)] = skill
end

---@param name string
function M.unregister(name)
  registered[name:gsub("^/", ""):lower()] = false
end

---For the server, which tells a skill from a message.
---@return { name: string, description: string? }[]?
function M.listed()
  local listed = {}
  for name, skill in vim.spairs(H.all()) do
    listed[#listed + 1] = skill and { name = name, description = skill.description } or nil
  end
  return listed[1] and listed
end

---Runs a skill that the user has sent. If it fails, the draft stays.
---@param chat vibing.Chat
---@param call { name: string, arguments: string, typed: string }
function M.run(chat, call)
  local output = require("vibing.chat.output")
  local ok, text, contribution = pcall(function()
    local context = { buf = chat.buf, path = vim.api.nvim_buf_get_name(chat.buf) }
    return H.outcome(H.all()[call.name].handler(call.arguments, context))
  end)
  if not ok then
    return output.error(chat, ("The skill /%s failed: %s"):format(call.name, tostring(text)))
  end
  require("vibing.chat").start(chat, "chat.end_skill", { typed = call.typed, contribution = contribution })
  if text then
    output.inform(chat, text)
  end
end

---@param result any
---@return string? text
---@return vibing.Contribution? contribution
function H.outcome(result)
  if result == nil or type(result) == "string" then
    return result ~= "" and result or nil
  elseif type(result) ~= "table" or type(result.content) ~= "string" or not result.content:find("%S") then
    error("it must return nothing, a string, or a table with some `content`", 0)
  end
  local role = result.role or "user"
  if role ~= "user" and (role ~= "assistant" or result.request) then
    error('`role` takes "user", or "assistant" without `request`', 0)
  end
  return nil, { content = result.content, role = role, request = result.request and true or false }
end

---Raises an error if `skill` is none.
---@param skill any
---@return string
function H.key(skill)
  local name = type(skill) == "table" and type(skill.name) == "string" and skill.name:match("^/?([%w_:-]+)$")
  if not name then
    error("a skill needs a `name` of letters, digits, `_`, `-` and `:`", 0)
  elseif type(skill.handler) ~= "function" then
    error(("the skill %s needs a function as its `handler`"):format(name), 0)
  elseif skill.description ~= nil and type(skill.description) ~= "string" then
    error(("the `description` of the skill %s must be a string"):format(name), 0)
  end
  return name:lower()
end

---@param origin string
---@param load fun(): any Gives a skill, or a list of them.
function H.take(origin, load)
  local ok, problem = pcall(function()
    local loaded = load()
    for _, skill in ipairs(vim.islist(loaded) and loaded or { loaded or false }) do
      found[H.key(skill)] = skill
    end
  end)
  if not ok then
    notify.error(("%s is passed over: %s"):format(origin, tostring(problem)))
  end
end

---@return table<string, vibing.Skill|false>
function H.all()
  if found_for ~= config.skills then
    found, found_for = {}, config.skills
    for path in vim.iter(vim.api.nvim_get_runtime_file("lua/vibing/skills/*.lua", true)):rev() do
      H.take("skills/" .. vim.fs.basename(path), function()
        return dofile(path)
      end)
    end
    for index, skill in ipairs(config.skills) do
      H.take(("skills[%d]"):format(index), function()
        return skill
      end)
    end
  end
  return vim.tbl_extend("force", found, registered)
end

return M
