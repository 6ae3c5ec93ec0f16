---Runs the model's Ex commands and Lua, once the server has authorised them.
local windows = require("vibing.editor.windows")

local M = {}

---@alias vibing.editor.ScriptOutcome { ok: boolean, output: string, edits: vibing.editor.BufferEdit[] }

---@type fun()? What `M.lua` is running. `:lua` has to reach it, since only a command's output can be captured.
M.running = nil

---A failure is an answer, not an error: the dispatcher may repeat a call that raises one.
---@param command string
---@return vibing.editor.ScriptOutcome
function M.ex(command)
  local ok, result
  local edits = require("vibing.editor.edits").made_by(function()
    vim.api.nvim_win_call(windows.code() or 0, function()
      ok, result = pcall(vim.api.nvim_exec2, command, { output = true })
    end)
  end)
  return { ok = ok, output = ok and result.output or tostring(result), edits = edits }
end

---@param code string An expression or a chunk.
---@return vibing.editor.ScriptOutcome
function M.lua(code)
  local chunk, problem = loadstring("return " .. code, "=code")
  if not chunk then
    chunk, problem = loadstring(code, "=code")
  end
  if not chunk then
    return { ok = false, output = tostring(problem), edits = {} }
  end
  local results
  M.running = function()
    results = vim.F.pack_len(pcall(chunk))
  end
  local outcome = M.ex([[lua require("vibing.editor.script").running()]])
  M.running = nil
  local lines = { outcome.output ~= "" and outcome.output or nil }
  for index = 2, results and results.n or 0 do
    local value = results[index]
    table.insert(lines, type(value) == "string" and value or vim.inspect(value))
  end
  return { ok = outcome.ok and results[1], output = table.concat(lines, "\n"), edits = outcome.edits }
end

return M
