---An approval at the end of a chat's reply: whether it is in view, and the text that only the screen may have.
local output = require("vibing.chat.output")

local M = {}

local namespace = vim.api.nvim_create_namespace("vibing.approval")

local DETAIL = "◇ │"
local HIGHLIGHTS = { ["+"] = "Added", ["-"] = "Removed" }

---Whether the end of the reply, where an approval stands, is in view.
---@param chat vibing.Chat
---@return boolean
function M.is_in_view(chat)
  local line = math.min((output.pen_row(chat) or 0) + 1, vim.api.nvim_buf_line_count(chat.buf))
  return vim.iter(vim.api.nvim_tabpage_list_wins(0)):any(function(win)
    return vim.api.nvim_win_get_buf(win) == chat.buf
      and vim.fn.line("w0", win) <= line
      and line <= vim.fn.line("w$", win)
  end)
end

---Opens the chat if it is hidden, and scrolls to the approval.
---@param chat vibing.Chat
function M.bring_into_view(chat)
  local window = require("vibing.chat.window")
  window.show(chat.buf)
  output.scroll_to_reply(chat, assert(window.find(chat.buf), "the chat is in a window"))
end

---A secret's lines are empty in the buffer, so that no save or yank has them. This draws them as virtual text.
---@param chat vibing.Chat
---@param approval vibing.Approval?
function M.draw_secret(chat, approval)
  vim.api.nvim_buf_clear_namespace(chat.buf, namespace, 0, -1)
  local last = output.pen_row(chat)
  if not (approval and approval.secret and last) then
    return
  end
  local lines = vim.split(approval.text, "\n", { plain = true })
  for index, line in ipairs(lines) do
    local row = last - #lines + index
    if row >= 0 and vim.api.nvim_buf_get_lines(chat.buf, row, row + 1, false)[1] == DETAIL then
      local text = line:sub(#DETAIL + 1):gsub("\t", "  ")
      local chunk = { text, HIGHLIGHTS[text:sub(2, 2)] or "Normal" }
      vim.api.nvim_buf_set_extmark(
        chat.buf,
        namespace,
        row,
        #DETAIL,
        { virt_text = { chunk }, virt_text_pos = "inline" }
      )
    end
  end
end

return M
