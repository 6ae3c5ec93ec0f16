---Holds what `setup()` was given. The server gets exactly that, and lays it over its own defaults.
local M = {}

---@type table<string, any> The given options, checked, and ready for JSON.
M.given = vim.empty_dict()

---@type string[] Keys that mean nothing here.
M.ignored = {}

---@type string? Why the last `setup()` failed. Nothing runs until one succeeds.
M.problem = nil

---@type table[] Lua skills hold functions, so they stay on this side.
M.skills = {}

---@type table<string, any>?
local resolved

---@param opts? table
function M.set(opts)
  M.given, M.ignored, M.problem, M.skills, resolved = vim.empty_dict(), {}, nil, {}, nil
  if opts == nil or (type(opts) == "table" and next(opts) == nil) then
    return
  end
  local ok, checked = pcall(require("vibing.validate").options, opts, M.ignored)
  if not ok then
    M.problem = tostring(checked)
    error("vibing: " .. M.problem, 0)
  end
  M.given, M.skills = checked, opts.skills or {}
end

---@param schema vibing.Schema
---@param given any
---@return any
local function with_defaults(schema, given)
  if not schema.properties then
    return vim.F.if_nil(given, schema.default)
  end
  local filled = {}
  for key, property in pairs(schema.properties) do
    filled[key] = with_defaults(property, (given or {})[key])
  end
  return filled
end

---The options, with defaults for those that were not given.
---@return table<string, any>
function M.get()
  resolved = resolved or with_defaults(require("vibing.schema").options, M.given)
  return resolved
end

return M
