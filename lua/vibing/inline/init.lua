---:VibingInline and the operator.
local selection = require("vibing.inline.selection")
local targets = require("vibing.inline.target")

local M = {}
local H = {}

---@class vibing.Order
---@field action string
---@field instruction? string
---@field replacement? string For a proposed change.

M.ACTIONS = { "fix", "feat", "explain", "refactor", "test" }

---@type vibing.Order? What `.` repeats.
local repeated

---@type { visual: boolean, view: table }? Set from the operator's key until its motion, and so never for `.`.
local pressed

---@param text string
---@return string
function H.unquoted(text)
  local quote, inside = text:match("^([\"'])(.*)%1$")
  return quote and not inside:find(quote, 1, true) and inside or text
end

---@param text string
---@return vibing.Order? Nothing for a blank text.
function H.parse(text)
  local word, rest = text:match("^%s*(%S*)(.*)")
  if vim.list_contains(M.ACTIONS, word:lower()) then
    return { action = word:lower(), instruction = H.unquoted(vim.trim(rest)) }
  end
  local instruction = H.unquoted(vim.trim(text))
  return instruction:find("%S") and { action = "free", instruction = instruction } or nil
end

---@param target vibing.Target
---@param order vibing.Order? Nothing gives the target up.
function H.run(target, order)
  if not order then
    targets.release(target)
  elseif order.action == "explain" then
    require("vibing.query.answer").ask(target, order, "float")
  else
    require("vibing.inline.action").start(target, order)
  end
end

---@param args vibing.CommandArgs
function M.command(args)
  local target, order = targets.new(selection.of_command(args, "cursor")), H.parse(args.args)
  if order then
    return H.run(target, order)
  end
  require("vibing.inline.picker").open(function(picked)
    H.run(target, picked)
  end)
end

---@param lead string
---@param line string
---@param position integer
---@return string[]
function M.complete(lead, line, position)
  local before = line:sub(1, position - #lead):gsub("^.-VibingI%a*", "")
  return before:find("%S") and {} or require("vibing.words").starting(lead, M.ACTIONS)
end

---@return string keys
function M.operator()
  pressed = { visual = vim.fn.mode() ~= "n", view = vim.fn.winsaveview() }
  -- The user may give up before the motion.
  vim.api.nvim_create_autocmd("SafeState", {
    once = true,
    callback = function()
      pressed = nil
    end,
  })
  vim.o.operatorfunc = "v:lua.require'vibing.inline'.operate"
  return "g@"
end

---It asks on the command line, since typing into a buffer would take the operator's place under `.`.
---@param kind "char"|"line"|"block"
function M.operate(kind)
  local press = pressed
  pressed = nil
  local target = targets.new(selection.of_operator(kind, press ~= nil and press.visual))
  if press then
    vim.fn.winrestview(press.view)
    local completion = "customlist,v:lua.require'vibing.inline'.complete"
    local answered, text = pcall(vim.fn.input, { prompt = "Inline: ", completion = completion })
    vim.api.nvim_echo({}, false, {})
    repeated = answered and H.parse(text) or nil
  end
  H.run(target, repeated)
end

return M
