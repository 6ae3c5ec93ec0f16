---Notes when each language server last did something, on the event loop's clock.
local M = {}
local H = {}

local PUBLISH, SHOW = "textDocument/publishDiagnostics", "window/showMessage"
local WARNING = 2

---@class vibing.Activity
---@field started_at integer 0 if that was before this module was loaded.
---@field active_at integer When it last reported progress or published diagnostics.
---@field complaint? [integer, string] Its latest warning or error for the user, with the time.
---@field attached_at table<integer, integer> By buffer: when it was opened there, or read again.
---@field heard table<integer, { at: integer, tick: integer? }> By buffer. There is no tick if it was about older text.

---@type table<vim.lsp.Client, vibing.Activity>
local all = setmetatable({}, { __mode = "k" })

---@param client vim.lsp.Client
---@param started_at integer?
---@return vibing.Activity
function M.of(client, started_at)
  if not all[client] then
    all[client] = { started_at = started_at or 0, active_at = started_at or 0, attached_at = {}, heard = {} }
    H.listen(client, all[client])
  end
  return all[client]
end

---`DiagnosticChanged` would not say which server spoke, or about which version of the text.
---@param client vim.lsp.Client
---@param activity vibing.Activity
function H.listen(client, activity)
  local own = client.handlers
  client.handlers = vim.tbl_extend("force", client.handlers, {
    [SHOW] = function(err, params, ...)
      activity.complaint = params.type <= WARNING and { vim.uv.now(), params.message } or activity.complaint
      return (own[SHOW] or vim.lsp.handlers[SHOW])(err, params, ...)
    end,
    [PUBLISH] = function(err, params, ...)
      local result = (own[PUBLISH] or vim.lsp.handlers[PUBLISH])(err, params, ...)
      local buf = vim.fn.bufexists(vim.uri_to_fname(params.uri)) == 1 and vim.uri_to_bufnr(params.uri)
      activity.active_at = vim.uv.now()
      if buf then
        local is_loaded = vim.api.nvim_buf_is_loaded(buf)
        local is_old = is_loaded
          and type(params.version) == "number"
          and params.version < (vim.lsp.util.buf_versions[buf] or 0)
        activity.heard[buf] = { at = vim.uv.now(), tick = not is_old and M.tick(buf) or nil }
      end
      return result
    end,
  })
end

---Unlike `changedtick`, this stays the same when the buffer is saved.
---@param buf integer
---@return integer
function M.tick(buf)
  return package.loaded["vim.lsp"] and vim.lsp.util.buf_versions[buf] or 0
end

---When a server last published about a buffer's present text.
---@param client vim.lsp.Client
---@param buf integer
---@return integer?
function M.heard_at(client, buf)
  local heard = M.of(client).heard[buf]
  return heard and heard.tick == M.tick(buf) and heard.at or nil
end

---@param filter? vim.lsp.get_clients.Filter
---@return vim.lsp.Client[]
function M.clients(filter)
  return package.loaded["vim.lsp"] and vim.lsp.get_clients(filter) or {}
end

vim.tbl_map(M.of, M.clients())

vim.api.nvim_create_autocmd({ "LspAttach", "LspProgress" }, {
  group = vim.api.nvim_create_augroup("vibing.editor.activity", {}),
  callback = function(event)
    local client = vim.lsp.get_client_by_id(event.data.client_id)
    local activity = client and M.of(client, vim.uv.now())
    if activity and event.event == "LspAttach" then
      activity.attached_at[event.buf] = vim.uv.now()
    elseif activity then
      activity.active_at = vim.uv.now()
    end
  end,
})

return M
