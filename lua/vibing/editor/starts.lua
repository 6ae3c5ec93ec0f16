---Holds back the start of some language servers for files that the agent loads. The server says which servers, by id.
---
---Loading a file runs the user's `FileType` autocommands, and nothing tells beforehand which servers those will start.
---So `vim.lsp.start` is wrapped. It behaves as usual for every buffer that the user has opened or entered.
local editor = require("vibing.editor")

local M = {}
local H = {}

---@class vibing.Hold
---@field unanswered string[] These may be attached if they run already, and may not start.
---@field refused string[] These may not be attached either.

---@type table<integer, { hold: vibing.Hold, starts: table<string, fun()> }> By buffer.
local guarded = {}

---The one of `ids` that is a server's name, or the name of its program.
---@param config { name: string?, cmd: any }
---@param ids string[]
---@return string?
function M.id_of(config, ids)
  local words = vim.list_extend({ config.name or "" }, type(config.cmd) == "table" and config.cmd or {})
  for _, word in ipairs(words) do
    local id = tostring(word):match("[^/]*$"):gsub("%.%w+$", ""):gsub("-", "_"):lower()
    if vim.list_contains(ids, id) then
      return id
    end
  end
end

---Must be called before the buffer is loaded.
---@param buf integer
---@param hold vibing.Hold
function M.guard(buf, hold)
  H.wrap()
  guarded[buf] = { hold = hold, starts = {} }
  vim.api.nvim_create_autocmd({ "BufEnter", "InsertEnter", "BufUnload" }, {
    buffer = buf,
    nested = true,
    callback = function(event)
      if editor.is_acting or vim.fn.win_gettype() == "autocmd" then
        return
      end
      local starts = guarded[buf] and event.event ~= "BufUnload" and guarded[buf].starts or {}
      guarded[buf] = nil
      for _, start in pairs(starts) do
        start()
      end
      return true
    end,
  })
end

---@param buf integer?
---@return string[] ids The servers that wait to start for the buffer.
function M.held(buf)
  return vim.tbl_keys(guarded[buf] and guarded[buf].starts or {})
end

---Starts the servers that the user has allowed.
---@param request { ids: string[] }
function M.release(request)
  for buf, guard in pairs(guarded) do
    for _, id in ipairs(request.ids) do
      local start = guard.starts[id]
      guard.starts[id] = nil
      if start and vim.api.nvim_buf_is_loaded(buf) then
        start()
      end
    end
  end
end

---Which of `ids` run, and for which paths, and which would start by themselves.
---@param ids string[]
---@return { id: string, paths: string[] }[] running
---@return string[] enabled
function M.present(ids)
  if not package.loaded["vim.lsp"] then
    return {}, {}
  end
  local running = {}
  for _, client in ipairs(vim.lsp.get_clients({ _uninitialized = true })) do
    local id = M.id_of(client.config, ids)
    running[#running + 1] = id and { id = id, paths = H.served_paths(client) }
  end
  return running, vim.tbl_filter(H.is_enabled, ids)
end

---@param id string
---@return boolean
function H.is_enabled(id)
  local lspconfig = rawget(package.loaded["lspconfig.configs"] or {}, id)
  return vim.lsp.is_enabled and vim.lsp.is_enabled(id) or lspconfig ~= nil and lspconfig.manager ~= nil
end

---@param client vim.lsp.Client
---@return string[]
function H.served_paths(client)
  local buffers = vim.tbl_filter(vim.api.nvim_buf_is_valid, vim.tbl_keys(client.attached_buffers))
  local paths = vim.tbl_map(vim.api.nvim_buf_get_name, buffers)
  paths[#paths + 1] = client.root_dir
  for _, folder in ipairs(client.workspace_folders or {}) do
    table.insert(paths, vim.uri_to_fname(folder.uri))
  end
  return vim
    .iter(paths)
    :map(function(path)
      return path ~= "" and (vim.uv.fs_realpath(path) or path) or nil
    end)
    :totable()
end

---@param config vim.lsp.ClientConfig
---@param buf integer
---@return boolean
function H.is_running(config, buf)
  return vim.iter(vim.lsp.get_clients({ name = config.name or "", _uninitialized = true })):any(function(client)
    local root = client.root_dir
    return root ~= nil
      and (config.root_dir or root) == root
      and vim.startswith(vim.api.nvim_buf_get_name(buf), root .. "/")
  end)
end

function H.wrap()
  H.wrap = function() end
  local start = vim.lsp.start
  ---@diagnostic disable-next-line: duplicate-set-field
  vim.lsp.start = function(config, opts)
    local buf = opts and opts.bufnr ~= 0 and opts.bufnr or vim.api.nvim_get_current_buf()
    local guard = guarded[buf]
    local id = guard
      and (
        M.id_of(config, guard.hold.refused)
        or not H.is_running(config, buf) and M.id_of(config, guard.hold.unanswered)
      )
    if not id then
      return start(config, opts)
    end
    guard.starts[id] = function()
      start(config, vim.tbl_extend("force", opts or {}, { bufnr = buf }))
    end
  end
end

return M
