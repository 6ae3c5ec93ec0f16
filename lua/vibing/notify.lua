---Messages outside a chat. They fit one line, since a longer one would stop the editor at a hit-enter prompt.
local M = {}

---@param text string
---@param level integer
local function show(text, level)
  text = "vibing: " .. text:gsub("%s*\n%s*", " ")
  local builtin = debug.getinfo(vim.notify, "S").source:match("vim/.*editor") ~= nil
  if not builtin then
    return vim.notify(text, level)
  end
  -- With `T`, :echomsg shortens what does not fit, and :messages still has all of it.
  local shortmess = vim.o.shortmess
  vim.cmd("noautocmd set shortmess+=T")
  vim.cmd.echohl(level == vim.log.levels.INFO and "None" or "WarningMsg")
  vim.cmd("redraw | echomsg " .. vim.fn.string(vim.fn.strtrans(text)))
  vim.cmd.echohl("None")
  vim.cmd("noautocmd set shortmess=" .. shortmess)
end

---@param text string
function M.info(text)
  show(text, vim.log.levels.INFO)
end

---@param text string
function M.error(text)
  show(text, vim.log.levels.ERROR)
end

---A callback for a request: an error is shown, and a result passed on.
---@param on_result? fun(result: any)
---@return vibing.Callback
function M.unless_error(on_result)
  return function(err, result)
    if err then
      M.error(err)
    elseif on_result then
      on_result(result)
    end
  end
end

return M
