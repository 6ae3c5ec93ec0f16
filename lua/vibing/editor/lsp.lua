---Puts the server's questions to language servers. Nothing here waits: each answer comes by `reply`.
-- It has to be listening before a server starts.
require("vibing.editor.activity")
local hidden = require("vibing.editor.hidden")
local starts = require("vibing.editor.starts")

local M = {}
local H = {}

---How long a server may take to start, to finish indexing, or to answer.
M.timeout_ms = 30000

---How long after a file is loaded its server may yet be started.
M.attach_ms = 500
---A server that has just started or worked counts as ready once it has reported no work for this long.
local QUIET_MS = 600
local POLL_MS = 10

---@alias vibing.editor.Later fun(reply: fun(problem: string?, value: any))

---@type table<integer, boolean> The servers that have been seen ready.
local ready = {}

---Calls a client's method, which takes no `self` on Neovim 0.10.
---@param client vim.lsp.Client
---@param method string
---@param ... any
---@return any ...
function M.invoke(client, method, ...)
  if vim.fn.has("nvim-0.11") == 1 then
    return client[method](client, ...)
  end
  return client[method](...)
end

---Answers with the first value that `probe` gives. It is told how many milliseconds have passed.
---@param probe fun(waited: integer): any
---@return any|vibing.editor.Later
function M.poll(probe)
  vim.uv.update_time()
  local began = vim.uv.now()
  return probe(0)
    or function(reply)
      local function again()
        local ok, value = pcall(probe, vim.uv.now() - began)
        if not ok then
          reply(tostring(value))
        elseif value then
          reply(nil, value)
        else
          vim.defer_fn(again, POLL_MS)
        end
      end
      vim.defer_fn(again, POLL_MS)
    end
end

---@param client vim.lsp.Client
---@return string? title
function M.work(client)
  return select(2, next(client.progress.pending))
end

---Loads a file and waits for its servers, or with no file for all, to start and to index. Later work delays only a
---rename, which must not miss a file.
---@param request { path: string?, method: string?, hold: vibing.Hold }
function M.servers(request)
  local buf = request.path and hidden.load(request.path, request.hold)
  local thorough = request.method == "textDocument/rename"
  local worked_at
  return M.poll(function(waited)
    local clients = vim.lsp.get_clients({ bufnr = buf, _uninitialized = true })
    local loaded_at = hidden.loaded_at[buf]
    local wait = not clients[1] and not starts.held(buf)[1] and loaded_at and vim.uv.now() - loaded_at < M.attach_ms
    for _, client in ipairs(clients) do
      local starting = not client.initialized or (thorough and waited == 0)
      if (not ready[client.id] and starting) or ((thorough or not ready[client.id]) and M.work(client)) then
        worked_at = waited
      end
    end
    if (wait or (worked_at and waited - worked_at < QUIET_MS)) and waited < M.timeout_ms then
      return nil
    end
    return H.describe(buf or 0, clients, request.method, worked_at ~= nil)
  end)
end

---@param buf integer
---@param clients vim.lsp.Client[]
---@param method string?
---@param awaited boolean
---@return table
function H.describe(buf, clients, method, awaited)
  local servers = {}
  table.sort(clients, function(a, b)
    return a.id < b.id
  end)
  for _, client in ipairs(clients) do
    if client.initialized then
      ready[client.id] = ready[client.id] or awaited
      vim.tbl_map(hidden.catch_up, vim.tbl_keys(client.attached_buffers))
      table.insert(servers, {
        id = client.id,
        buf = buf,
        name = client.name,
        encoding = client.offset_encoding or "utf-16",
        able = not method or M.supports(client, method, buf),
        busy = awaited and M.work(client) or nil,
      })
    end
  end
  if clients[1] and not servers[1] then
    error(("The language server %s has not started after %g s"):format(clients[1].name, M.timeout_ms / 1000), 0)
  end
  local width = vim.bo[buf].shiftwidth > 0 and vim.bo[buf].shiftwidth or vim.bo[buf].tabstop
  local formatting = { tabSize = width, insertSpaces = vim.bo[buf].expandtab }
  return {
    buf = buf,
    uri = vim.uri_from_bufnr(buf),
    formatting = formatting,
    servers = servers,
    held = starts.held(buf),
  }
end

---@param client vim.lsp.Client
---@param method string
---@param buf integer
---@return boolean
function M.supports(client, method, buf)
  local where = vim.fn.has("nvim-0.11") == 1 and buf or { bufnr = buf }
  return M.invoke(client, "supports_method", method, where) and true or false
end

---@param id integer
---@return vim.lsp.Client
function H.client(id)
  return vim.lsp.get_client_by_id(id) or error("The language server has stopped", 0)
end

---@param id integer
---@return [integer, integer][] versions The number and `changedtick` of each of a server's buffers.
function M.versions(id)
  return vim.tbl_map(function(buf)
    return { buf, vim.api.nvim_buf_get_changedtick(buf) }
  end, vim.tbl_filter(vim.api.nvim_buf_is_loaded, vim.tbl_keys(H.client(id).attached_buffers)))
end

---Collects the edits that a server asks for, which Neovim would make at once, past the rules and the ledger.
---@param client vim.lsp.Client
---@return fun(): lsp.WorkspaceEdit[] stop
function H.intercept_edits(client)
  local method, edits = "workspace/applyEdit", {}
  local usual = client.handlers
  client.handlers = vim.tbl_extend("force", usual, {
    [method] = function(_, params)
      table.insert(edits, params.edit)
      return { applied = true }
    end,
  })
  return function()
    client.handlers = usual
    return edits
  end
end

---With `wants_edits`, the result is the list of edits that the server asked for meanwhile.
---@param request { id: integer, buf: integer, method: string, params: string, wants_edits: boolean? }
---@return vibing.editor.Later
function M.request(request)
  local client, params = H.client(request.id), vim.json.decode(request.params)
  -- A request sends only its own buffer's latest typing, and the answer may be about any.
  require("vim.lsp._changetracking").flush(client)
  return function(reply)
    local stop = request.wants_edits and H.intercept_edits(client)
    local watchdog, began = assert(vim.uv.new_timer()), vim.uv.now()
    local function finish(problem, code, result)
      if not watchdog:is_closing() then
        watchdog:close()
        local ok, json = pcall(vim.json.encode, stop and stop() or result or vim.NIL)
        reply(not ok and json or nil, { problem = problem, code = code, result = json })
      end
    end
    local sent, id = M.invoke(client, "request", request.method, params, function(err, result)
      finish(err and "failed: " .. tostring(err.message), err and err.code, result)
    end, request.buf)
    local function check()
      if not sent or M.invoke(client, "is_stopped") then
        finish("has stopped")
      elseif vim.uv.now() - began >= M.timeout_ms and not watchdog:is_closing() then
        M.invoke(client, "cancel_request", id)
        finish(("has not answered for %g s"):format(M.timeout_ms / 1000))
      end
    end
    if not watchdog:is_closing() then
      watchdog:start(100, 100, vim.schedule_wrap(check))
    end
  end
end

return M
