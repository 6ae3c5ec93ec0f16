---Checks options against the generated schema.
local M = {}

---What the server's whole numbers can hold.
local LARGEST = 2 ^ 31

---@class vibing.Schema
---@field type? "string"|"number"|"integer"|"boolean"|"array"|"object" Absent, anything goes.
---@field takes string What it takes, in words.
---@field default? any
---@field enum? string[]
---@field minimum? number
---@field maximum? number
---@field pattern? string
---@field minItems? integer
---@field items? vibing.Schema
---@field properties? table<string, vibing.Schema>
---@field required? string[]
---@field closed? boolean Whether an unknown key is an error.
---@field values? vibing.Schema For a table with keys of the user's choosing.
---@field anyOf? vibing.Schema[]

---@param value any
---@param schema vibing.Schema
---@return boolean
local function fits(value, schema)
  if schema.type == "array" then
    return vim.islist(value) and #value >= (schema.minItems or 0)
  elseif schema.type == "object" then
    return type(value) == "table" and value[1] == nil
  elseif schema.type == "number" or schema.type == "integer" then
    local whole_enough = type(value) == "number" and (schema.type == "number" or value % 1 == 0)
    return whole_enough and value >= (schema.minimum or 0) and value <= (schema.maximum or LARGEST)
  elseif schema.type == "string" then
    local listed = not schema.enum or vim.list_contains(schema.enum, value)
    return type(value) == "string" and listed and value:match(schema.pattern or "") ~= nil
  end
  return schema.type == nil and type(value) ~= "function" or type(value) == schema.type
end

---Returns a copy of `value` that JSON can hold, in which an empty table is a list or a map as the schema says.
---@param value any
---@param schema vibing.Schema
---@param path string
---@param ignored string[]
---@return any
local function check(value, schema, path, ignored)
  local fitting
  for _, candidate in ipairs(schema.anyOf or { schema }) do
    fitting = fitting or (fits(value, candidate) and candidate)
  end
  if not fitting then
    local shown = vim.inspect(value, { newline = " ", indent = "", depth = 2 })
    error(("option %s takes %s, not %s"):format(path, schema.takes, shown), 0)
  end
  if fitting.type == "array" then
    local list = {}
    for index, item in ipairs(value) do
      list[index] = check(item, fitting.items or {}, ("%s[%d]"):format(path, index), ignored)
    end
    return list
  elseif fitting.type ~= "object" then
    return value
  end
  local prefix = path == "" and "" or path .. "."
  for _, key in ipairs(fitting.required or {}) do
    if value[key] == nil then
      error(("option %s%s is missing; it takes %s"):format(prefix, key, fitting.properties[key].takes), 0)
    end
  end
  local map = vim.empty_dict()
  for key, item in pairs(value) do
    local property = fitting.values or fitting.properties[key]
    if property and type(key) == "string" then
      map[key] = check(item, property, prefix .. key, ignored)
    elseif fitting.closed then
      error(("option %s has no key %s"):format(path, key), 0)
    else
      table.insert(ignored, prefix .. tostring(key))
    end
  end
  return map
end

---Raises an error that names the first wrong option. Unknown keys are added to `ignored`.
---@param opts any
---@param ignored string[]
---@return table<string, any>
function M.options(opts, ignored)
  if type(opts) ~= "table" or opts[1] ~= nil then
    error("setup() takes a table of options", 0)
  elseif opts.skills ~= nil and not vim.islist(opts.skills) then
    error("option skills takes a list of { name, description, handler }", 0)
  end
  local plain = vim.tbl_extend("force", {}, opts)
  plain.skills = nil
  return check(plain, require("vibing.schema").options, "", ignored)
end

return M
