---A float in which to write a question of several lines.
local M = {}

local WIDTH, HEIGHT = 76, 8

---@param title string
---@param on_question fun(question: string?) Called once, with nothing for a cancel.
function M.open(title, on_question)
  if vim.fn.getcmdwintype() ~= "" then
    require("vibing.notify").error("Leave the command-line window first")
    return on_question(nil)
  end
  local origin, box = vim.api.nvim_get_current_win(), require("vibing.layout").centred(WIDTH, HEIGHT)
  local buf, win = require("vibing.dialog").open(box, { title = title, footer = ":w send  q cancel" })
  vim.api.nvim_buf_set_name(buf, "vibing://question/" .. buf)
  vim.bo[buf].buftype, vim.bo[buf].syntax = "acwrite", "markdown"
  local question
  local function close()
    pcall(vim.api.nvim_win_close, win, true)
  end
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    buffer = buf,
    callback = function()
      vim.bo[buf].modified = false
      local text = vim.trim(table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, true), "\n"))
      if text == "" then
        return require("vibing.notify").error("The question is empty")
      end
      question = text
      -- Not at once, or the rest of :wq would close the user's window.
      vim.schedule(close)
    end,
  })
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = buf,
    callback = vim.schedule_wrap(function()
      pcall(vim.api.nvim_set_current_win, origin)
      on_question(question)
    end),
  })
  vim.keymap.set("n", "q", close, { buffer = buf, nowait = true, desc = "Cancel" })
  vim.cmd.startinsert()
end

return M
