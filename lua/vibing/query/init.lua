---:VibingQuery, :VibingExplain and :VibingReview.
local answer = require("vibing.query.answer")
local selection = require("vibing.inline.selection")
local targets = require("vibing.inline.target")

local M = {}
local H = {}

---@param args vibing.CommandArgs
---@return vibing.Target
function H.aim(args)
  return targets.new(selection.of_command(args, "buffer"))
end

---Asks in the chat that queries are aimed at, if there is one, and else here.
---@param target vibing.Target
---@param question string
function H.send(target, question)
  local status, key = require("vibing.status"), "query " .. target.id
  status.set(key, { state = "running", tokens = 0, cost = 0 })
  local params = { id = target.id, root = require("vibing.paths").folder(), question = question }
  require("vibing.daemon").request("inline.quote", params, function(err, message)
    status.set(key, nil)
    if not err and message and require("vibing.sessions").deliver(message) then
      return targets.release(target)
    end
    answer.ask(target, { action = "query", instruction = question }, "split")
  end)
end

---@param args vibing.CommandArgs
function M.query(args)
  local target = H.aim(args)
  local function on_question(question)
    if question then
      H.send(target, question)
    else
      targets.release(target)
    end
  end
  if args.args ~= "" then
    return on_question(args.args)
  end
  require("vibing.query.prompt").open("Question", on_question)
end

---@param args vibing.CommandArgs
function M.explain(args)
  answer.ask(H.aim(args), { action = "explain", instruction = args.args }, "split")
end

---@param args vibing.CommandArgs
function M.review(args)
  answer.ask(H.aim(args), { action = "review", instruction = args.args }, "split")
end

return M
