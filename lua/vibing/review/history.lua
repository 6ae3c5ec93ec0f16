---Whose hunks were accepted and rejected last. A file can hold those of several chats, and an undo must find the right one.
local M = {}

---@alias vibing.Settled { subject: vibing.Subject, verb: "keep"|"revert", buf: integer?, change: integer? }

local MOST = 100

---@type vibing.Settled[] The latest last.
local settled = {}

---@param entry vibing.Settled With `buf`, `change` is the number of that buffer's undo step.
function M.add(entry)
  table.insert(settled, entry)
  if #settled > MOST then
    table.remove(settled, 1)
  end
end

---@param verb "keep"|"revert"
---@return vibing.Settled? entry The latest with this verb, unless its chat has been closed.
function M.last(verb)
  return vim.iter(settled):rfind(function(entry)
    local view = entry.subject.owner.view
    return entry.verb == verb and (not view or require("vibing.chat").by_id(view) ~= nil)
  end)
end

---Forgets a subject's latest entry, which has been undone.
---@param subject vibing.Subject
---@param verb "keep"|"revert"
function M.remove(subject, verb)
  for index = #settled, 1, -1 do
    if settled[index].verb == verb and vim.deep_equal(settled[index].subject.owner, subject.owner) then
      table.remove(settled, index)
      return
    end
  end
end

---@param buf integer
---@return integer
function M.change_of(buf)
  return vim.fn.undotree(buf).seq_cur
end

---If `u` has taken back the latest reject, which was made in this buffer, returns whose it was.
---@param buf integer
---@return vibing.Subject?
function M.undone_in(buf)
  local last = settled[#settled]
  if last and last.buf == buf and M.change_of(buf) < last.change then
    last.buf = nil
    return last.subject
  end
end

return M
