---The diagnostics that the editor has now.
local buffers = require("vibing.editor.buffers")

local M = {}
local H = {}

---@alias vibing.editor.Diagnostic { path: string, line: integer, severity: integer, message: string, heard_at: integer? }

---@param found vim.Diagnostic[]
---@param heard_at? fun(buf: integer): integer
---@return vibing.editor.Diagnostic[]
function M.list(found, heard_at)
  local list = {}
  for _, it in ipairs(found) do
    if vim.api.nvim_buf_is_valid(it.bufnr) and buffers.is_file(it.bufnr) then
      local path, at = buffers.path(it.bufnr), heard_at and heard_at(it.bufnr)
      table.insert(
        list,
        { path = path, line = it.lnum + 1, severity = it.severity, message = it.message, heard_at = at }
      )
    end
  end
  return list
end

---@return vibing.editor.Diagnostic[]
function M.all()
  return M.list(vim.diagnostic.get())
end

---Those of a buffer that come from no language server.
---@param buf integer
---@return vibing.editor.Diagnostic[]
function M.of_linters(buf)
  local namespaces = vim.diagnostic.get_namespaces()
  return M.list(vim.tbl_filter(function(it)
    return not (namespaces[it.namespace] and namespaces[it.namespace].name or ""):find("vim%.lsp%.")
  end, vim.diagnostic.get(buf)))
end

---A server's own diagnostics on some rows, for a code action to be about.
---@param request { buf: integer, id: integer, rows: integer[] }
---@return string json
function M.original(request)
  local own, list = {}, {}
  for namespace, info in pairs(vim.diagnostic.get_namespaces()) do
    own[namespace] = (info.name .. "."):find("vim%.lsp%..*%." .. request.id .. "%.")
  end
  for _, it in ipairs(vim.diagnostic.get(request.buf)) do
    if own[it.namespace] and it.lnum <= request.rows[2] and it.end_lnum >= request.rows[1] then
      list[#list + 1] = H.as_sent(it, request.id)
    end
  end
  return "[" .. table.concat(list, ",") .. "]"
end

---Neovim 0.10 keeps only part of what the server sent.
---@param it vim.Diagnostic
---@param id integer
---@return string json
function H.as_sent(it, id)
  local encoding = assert(vim.lsp.get_client_by_id(id)).offset_encoding
  local function position(row, col)
    return { line = row, character = vim.lsp.util.character_offset(it.bufnr, row, col, encoding) }
  end
  local kept = vim.tbl_get(it, "user_data", "lsp") or {}
  return vim.json.encode(kept.range and kept or vim.tbl_extend("keep", kept, {
    range = { start = position(it.lnum, it.col), ["end"] = position(it.end_lnum, it.end_col) },
    severity = it.severity,
    message = it.message,
    source = it.source,
  }))
end

return M
