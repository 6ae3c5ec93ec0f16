---The keys of a buffer that has pending hunks. They never take the place of another mapping.
local M = {}
local H = {}

---Each action gets the first of its keys that is free. `do` and `dp` do the like in diff mode, and nothing outside it.
local KEYS = {
  next = { "]v", "<LocalLeader>]" },
  prev = { "[v", "<LocalLeader>[" },
  accept = { "dp", "<LocalLeader>a" },
  reject = { "do", "<LocalLeader>r" },
  comment = { "dc", "<LocalLeader>c" },
}

---@type table<integer, table<string, string>> For each buffer, the key of each action.
local mapped = {}

---@param action string
---@return string
function H.plug(action)
  return ("<Plug>(vibing-%s-hunk)"):format(action)
end

---@param action string
---@return string
function H.description(action)
  return ("vibing: %s hunk"):format(action)
end

---@param buf integer
---@param action string
---@return string?
function M.of(buf, action)
  local key = (mapped[buf] or {})[action]
  local rest = key and key:match("^<LocalLeader>(.*)")
  return rest and vim.fn.keytrans(vim.g.maplocalleader or "\\") .. rest or key
end

---@param buf integer
function M.add(buf)
  -- Other plugins may have mapped keys since.
  M.remove(buf)
  mapped[buf] = {}
  vim.api.nvim_buf_call(buf, function()
    for action, candidates in pairs(KEYS) do
      mapped[buf][action] = H.users_key(action) or H.map(buf, action, candidates)
    end
  end)
end

---@param action string
---@return string? key What the user has mapped to the action in the current buffer.
function H.users_key(action)
  local all = vim.fn.hasmapto(H.plug(action), "n") == 1
    and vim.list_extend(vim.api.nvim_buf_get_keymap(0, "n"), vim.api.nvim_get_keymap("n"))
  local own = vim.iter(all or {}):find(function(map)
    return map.rhs == H.plug(action)
  end)
  return own and vim.fn.keytrans(own.lhsraw)
end

---@param buf integer
---@param action string
---@param candidates string[]
---@return string? key
function H.map(buf, action, candidates)
  local key = vim.iter(candidates):find(function(candidate)
    return vim.tbl_isempty(vim.fn.maparg(candidate, "n", false, true))
  end)
  if key then
    vim.keymap.set("n", key, function()
      return vim.wo.diff and (key == "do" or key == "dp") and key or H.plug(action)
    end, { buffer = buf, expr = true, desc = H.description(action) })
  end
  return key
end

---@param buf integer
function M.remove(buf)
  local keys = mapped[buf]
  mapped[buf] = nil
  if keys and vim.api.nvim_buf_is_loaded(buf) then
    vim.api.nvim_buf_call(buf, function()
      for action, key in pairs(keys) do
        if vim.fn.maparg(key, "n", false, true).desc == H.description(action) then
          vim.keymap.del("n", key, { buffer = buf })
        end
      end
    end)
  end
end

return M
