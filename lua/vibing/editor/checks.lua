---What the server needs to check the agent's edits. It does the waiting and the judging itself.
local activity = require("vibing.editor.activity")
local buffers = require("vibing.editor.buffers")
local hidden = require("vibing.editor.hidden")
local lsp = require("vibing.editor.lsp")
local starts = require("vibing.editor.starts")

local M = {}
local H = {}

---Completion sources such as Copilot attach to every file, and never have diagnostics.
---@param client vim.lsp.Client
---@return boolean
function H.may_diagnose(client)
  local able = client.server_capabilities or {}
  return not client.initialized
    or vim.iter({ "diagnostic", "definition", "documentSymbol", "codeAction" }):any(function(name)
      return able[name .. "Provider"]
    end)
    or next(activity.of(client).heard) ~= nil
end

---@param buf integer
---@return vim.lsp.Client[]
function H.servers_of(buf)
  return vim.tbl_filter(H.may_diagnose, activity.clients({ bufnr = buf, _uninitialized = true }))
end

---Whether a buffer was loaded so recently that a server may yet attach to it.
---@param buf integer
---@return boolean
function H.is_attaching(buf)
  return package.loaded["vim.lsp"] ~= nil
    and vim.bo[buf].filetype ~= ""
    and vim.uv.now() - (hidden.loaded_at[buf] or -math.huge) < lsp.attach_ms
    and not H.servers_of(buf)[1]
    and not starts.held(buf)[1]
end

---Only loading a file shows whether it has a server. So the answer for one extension is taken from the buffers.
---@param path string
---@return boolean
function H.may_have_server(path)
  local suffix, has_tried = path:match("%.[^./]+$") or path:match("/[^/]*$"), false
  for _, buf in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_is_loaded(buf) and vim.endswith(vim.api.nvim_buf_get_name(buf), suffix) then
      if H.servers_of(buf)[1] or starts.held(buf)[1] or H.is_attaching(buf) then
        return true
      end
      has_tried = true
    end
  end
  return not has_tried
end

---@param request { path: string, hold: vibing.Hold }
---@return boolean is_loaded
function M.open(request)
  return H.may_have_server(request.path) and hidden.load(request.path, request.hold) > 0
end

---@param client vim.lsp.Client
---@param buf integer
---@return "standard"|"tsserver"|nil
function H.pull(client, buf)
  local commands = vim.tbl_get(client.server_capabilities or {}, "executeCommandProvider", "commands") or {}
  return client.initialized and lsp.supports(client, "textDocument/diagnostic", buf) and "standard"
    or vim.list_contains(commands, "typescript.tsserverRequest") and "tsserver"
    or nil
end

---A buffer that is read again is as new to its servers as one that is opened.
---@param buf integer
function H.catch_up(buf)
  local tick = vim.api.nvim_buf_get_changedtick(buf)
  hidden.catch_up(buf)
  if vim.api.nvim_buf_is_loaded(buf) and tick ~= vim.api.nvim_buf_get_changedtick(buf) then
    for _, client in ipairs(H.servers_of(buf)) do
      activity.of(client).attached_at[buf] = vim.uv.now()
    end
  end
end

---@param request { paths: string[], untold: string[] }
---@return table
function M.status(request)
  vim.uv.update_time()
  local status, by_id = { is_attaching = false, held = {}, servers = {} }, {}
  for _, path in ipairs(request.paths) do
    local buf = buffers.find(path)
    if buf then
      H.catch_up(buf)
      status.is_attaching = status.is_attaching or H.is_attaching(buf)
      vim.list_extend(status.held, starts.held(buf))
    end
    for _, client in ipairs(buf and H.servers_of(buf) or {}) do
      ---@cast buf -nil
      local id, seen = starts.id_of(client.config, request.untold), activity.of(client, vim.uv.now())
      if id then
        table.insert(status.held, id)
      else
        local work = not client.initialized and "starting" or lsp.work(client)
        by_id[client.id] = by_id[client.id]
          or {
            id = client.id,
            name = client.name,
            work = work,
            started_at = seen.started_at,
            active_at = seen.active_at,
            complaint = seen.complaint,
            files = {},
          }
        table.insert(by_id[client.id].files, {
          path = path,
          buf = buf,
          uri = vim.uri_from_bufnr(buf),
          tick = activity.tick(buf),
          pull = H.pull(client, buf),
          attached_at = seen.attached_at[buf] or 0,
          heard_at = activity.heard_at(client, buf),
        })
      end
    end
  end
  status.servers, status.now = vim.tbl_values(by_id), vim.uv.now()
  return status
end

---What a server has published, for all files.
---@param id integer
---@return vibing.editor.Diagnostic[]
function M.published(id)
  local client = vim.lsp.get_client_by_id(id)
  local found = client and vim.diagnostic.get(nil, { namespace = vim.lsp.diagnostic.get_namespace(id, false) })
  return require("vibing.editor.diagnostics").list(found or {}, function(buf)
    return client and activity.heard_at(client, buf) or 0
  end)
end

---Tells the servers that files have changed. Our writes fire no `BufWritePost`, and Neovim seldom watches files for a
---server.
---@param request { files: { path: string, is_new: boolean }[], untold: string[] }
function M.announce(request)
  for _, client in ipairs(activity.clients()) do
    if not starts.id_of(client.config, request.untold) then
      H.announce(client, request.files)
    end
  end
end

---@param client vim.lsp.Client
---@param files { path: string, is_new: boolean }[]
function H.announce(client, files)
  local CREATED, CHANGED, DELETED = 1, 2, 3
  local changes, save = {}, vim.tbl_get(client.server_capabilities, "textDocumentSync", "save")
  for _, file in ipairs(files) do
    local buf, exists = buffers.find(file.path), vim.uv.fs_stat(file.path)
    if buf and not exists then
      -- The server would go on using the text of a file that is gone.
      hidden.catch_up(buf)
    end
    if buf and client.attached_buffers[buf] and (exists or vim.bo[buf].modified) then
      hidden.catch_up(buf)
      require("vim.lsp._changetracking").flush(client, buf)
      if save and not vim.bo[buf].modified then
        local wants_text = type(save) == "table" and save.includeText
        local text = wants_text and require("vibing.editor.content").text(buf) or nil
        local params = { textDocument = { uri = vim.uri_from_bufnr(buf) }, text = text }
        lsp.invoke(client, "notify", "textDocument/didSave", params)
      end
    elseif client.root_dir and vim.startswith(file.path, (vim.uv.fs_realpath(client.root_dir) or "") .. "/") then
      local kind = not exists and DELETED or file.is_new and CREATED or CHANGED
      table.insert(changes, { uri = vim.uri_from_fname(file.path), type = kind })
    end
  end
  if changes[1] then
    lsp.invoke(client, "notify", "workspace/didChangeWatchedFiles", { changes = changes })
  end
end

return M
