---What the editor knows that a message can mention. The server applies the read rules.
local M = {}

---@class vibing.editor.Location
---@field path string
---@field line integer
---@field text string

---@return string[] paths The latest used first.
function M.open_files()
  local files = vim.tbl_filter(function(info)
    return info.name ~= "" and vim.bo[info.bufnr].buftype == ""
  end, vim.fn.getbufinfo({ buflisted = 1, bufloaded = 1 }))
  table.sort(files, function(a, b)
    return a.lastused > b.lastused or (a.lastused == b.lastused and a.bufnr > b.bufnr)
  end)
  return vim.tbl_map(function(info)
    return info.name
  end, files)
end

---@return vibing.editor.Location[]
function M.quickfix()
  return vim.tbl_map(function(item)
    local path = item.bufnr > 0 and vim.api.nvim_buf_get_name(item.bufnr) or ""
    return { path = path, line = item.lnum, text = item.text }
  end, vim.fn.getqflist())
end

---@return vibing.editor.Location[] locations The most severe first.
function M.diagnostics()
  local diagnostics = vim.tbl_filter(function(diagnostic)
    return vim.api.nvim_buf_is_valid(diagnostic.bufnr)
  end, vim.diagnostic.get())
  table.sort(diagnostics, function(a, b)
    return a.severity < b.severity or (a.severity == b.severity and a.lnum < b.lnum)
  end)
  return vim.tbl_map(function(diagnostic)
    return {
      path = vim.api.nvim_buf_get_name(diagnostic.bufnr),
      line = diagnostic.lnum + 1,
      text = ("%s: %s"):format(vim.diagnostic.severity[diagnostic.severity]:lower(), diagnostic.message),
    }
  end, diagnostics)
end

return M
