---The options of the windows that show a chat. All but 'breakat' are local to the window and the buffer together.
local bar = require("vibing.chat.bar")
local folds = require("vibing.chat.folds")

local M = {}
local H = {}

---Longer than the 100 ms for which render-markdown.nvim ignores a change that follows another.
local QUIET_MS = 200
local BREAKS = " \t/,;"

---@param chat vibing.Chat
---@param group integer
function M.attach(chat, group)
  folds.attach(chat)
  H.announce_changes(chat)
  vim.api.nvim_create_autocmd("BufWinEnter", {
    group = group,
    buffer = chat.buf,
    callback = function()
      H.dress(chat)
    end,
  })
  vim.api.nvim_create_autocmd(
    "BufWinLeave",
    { group = group, buffer = chat.buf, callback = vim.schedule_wrap(H.keep_names_whole) }
  )
  H.dress(chat)
end

---By default 'linebreak' wraps `name.py` after the dot. 'breakat' is global, so it changes only while a chat is shown,
---and only if the user has not set it.
function H.keep_names_whole()
  local usual = vim.api.nvim_get_option_info2("breakat", {}).default
  local is_shown = vim.iter(vim.api.nvim_list_wins()):any(function(win)
    return vim.wo[win].linebreak and require("vibing.chat").get(vim.api.nvim_win_get_buf(win)) ~= nil
  end)
  if vim.o.breakat == (is_shown and usual or BREAKS) then
    vim.o.breakat = is_shown and BREAKS or usual
  end
end

---Shows that the chat has begun or ceased to run.
---@param chat vibing.Chat
function M.show_state(chat)
  bar.pulse()
  vim.tbl_map(bar.tint, vim.fn.win_findbuf(chat.buf))
end

---Plugins that decorate Markdown redraw on TextChanged, which Neovim fires only for the current buffer. So it is fired
---again once our writes pause.
---@param chat vibing.Chat
function H.announce_changes(chat)
  local written
  local function announce()
    local left = written + QUIET_MS - vim.uv.now()
    if left > 0 then
      return vim.defer_fn(announce, left)
    end
    written = nil
    local win = not chat.sync.detached and vim.fn.win_findbuf(chat.buf)[1]
    if win then
      vim.api.nvim_win_call(win, function()
        vim.api.nvim_exec_autocmds("TextChanged", { buffer = chat.buf, modeline = false })
      end)
    end
  end
  vim.api.nvim_buf_attach(chat.buf, false, {
    on_lines = function()
      if chat.sync.writer ~= "user" then
        if not written then
          vim.defer_fn(announce, QUIET_MS)
        end
        written = vim.uv.now()
      end
      return chat.sync.detached
    end,
  })
end

---@param chat vibing.Chat
function H.dress(chat)
  local wrap = require("vibing.config").get().ui.wrap
  for _, win in ipairs(vim.fn.win_findbuf(chat.buf)) do
    local wo = vim.wo[win][0]
    -- A window that has shown the chat before keeps what the user has set in it since.
    if not wo.winhighlight:find("VibingFolded", 1, true) then
      wo.winhighlight = (wo.winhighlight .. ",Folded:VibingFolded"):gsub("^,", "")
      wo.fillchars = (wo.fillchars .. ",fold: "):gsub("^,", "")
      wo.winbar = "%{%v:lua.require'vibing.chat.bar'.line()%}"
      wo.foldtext = "v:lua.require'vibing.chat.folds'.text()"
      wo.foldmethod, wo.foldenable, wo.foldminlines, wo.conceallevel = "manual", true, 0, 2
      wo.number, wo.relativenumber, wo.signcolumn, wo.foldcolumn = false, false, "no", "0"
      wo.statuscolumn, wo.colorcolumn, wo.list = "", "", false
      if wrap == "on" then
        require("vibing.prose").wrap(win)
      elseif wrap == "off" then
        wo.wrap = false
      end
    end
  end
  H.keep_names_whole()
  folds.frontmatter(chat)
  folds.refresh(chat, 0, vim.api.nvim_buf_line_count(chat.buf))
  M.show_state(chat)
end

return M
