---The live chats of this project: listing them, answering them, and aiming queries at one.
local daemon = require("vibing.daemon")
local dialog = require("vibing.dialog")
local notify = require("vibing.notify")

local M = {}
local H = {}

---@alias vibing.Aim { version: integer, id: string, path: string, task: string }

---Runs `:VibingSessions`.
function M.pick()
  H.list(function(sessions)
    local aim, choices = H.aim(), {}
    local aimed = aim and H.find(sessions, aim)
    for _, session in ipairs(sessions) do
      table.insert(
        choices,
        dialog.choice(H.label(session) .. (session == aimed and "  ← queries" or ""), H.offer, session)
      )
    end
    choices[#choices + 1] = aim and dialog.choice("Stop aiming queries at: " .. aim.task, H.forget_aim)
    if not choices[1] then
      return notify.info("No chat of this project is running, or open in any Neovim")
    end
    dialog.menu("Live chats", choices)
  end)
end

---Takes a query over if the user has aimed this project's queries at a chat. It can change nothing there.
---@param message string
---@return boolean taken
function M.deliver(message)
  local aim = H.aim()
  if not aim then
    return false
  end
  H.list(function(sessions)
    local session = H.find(sessions, aim)
    if not session then
      return notify.error(
        ("Not sent: the chat is no longer open. :VibingSessions changes the aim (%s)"):format(aim.task)
      )
    end
    notify.info("Asking in: " .. session.task)
    H.request("send", { chat = session.path, text = message, read_only = true, attendance = "follows" }, function(turn)
      if turn.error then
        return notify.error(turn.error)
      end
      notify.info("The answer is in: " .. session.task)
    end)
  end)
  return true
end

---@param method string
---@param params table
---@param on_result? fun(result: any)
function H.request(method, params, on_result)
  daemon.request("sessions." .. method, params, notify.unless_error(on_result))
end

---@param on_result fun(sessions: vibing.protocol.Session[])
function H.list(on_result)
  H.request("list", { folder = vim.fn.getcwd() }, on_result)
end

---@param session vibing.protocol.Session
---@return string
function H.label(session)
  local parts = { ("%-7s"):format(session.state), session.branch }
  table.insert(parts, session.task)
  parts[#parts + 1] = session.approval and ("[%s]"):format(session.approval.title)
  parts[#parts + 1] = session.pid and session.pid ~= vim.uv.os_getpid() and ("(Neovim %d)"):format(session.pid) or nil
  return table.concat(parts, "  ")
end

---@param session vibing.protocol.Session
function H.offer(session)
  local choices =
    { dialog.choice("Jump to it", H.jump, session), dialog.choice("Aim queries at it", H.set_aim, session) }
  if session.approval then
    table.insert(choices, 1, dialog.choice("Answer: " .. session.approval.title, H.review, session))
  end
  dialog.menu(session.task, choices)
end

---Shows all that is asked, which a picker's line has no room for, with the keys of an approval in a chat.
---@param session vibing.protocol.Session
function H.review(session)
  local approval = assert(session.approval, "the chat waits for nothing")
  local origin, lines = vim.api.nvim_get_current_win(), vim.split(approval.text, "\n", { plain = true })
  local buf = dialog.show(lines, { title = vim.fn.strtrans(session.task), footer = "q leaves it waiting" })
  vim.bo[buf].syntax = "vibing"
  require("vibing.approval").map_keys(buf, approval, function(answer)
    -- Leaving the float closes it. A plugin's prompt for a reason has left it already.
    pcall(vim.api.nvim_set_current_win, origin)
    local chat = session.pid == vim.uv.os_getpid() and require("vibing.chat").by_id(session.view)
    if chat then
      return require("vibing.chat").request(chat, "chat.answer", { id = approval.id, answer = answer })
    end
    H.request("answer", { chat = session.path, id = approval.id, answer = answer })
  end)
end

---@param session vibing.protocol.Session
function H.jump(session)
  if not session.pid then
    require("vibing.chat.commands").open(session.path)
    return
  end
  H.request("show", { pid = session.pid, view = session.view }, function()
    if session.pid == vim.uv.os_getpid() then
      return
    elseif session.tmux and session.tmux.server == (vim.env.TMUX or ""):match("^[^,]*") then
      pcall(vim.system, { "tmux", "switch-client", "-t", session.tmux.pane })
    end
    notify.info(("Neovim %d now shows: %s"):format(session.pid, session.task))
  end)
end

---The aim is kept on this side, since a query has to know it at once.
---@return string
function H.aim_file()
  local project = vim.fs.root(vim.fn.getcwd(), ".git") or vim.fn.getcwd()
  return ("%s/vibing/aims/%s.json"):format(vim.fn.stdpath("state"), vim.fn.sha256(project))
end

---@return vibing.Aim?
function H.aim()
  local ok, aim = pcall(function()
    return vim.json.decode(table.concat(vim.fn.readfile(H.aim_file())))
  end)
  return ok and type(aim) == "table" and aim.version == 1 and aim or nil
end

---@param session vibing.protocol.Session
function H.set_aim(session)
  local file = H.aim_file()
  vim.fn.mkdir(vim.fs.dirname(file), "p", "0700")
  local descriptor, problem = vim.uv.fs_open(file, "w", tonumber("600", 8))
  if not descriptor then
    return notify.error("Cannot remember the aim: " .. problem)
  end
  local aim = { version = 1, id = session.id, path = session.path, task = session.task }
  vim.uv.fs_write(descriptor, vim.json.encode(aim))
  vim.uv.fs_close(descriptor)
  notify.info(":VibingQuery now asks in: " .. session.task)
end

function H.forget_aim()
  vim.fn.delete(H.aim_file())
  notify.info(":VibingQuery answers by itself again")
end

---A chat keeps its id when it is renamed, and its path when it is first given a session.
---@param sessions vibing.protocol.Session[]
---@param aim vibing.Aim
---@return vibing.protocol.Session?
function H.find(sessions, aim)
  return vim.iter(sessions):find(function(session)
    return session.id == aim.id or session.path == aim.path
  end)
end

return M
