---Saying what a reject or an undo did.
local notify = require("vibing.notify")

local M = {}
local H = {}

---What became of each file, by name.
---@class vibing.Outcome
---@field restored string[]
---@field conflicts string[]
---@field failures [string, string][] With the reason.
---@field kept [string, string][] Reverting these might destroy something. With the reason.
---@field committed string[]
---@field missing string[]
---@field commands string[] Those during which restored files had changed.

local MOST_NAMES = 3

---@param names string[]
---@return string
function H.count(names)
  return #names == 1 and names[1] or ("%d files"):format(#names)
end

---@param names string[]
---@return string
function H.list(names)
  local more = #names > MOST_NAMES and (" and %d more"):format(#names - MOST_NAMES) or ""
  return table.concat(names, ", ", 1, math.min(#names, MOST_NAMES)) .. more
end

---One sentence for the files of each reason.
---@param sentences string[]
---@param wording string
---@param files [string, string][]
function H.add_reasons(sentences, wording, files)
  local reasons, names = {}, {}
  for _, file in ipairs(files) do
    if not names[file[2]] then
      names[file[2]] = {}
      table.insert(reasons, file[2])
    end
    table.insert(names[file[2]], file[1])
  end
  for _, reason in ipairs(vim.list_slice(reasons, 1, MOST_NAMES)) do
    table.insert(sentences, wording:format(H.list(names[reason]), reason))
  end
  if #reasons > MOST_NAMES then
    table.insert(sentences, "The preview lists the rest.")
  end
end

---@param outcome vibing.Outcome
---@param restored string What to say of the files that were restored.
function H.report(outcome, restored)
  local sentences = { outcome.conflicts[1] and ("Conflict in %s, left as it is."):format(H.list(outcome.conflicts)) }
  H.add_reasons(sentences, "Cannot restore %s: %s.", outcome.failures)
  H.add_reasons(sentences, "Kept %s: %s. In the preview, o reverts it all the same.", outcome.kept)
  local show = sentences[1] and notify.error or notify.info
  if outcome.missing[1] then
    table.insert(sentences, ("The change to %s is not there now, and stays pending."):format(H.list(outcome.missing)))
  end
  if outcome.committed[1] then
    table.insert(sentences, ("What the agent has committed in %s stays."):format(H.count(outcome.committed)))
  end
  table.insert(sentences, outcome.restored[1] and restored or nil)
  show(sentences[1] and table.concat(sentences, " ") or "Nothing to change")
end

---@param outcome vibing.Outcome
---@param is_hunk boolean
function M.report_reject(outcome, is_hunk)
  local what = (is_hunk and #outcome.restored == 1 and "a hunk of " or "") .. H.count(outcome.restored)
  local commands = outcome.commands
  local during = commands[2] and (", changed while %d commands ran"):format(#commands)
    or commands[1] and (", changed while this command ran: `%s`"):format(commands[1])
  H.report(outcome, ("Reverted %s%s. :VibingReject! undoes that."):format(what, during or ""))
end

---@param outcome vibing.Outcome
function M.report_undo(outcome)
  H.report(outcome, ("Brought back the changes to %s."):format(H.count(outcome.restored)))
end

---@param names string[] The files whose accept was undone.
function M.report_reopened(names)
  notify.info(names[1] and ("The changes to %s wait for review again."):format(H.count(names)) or "Nothing to change")
end

return M
