---Diagnostics, once the servers have had a moment to catch up with the text.
local hidden = require("vibing.editor.hidden")
local lsp = require("vibing.editor.lsp")
local starts = require("vibing.editor.starts")

local M = {}
local H = {}

---A server may stay silent when it has nothing new to say, so these waits often run to their end.
local AFTER_EDIT_MS, AFTER_LOAD_MS = 1000, 3000
---Diagnostics may come in several batches.
local QUIET_MS = 50

---@type table<integer, { tick: integer, at: integer }> When each buffer's diagnostics last came.
local heard = {}

---@param buf integer
---@param at integer
function H.note(buf, at)
  heard[buf] = vim.api.nvim_buf_is_loaded(buf) and { tick = vim.api.nvim_buf_get_changedtick(buf), at = at } or nil
end

vim.api.nvim_create_autocmd("DiagnosticChanged", {
  group = vim.api.nvim_create_augroup("vibing.editor.diagnostics", {}),
  callback = function(event)
    H.note(event.buf, vim.uv.now())
  end,
})

---@param filter? vim.lsp.get_clients.Filter
---@return vim.lsp.Client[]
function H.clients(filter)
  return package.loaded["vim.lsp"] and vim.lsp.get_clients(filter) or {}
end

---@param buf integer
---@return boolean
function H.is_current(buf)
  if not vim.api.nvim_buf_is_loaded(buf) or not H.clients({ bufnr = buf })[1] then
    return true
  end
  local last = heard[buf]
  if not last then
    return not hidden.loaded_at[buf] or vim.diagnostic.get(buf)[1] ~= nil
  end
  return last.tick == vim.api.nvim_buf_get_changedtick(buf) and vim.uv.now() - last.at >= QUIET_MS
end

---Answers with `answer()` once the diagnostics of `bufs` are about their present text, or after `timeout`.
---@param bufs integer[]
---@param timeout integer
---@param answer fun(): any
function H.when_current(bufs, timeout, answer)
  return lsp.poll(function(waited)
    if waited >= timeout then
      for _, buf in ipairs(bufs) do
        H.note(buf, 0)
      end
    end
    return vim.iter(bufs):all(H.is_current) and answer()
  end)
end

---@param bufs? integer[] All, if not given.
---@return { path: string, line: integer, severity: integer, message: string }[]
function H.list(bufs)
  local found = not bufs and vim.diagnostic.get() or {}
  for _, buf in ipairs(vim.tbl_filter(vim.api.nvim_buf_is_valid, bufs or {})) do
    vim.list_extend(found, vim.diagnostic.get(buf))
  end
  local list = {}
  for _, it in ipairs(found) do
    local path = vim.api.nvim_buf_is_valid(it.bufnr) and vim.api.nvim_buf_get_name(it.bufnr) or ""
    if path ~= "" then
      table.insert(list, { path = path, line = it.lnum + 1, severity = it.severity, message = it.message })
    end
  end
  return list
end

function M.all()
  return H.list()
end

---@param buf integer
function M.of(buf)
  return H.when_current({ buf }, AFTER_LOAD_MS, function()
    return H.list({ buf })
  end)
end

---A server's own diagnostics on some rows, as JSON, for a code action to be about.
---@param request { buf: integer, id: integer, rows: integer[] }
function M.original(request)
  return H.when_current({ request.buf }, AFTER_LOAD_MS, function()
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
  end)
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

---The diagnostics of buffers that are about to change.
---@param bufs integer[]
function M.before(bufs)
  for _, buf in ipairs(vim.tbl_filter(vim.api.nvim_buf_is_loaded, bufs)) do
    H.note(buf, 0)
  end
  return H.list(bufs)
end

---Tells the servers that files have changed, and gives the diagnostics of those in buffers.
---@param request { files: { path: string, buf: integer?, new: boolean }[], untold: string[] }
function M.after(request)
  local files, bufs = request.files, {}
  for _, file in ipairs(files) do
    bufs[#bufs + 1] = file.buf
  end
  for _, client in ipairs(H.clients()) do
    if not starts.id_of(client.config, request.untold) then
      H.announce(client, files)
    end
  end
  return H.when_current(bufs, AFTER_EDIT_MS, function()
    return H.list(bufs)
  end)
end

---Our writes fire no `BufWritePost`, and Neovim seldom watches files for a server.
---@param client vim.lsp.Client
---@param files { path: string, buf: integer?, new: boolean }[]
function H.announce(client, files)
  local CREATED, CHANGED, DELETED = 1, 2, 3
  local changes, save = {}, vim.tbl_get(client.server_capabilities, "textDocumentSync", "save")
  for _, file in ipairs(files) do
    local buf = file.buf
    if buf and client.attached_buffers[buf] then
      require("vim.lsp._changetracking").flush(client, buf)
      if save and not vim.bo[buf].modified then
        local wants_text = type(save) == "table" and save.includeText
        local text = wants_text and require("vibing.editor.content").text(buf) or nil
        local params = { textDocument = { uri = vim.uri_from_bufnr(buf) }, text = text }
        lsp.invoke(client, "notify", "textDocument/didSave", params)
      end
    elseif client.root_dir and vim.startswith(file.path, (vim.uv.fs_realpath(client.root_dir) or "") .. "/") then
      local kind = not vim.uv.fs_stat(file.path) and DELETED or file.new and CREATED or CHANGED
      table.insert(changes, { uri = vim.uri_from_fname(file.path), type = kind })
    end
  end
  if changes[1] then
    lsp.invoke(client, "notify", "workspace/didChangeWatchedFiles", { changes = changes })
  end
end

return M
