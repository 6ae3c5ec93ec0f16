---Reports which files are open and unsaved, so that the server need not wait for a suspended Neovim to ask.
local buffers = require("vibing.editor.buffers")

local M = {}
local H = {}

---@type { channel: integer, servers: string[] }?
local watcher

---@type table<integer, boolean> The unmodified buffers whose next change is reported.
local watched = {}
local has_changed, number = false, 0

---Starts the reports. The first goes with this operation's reply.
---@param request { servers: string[] } The ids of the language servers to report.
---@param channel integer
function M.watch(request, channel)
  if not watcher then
    H.listen()
  end
  watcher, has_changed = { channel = channel, servers = request.servers }, true
end

---Returns the state if it may have changed since the last report.
---@return table?
function M.take()
  if not (watcher and has_changed) then
    return nil
  end
  has_changed, number = false, number + 1
  local loaded, modified = {}, {}
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_is_loaded(buf) and buffers.is_file(buf) then
      table.insert(loaded, buffers.path(buf))
      if vim.bo[buf].modified then
        table.insert(modified, buffers.path(buf))
      else
        H.watch_text(buf)
      end
    end
  end
  local running, enabled = require("vibing.editor.starts").present(watcher.servers)
  return {
    number = number,
    loaded = loaded,
    modified = modified,
    running_servers = running,
    enabled_servers = enabled,
  }
end

function H.report()
  local state = M.take()
  if watcher and state then
    -- The server may be gone by now.
    pcall(vim.rpcnotify, watcher.channel, "state", state)
  end
end

function H.report_soon()
  if not has_changed then
    has_changed = true
    vim.schedule(H.report)
  end
end

---Neovim sends `BufModifiedSet` only for the current buffer, and only at a redraw.
---@param buf integer
function H.watch_text(buf)
  if not watched[buf] then
    watched[buf] = vim.api.nvim_buf_attach(buf, false, {
      on_lines = function()
        watched[buf] = nil
        H.report_soon()
        return true
      end,
      on_detach = function()
        watched[buf] = nil
      end,
    })
  end
end

function H.listen()
  local group = vim.api.nvim_create_augroup("vibing.editor.state", {})
  local events = {
    "BufReadPost",
    "BufNewFile",
    "BufUnload",
    "BufFilePost",
    "BufModifiedSet",
    "BufWritePost",
    "LspAttach",
    "LspDetach",
  }
  vim.api.nvim_create_autocmd(events, {
    group = group,
    callback = function(event)
      if buffers.is_file(event.buf) then
        H.report_soon()
      end
    end,
  })
  vim.api.nvim_create_autocmd("VimSuspend", {
    group = group,
    callback = function()
      has_changed = true
      H.report()
    end,
  })
end

return M
