---What the model has found and proposed: beside the code, in quickfix, and applied on request.
local notify = require("vibing.notify")
local targets = require("vibing.inline.target")

local M = {}
local H = {}

---@class vibing.Proposal
---@field file_path? string Unset for the buffer that was asked about.
---@field line integer
---@field message string
---@field severity "error"|"warning"|"info"
---@field old_string? string
---@field new_string? string
---@field buf? integer Set once it is shown.
---@field applied? boolean

local namespace = vim.api.nvim_create_namespace("vibing.findings")
local SEVERITIES = { error = "ERROR", warning = "WARN", info = "INFO" }

vim.diagnostic.config({ virtual_text = true }, namespace)

---@type vibing.Proposal[]? Those that stand beside the code.
local shown

---@param proposals vibing.Proposal[]
function M.hide(proposals)
  if shown == proposals then
    vim.diagnostic.reset(namespace)
  end
end

---@param proposals vibing.Proposal[]
---@param source integer The buffer that was asked about.
---@param quickfix boolean
function M.show(proposals, source, quickfix)
  local by_buffer, items = vim.defaulttable(), {}
  shown = proposals
  vim.diagnostic.reset(namespace)
  for _, it in ipairs(proposals) do
    it.buf = it.buf
      or it.file_path and (require("vibing.editor.buffers").find(it.file_path) or vim.fn.bufadd(it.file_path))
      or source
    if vim.api.nvim_buf_is_valid(it.buf) and not it.applied then
      local severity = vim.diagnostic.severity[SEVERITIES[it.severity]]
      table.insert(
        by_buffer[it.buf],
        { lnum = it.line - 1, col = 0, message = it.message, severity = severity, source = "vibing" }
      )
      table.insert(items, { bufnr = it.buf, lnum = it.line, text = it.message, type = it.severity:sub(1, 1):upper() })
    end
  end
  for buf, diagnostics in pairs(by_buffer) do
    vim.diagnostic.set(namespace, buf, diagnostics)
  end
  if quickfix then
    vim.fn.setqflist({}, " ", { title = "Vibing review", items = items })
  end
end

---Takes away the findings on rows that an action has changed.
---@param buf integer
---@param first integer
---@param last integer
function M.settle(buf, first, last)
  local all = vim.diagnostic.get(buf, { namespace = namespace })
  local left = vim.tbl_filter(function(diagnostic)
    return diagnostic.lnum < first or diagnostic.lnum > last
  end, all)
  if #left < #all then
    vim.diagnostic.set(namespace, buf, left)
  end
end

---The one place that holds the proposal's old text, or of several the one at its line.
---@param proposal vibing.Proposal
---@return vibing.Extent?
function H.find(proposal)
  local text = table.concat(vim.api.nvim_buf_get_lines(proposal.buf, 0, -1, true), "\n") .. "\n"
  local old, all, here = proposal.old_string:gsub("\r\n", "\n"), {}, {}
  local row, line_start = 0, 1
  local at = text:find(old, 1, true)
  while at do
    while text:find("\n", line_start, true) < at do
      row, line_start = row + 1, text:find("\n", line_start, true) + 1
    end
    local lines, col = vim.split(old:gsub("\n$", ""), "\n", { plain = true }), at - line_start
    table.insert(
      all,
      { row = row, col = col, end_row = row + #lines - 1, end_col = #lines[#lines] + (lines[2] and 0 or col) }
    )
    here[#here + 1] = row + 1 == proposal.line and all[#all] or nil
    at = text:find(old, at + #old, true)
  end
  return #all == 1 and all[1] or #here == 1 and here[1] or nil
end

---@param proposal vibing.Proposal
function H.apply(proposal)
  local buf = proposal.buf --[[@as integer]]
  if not vim.api.nvim_buf_is_valid(buf) then
    return notify.error("Its buffer was closed")
  end
  vim.fn.bufload(buf)
  local span = H.find(proposal)
  if not span then
    return notify.error("Conflict: the text that this change replaces is gone, or is there more than once")
  end
  vim.bo[buf].buflisted = vim.bo[buf].buflisted or proposal.file_path ~= nil
  local whole_lines = span.col == 0 and vim.endswith(proposal.old_string, "\n")
  local target = targets.new({ buf = buf, shape = whole_lines and "line" or "char", spans = { span } })
  require("vibing.inline.action").start(target, { action = "apply", replacement = proposal.new_string }, function()
    proposal.applied = true
    notify.info(("Applied at %s"):format(H.place(proposal)))
  end)
end

---@param proposal vibing.Proposal
---@return string
function H.place(proposal)
  local name = vim.api.nvim_buf_is_valid(proposal.buf) and vim.api.nvim_buf_get_name(proposal.buf) or ""
  return ("%s:%d"):format(name == "" and "[No Name]" or vim.fn.fnamemodify(name, ":~:."), proposal.line)
end

---@param proposals vibing.Proposal[]
---@return vibing.Proposal[] Those with a change that is yet to be applied.
function H.changes(proposals)
  return vim.tbl_filter(function(proposal)
    return proposal.old_string ~= nil and not proposal.applied
  end, proposals)
end

---Applies the only change, or the one that the user picks.
---@param proposals vibing.Proposal[]
function M.pick(proposals)
  local changes = H.changes(proposals)
  if not changes[1] then
    return notify.info("There is no proposed change to apply")
  elseif not changes[2] then
    return H.apply(changes[1])
  end
  local function format(proposal)
    return ("%s %s"):format(H.place(proposal), (proposal.message:gsub("%c", " ")))
  end
  require("vibing.dialog").select(changes, { prompt = "Apply", format_item = format }, H.apply)
end

return M
