---What the editor knows that a message can mention. The server applies the read rules.
local M = {}
local H = {}

---How much of a selection is handed over, in lines and in characters.
local MOST_LINES, MOST_CHARACTERS = 20, 300

---@class vibing.editor.Location
---@field path string
---@field line integer
---@field text string

---@return string[] paths The latest used first.
function H.open_files()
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

---The current window's selection, or its last one for as long as the cursor stays in that.
---@return { first: integer, last: integer, text: string }?
function H.selection()
  local active = vim.fn.mode():match("^[vV\22]")
  local from, to = vim.fn.getpos(active and "v" or "'<"), vim.fn.getpos(active and "." or "'>")
  if from[2] > to[2] then
    from, to = to, from
  end
  local first, last, line, kind = from[2], to[2], vim.fn.line("."), active or vim.fn.visualmode()
  if first == 0 or kind == "" or line < first or line > last or last > vim.fn.line("$") then
    return nil
  end
  to[2] = math.min(last, first + MOST_LINES)
  for _, position in ipairs({ from, to }) do
    position[3] = math.min(position[3], #vim.fn.getline(position[2]) + 1)
  end
  local text = table.concat(vim.fn.getregion(from, to, { type = kind }), "\n")
  return { first = first, last = last, text = vim.fn.strcharpart(text, 0, MOST_CHARACTERS) }
end

---@return { path: string, line: integer, line_count: integer, selection: table? }?
function H.cursor()
  local path = vim.api.nvim_buf_get_name(0)
  return path ~= ""
      and { path = path, line = vim.fn.line("."), line_count = vim.fn.line("$"), selection = H.selection() }
    or nil
end

---Where the user is.
---@return { files: string[], servers: string[], cursor: table? }
function M.view()
  local win, servers = require("vibing.editor.windows").code(), {}
  for _, client in ipairs(package.loaded["vim.lsp"] and vim.lsp.get_clients() or {}) do
    servers[client.name] = true
  end
  servers = vim.tbl_keys(servers)
  table.sort(servers)
  return { files = H.open_files(), servers = servers, cursor = win and vim.api.nvim_win_call(win, H.cursor) or nil }
end

---The buffer in the code window.
---@return { number: integer, file: string? }
function M.buffer()
  local win = require("vibing.editor.windows").code()
  local buf = win and vim.api.nvim_win_get_buf(win) or vim.fn.bufadd(H.open_files()[1] or error("no file is open", 0))
  return { number = buf, file = require("vibing.editor.buffers").is_file(buf) and vim.api.nvim_buf_get_name(buf) or nil }
end

---The terminal that is on screen, or else was used last.
---@return { number: integer }
function M.terminal()
  local terminals = vim.tbl_filter(function(info)
    return vim.bo[info.bufnr].buftype == "terminal"
  end, vim.fn.getbufinfo({ bufloaded = 1 }))
  local function rank(info)
    return (vim.fn.bufwinid(info.bufnr) ~= -1 and 2 ^ 40 or 0) + info.lastused + info.bufnr / 1e5
  end
  table.sort(terminals, function(a, b)
    return rank(a) > rank(b)
  end)
  return { number = (terminals[1] or error("no terminal is open", 0)).bufnr }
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
