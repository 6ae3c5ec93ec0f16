---What is open in the editor. The server applies the read rules before any text goes further.
local buffers = require("vibing.editor.buffers")
local windows = require("vibing.editor.windows")

local M = {}

---@param buf integer
---@return table
function M.buffer(buf)
  if buf == 0 or not vim.api.nvim_buf_is_valid(buf) then
    error(("There is no buffer %d; the operation `buffers` lists them"):format(buf), 0)
  end
  return {
    number = buf,
    name = vim.api.nvim_buf_get_name(buf),
    path = buffers.path(buf),
    kind = vim.bo[buf].buftype,
    filetype = vim.bo[buf].filetype,
    modified = vim.bo[buf].modified,
    lines = vim.api.nvim_buf_line_count(buf),
  }
end

---Those that are listed or in view, and all terminals.
---@return table[]
function M.buffers()
  local wanted = vim.tbl_filter(function(buf)
    return vim.bo[buf].buflisted or vim.bo[buf].buftype == "terminal" or vim.fn.win_findbuf(buf)[1] ~= nil
  end, vim.api.nvim_list_bufs())
  return vim.tbl_map(M.buffer, wanted)
end

---@return table
function M.create()
  return M.buffer(vim.api.nvim_create_buf(true, false))
end

---@param request { buf: integer, name: string } The name that the reading was authorised for.
---@return string
function M.text(request)
  local buf = request.buf
  if not vim.api.nvim_buf_is_loaded(buf) or vim.api.nvim_buf_get_name(buf) ~= request.name then
    error(("Buffer %d is not loaded, or has been renamed; Read its file"):format(buf), 0)
  end
  return require("vibing.editor.content").text(buf)
end

---@return table[]
function M.windows()
  local code = windows.code()
  return vim.tbl_map(function(info)
    local win, roles = info.winid, {}
    roles[#roles + 1] = win == vim.fn.win_getid() and "focused" or nil
    roles[#roles + 1] = win == code and "the code window" or nil
    roles[#roles + 1] = vim.fn.win_gettype(win) == "popup" and "floating" or nil
    return {
      id = win,
      tab = info.tabnr,
      buffer = M.buffer(info.bufnr),
      size = { info.width, info.height },
      cursor = vim.list_slice(vim.fn.getcursorcharpos(win), 2, 3),
      view = { info.topline, info.botline },
      roles = roles,
    }
  end, vim.fn.getwininfo())
end

---What is selected now, or else was last in the code window.
---@return table
function M.selection()
  local active = vim.fn.mode():match("^[vV\22]")
  local function take()
    local from, to = vim.fn.getpos(active and "v" or "'<"), vim.fn.getpos(active and "." or "'>")
    local kind = active or vim.fn.visualmode()
    if from[2] == 0 or to[2] == 0 or kind == "" then
      return nil
    end
    to[3] = math.min(to[3], #vim.fn.getline(to[2]) + 1)
    return {
      buffer = M.buffer(vim.api.nvim_get_current_buf()),
      lines = { math.min(from[2], to[2]), math.max(from[2], to[2]) },
      active = active ~= nil,
      text = table.concat(vim.fn.getregion(from, to, { type = kind }), "\n"),
    }
  end
  local win = windows.code()
  -- A chat may have taken the file's window.
  local found = active and take() or win and vim.api.nvim_win_call(win, take)
  return found
    or not win and vim.api.nvim_buf_call(require("vibing.editor.context").buffer().number, take)
    or error("Nothing is selected", 0)
end

return M
