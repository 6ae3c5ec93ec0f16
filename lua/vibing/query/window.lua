---The window of an answer: a split, or a float at the cursor.
local config = require("vibing.config")
local layout = require("vibing.layout")

local M = {}

local FLOAT_WIDTH = 80

---@param buf integer
---@param kind "split"|"float"
---@param enter boolean
---@return integer win
function M.open(buf, kind, enter)
  local options, win = config.get(), nil
  if kind == "split" then
    win = layout.split(buf, options.query.position, options.query.size, enter)
  else
    local row = vim.fn.win_screenpos(0)[1] + vim.fn.winline() - 1
    local high = row <= vim.o.lines / 2
    local box = { anchor = high and "NW" or "SW", row = high and row or row - 1, col = vim.fn.win_screenpos(0)[2] - 1 }
    if not enter then
      -- The user is at work, so it keeps to the far corner.
      box = { anchor = high and "SE" or "NE", row = high and vim.o.lines - 2 or 0, col = vim.o.columns }
    end
    box.relative, box.border = "editor", layout.border()
    box.width, box.height = math.max(math.min(FLOAT_WIDTH, vim.o.columns - 2), 1), 1
    win = vim.api.nvim_open_win(buf, enter, box)
  end
  local look = { number = false, relativenumber = false, signcolumn = "no", foldcolumn = "0", colorcolumn = "" }
  local text = { wrap = true, linebreak = true, list = false, spell = false, foldenable = false, winfixbuf = true }
  for name, value in pairs(vim.tbl_extend("error", look, text)) do
    vim.wo[win][0][name] = value
  end
  return win
end

---Fits a float to its text.
---@param win integer
function M.fit(win)
  if vim.api.nvim_win_get_config(win).relative ~= "" then
    local most = math.max(math.floor(vim.o.lines / 2) - 3, 1)
    local last = math.min(vim.api.nvim_buf_line_count(vim.api.nvim_win_get_buf(win)), most) - 1
    vim.api.nvim_win_set_height(win, math.min(vim.api.nvim_win_text_height(win, { end_row = last }).all, most))
  end
end

---@param win integer
---@param title string
---@param keys string
function M.frame(win, title, keys)
  local floating = vim.api.nvim_win_get_config(win).relative ~= ""
  if floating and layout.border() ~= "none" then
    vim.api.nvim_win_set_config(
      win,
      { title = (" %s "):format(title), footer = { { (" %s "):format(keys), "Comment" } } }
    )
  elseif not floating then
    local footer = " " .. keys:gsub("%%", "%%%%") .. "%<"
    -- Only with these values of 'laststatus' does a split have a status line of its own.
    local own = vim.o.laststatus == 1 or vim.o.laststatus == 2
    vim.wo[win][0][own and "statusline" or "winbar"] = footer
  end
end

return M
