---Tells the user what is still running when Neovim quits.
local M = {}
local H = {}

local TIMEOUT_MS = 1000

function M.watch()
  vim.api.nvim_create_autocmd("VimLeavePre", {
    group = vim.api.nvim_create_augroup("vibing.quit", {}),
    callback = H.leave,
  })
end

function H.leave()
  local daemon, running = require("vibing.daemon"), nil
  if not daemon.running() then
    return
  end
  daemon.request("leave", nil, function(_, sessions)
    running = sessions or {}
  end)
  vim.wait(TIMEOUT_MS, function()
    return running ~= nil
  end, 1)
  if running and running[1] then
    H.print(H.describe(running, daemon.program()))
  end
end

---@param running vibing.protocol.Session[]
---@param program string
---@return string
function H.describe(running, program)
  local command = vim.fn.executable("vibing") == 1 and "vibing" or vim.fn.fnamemodify(program, ":~")
  if running[2] then
    local line = "vibing: %d chats are still running. `%s sessions --all` lists them, and `%s cancel ID` stops one."
    return line:format(#running, command, command)
  end
  local chat = running[1]
  local state = chat.state == "waiting" and "waiting for you" or "still running"
  local line = 'vibing: "%s" is %s. `%s attach %s` follows it, and `%s cancel %s` stops it.'
  return line:format(chat.task, state, command, chat.id, command, chat.id)
end

---Neovim still shows the terminal's alternate screen, whose text is lost at the exit. So this writes to the main one.
---@param line string
function H.print(line)
  local has_terminal = vim.iter(vim.api.nvim_list_uis()):any(function(ui)
    return ui.stdout_tty
  end)
  local stderr = io.stderr
  stderr:write((has_terminal and "\27[?1049l\27[0m%s\r\n\27[?1049h" or "%s\n"):format(vim.fn.strtrans(line)))
end

return M
