---An action that may change its target: queueing it, and showing what came of it.
local notify = require("vibing.notify")
local targets = require("vibing.inline.target")
local tasks = require("vibing.inline.tasks")

local M = {}
local H = {}

---Where the user is, and how far they have got.
---@return table
function H.moment()
  return { vim.api.nvim_get_current_win(), vim.api.nvim_get_current_buf(), vim.fn.line("."), vim.b.changedtick }
end

---Whether the focus can move without taking keys that were meant for something else.
---@return boolean
function H.user_is_at_rest()
  return vim.api.nvim_get_mode().mode == "n" and vim.fn.getcmdwintype() == "" and vim.fn.state("mo") == ""
end

---Makes the action the one that :VibingPreview, :VibingAccept and :VibingReject are about.
---@param task vibing.Task
---@param ending vibing.Ending
function H.offer_review(task, ending)
  local preview, id, root = require("vibing.preview"), task.target.id, task.params.root
  local subject = preview.of_ledger(ending.session, root)
  preview.latest = {
    owner = subject.owner,
    response = vim.split(ending.reply or "", "\n", { plain = true }),
    request = function(request, callback)
      if request.action == "accept" or request.action == "reject" then
        require("vibing.inline.marks").clear(id)
      end
      subject.request(request, callback)
    end,
  }
  require("vibing.review.hunks").include(preview.latest)
  require("vibing.review").refresh()
  require("vibing.status").announce("VibingChanged", { files = ending.files })
end

---@param task vibing.Task
---@param ending vibing.Ending
---@param waited boolean Whether the user has done nothing since they asked.
---@return boolean shown Whether an answer is on screen, which may go on as a chat.
function H.show(task, ending, waited)
  local target, changed = task.target, (ending.files or {})[1] ~= nil
  if changed then
    H.offer_review(task, ending)
  elseif target.tick then
    require("vibing.inline.marks").clear(target.id)
  end
  if ending.cancelled then
    notify.info("Cancelled")
  elseif ending.error then
    notify.error(ending.error)
    if target.unplaced and task.params.action ~= "apply" then
      require("vibing.query.answer").unplaced(target)
      return true
    end
  elseif changed and require("vibing.config").get().preview.enabled and tasks.is_idle() and H.user_is_at_rest() then
    require("vibing.preview.view").open(require("vibing.preview").latest)
  elseif ending.spoke and not target.tick then
    require("vibing.query.answer").reply(target, ending.reply, waited and H.user_is_at_rest())
    return true
  elseif #ending.files > (target.tick and 1 or 0) then
    notify.info(("Changed %d file%s. :VibingPreview shows how."):format(#ending.files, ending.files[2] and "s" or ""))
  elseif not changed then
    notify.info("Nothing was changed")
  end
  return false
end

---@param target vibing.Target
---@param params vibing.Order
---@param on_changed? fun()
function M.start(target, params, on_changed)
  local name = params.action == "free" and vim.fn.strcharpart(params.instruction, 0, 40) or params.action
  local function progress(text)
    if targets.all[target.id] then
      targets.label(target, (" ◌ %s · %s"):format(name, vim.fn.strcharpart(text, 0, 80)):gsub("%c", " "))
    end
  end
  local asked = H.moment()
  ---@type vibing.Task
  local task
  task = {
    target = target,
    params = vim.tbl_extend("error", params, { root = require("vibing.paths").folder() }),
    may_change = true,
    on_progress = progress,
    on_end = function(ending)
      targets.release(target)
      if not H.show(task, ending, vim.deep_equal(asked, H.moment())) then
        tasks.forget(target.id)
      end
      if on_changed and (ending.files or {})[1] then
        on_changed()
      end
    end,
  }
  tasks.start(task)
  progress("queued")
end

return M
