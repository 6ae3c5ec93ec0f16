---Telling the user of a chat that ends or waits where they cannot see it: in Neovim, and through the terminal.
local M = {}
local H = {}

local has_focus = true

vim.api.nvim_create_autocmd({ "FocusGained", "FocusLost" }, {
  group = vim.api.nvim_create_augroup("vibing.alert", {}),
  callback = function(event)
    has_focus = event.event == "FocusGained"
  end,
})

---@param chat vibing.Chat
---@param news string What it does, as in "has finished".
function M.about(chat, news)
  local title = chat.info.title and (' "%s"'):format(chat.info.title) or ""
  if not require("vibing.chat.window").find(chat.buf) then
    local command = require("vibing.chat").latest() == chat and "VibingToggleChat" or "VibingSessions"
    M.send(("A hidden chat%s %s. See :%s"):format(title, news, command))
  elseif not has_focus then
    M.send(("The chat%s %s"):format(title, news))
  end
end

---@param text string
function M.send(text)
  require("vibing.notify").info(text)
  local how = require("vibing.config").get().ui.alert
  local has_terminal = vim.iter(vim.api.nvim_list_uis()):any(function(ui)
    return ui.stdout_tty
  end)
  if how == "off" or not has_terminal then
    return
  end
  -- A control character, also one of the C1 set, could end the sequence and start another.
  local plain = vim.fn.strcharpart((text:gsub("[%c;]", " "):gsub("\194[\128-\159]", " ")), 0, 200)
  local sequence = how == "auto" and H.notification()
  H.write(sequence and sequence:format(plain) or "\a")
end

---@return string? format The terminal's own notification. A multiplexer passes on only the bell.
function H.notification()
  local program, term = vim.env.TERM_PROGRAM, vim.env.TERM or ""
  if vim.env.TMUX or vim.env.STY or vim.env.ZELLIJ or vim.env.NVIM then
    return nil
  elseif term == "xterm-kitty" then
    return "\27]99;;vibing: %s\27\\"
  elseif program == "iTerm.app" or program == "WezTerm" or program == "ghostty" or term == "xterm-ghostty" then
    return "\27]9;vibing: %s\27\\"
  elseif vim.startswith(term, "foot") then
    return "\27]777;notify;vibing;%s\27\\"
  end
end

---@param sequence string
function H.write(sequence)
  if vim.api.nvim_ui_send then
    vim.api.nvim_ui_send(sequence)
  else
    vim.api.nvim_chan_send(vim.v.stderr, sequence)
  end
end

require("vibing.daemon").on("alert", function(params)
  M.send(params.text)
end)

return M
