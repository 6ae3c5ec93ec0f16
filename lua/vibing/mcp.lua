---`:VibingMcp`: the outside MCP servers.
local daemon = require("vibing.daemon")
local notify = require("vibing.notify")

-- It listens for the question about a project's `.mcp.json`.
require("vibing.approval")

local M = {}
local H = {}

---@class vibing.McpStatus
---@field name string
---@field state "stopped"|"untrusted"|"starting"|"ready"|"failed"
---@field tools integer
---@field problems string[]

local ACTIONS = { "start", "stop", "restart", "status" }

---@param args vibing.CommandArgs
function M.command(args)
  local action = args.args == "" and "status" or vim.trim(args.args):lower()
  if not vim.list_contains(ACTIONS, action) then
    return notify.error(":VibingMcp takes start, stop, restart or status")
  end
  local function show(servers)
    if #servers == 0 then
      notify.info("There are no MCP servers. See :help vibing-mcp-servers")
    elseif action == "status" and vim.fn.getcmdwintype() == "" then
      H.open(servers)
    else
      H.summarise(servers)
    end
  end
  local chats, params = require("vibing.chat"), { action = action, folder = require("vibing.paths").folder() }
  local chat = chats.get()
  if chat then
    return chats.request(chat, "mcp.command", params, show)
  end
  daemon.request("mcp.command", params, notify.unless_error(show))
end

---@param lead string
---@return string[]
function M.complete(lead)
  return require("vibing.words").starting(lead, ACTIONS)
end

---@param server vibing.McpStatus
---@return string
function H.describe(server)
  local tools = server.state == "ready" and (", %d tool%s"):format(server.tools, server.tools == 1 and "" or "s") or ""
  return ("%s: %s%s"):format(vim.fn.strtrans(server.name), server.state, tools)
end

---@param servers vibing.McpStatus[]
function H.summarise(servers)
  local text = table.concat(vim.tbl_map(H.describe, servers), "; ")
  local troubled = vim.iter(servers):any(function(server)
    return #server.problems > 0
  end)
  if troubled then
    notify.error(text .. ". :VibingMcp status says more")
  else
    notify.info(text)
  end
end

---@param servers vibing.McpStatus[]
function H.open(servers)
  local lines = {}
  for _, server in ipairs(servers) do
    table.insert(lines, H.describe(server) .. (server.state == "untrusted" and " (:VibingMcp start asks)" or ""))
    for line in table.concat(server.problems, "\n"):gmatch("[^\r\n]+") do
      table.insert(lines, "  " .. line)
    end
  end
  require("vibing.dialog").show(lines, { title = "MCP servers", footer = "q close" })
end

return M
