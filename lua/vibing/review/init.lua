---Keeps the marks of pending hunks up to date in the buffers that are on screen.
local daemon = require("vibing.daemon")
local hunks = require("vibing.review.hunks")
local marks = require("vibing.review.marks")

local M = {}
local H = {}

---Marks follow the text by themselves, so the server is asked again only once the user pauses.
local PAUSE_MS = 250

---@type table<integer, "asked"|"again"> The buffers whose hunks are on their way.
local asked = {}

local timer = assert(vim.uv.new_timer())

---Call this whenever what is pending may have changed.
function M.refresh()
  for _, win in ipairs(vim.api.nvim_tabpage_list_wins(0)) do
    H.update(vim.api.nvim_win_get_buf(win))
  end
  local counts = package.loaded["vibing.chat.counts"]
  if counts then
    counts.refresh()
  end
end

---@param buf integer
function H.update(buf)
  if not (vim.api.nvim_buf_is_loaded(buf) and vim.bo[buf].buftype == "" and daemon.running()) then
    return
  elseif not require("vibing.config").get().review.in_buffer then
    return marks.draw(buf, {})
  elseif asked[buf] then
    asked[buf] = "again"
    return
  end
  asked[buf] = "asked"
  hunks.fetch(buf, function(found)
    local again = asked[buf] == "again"
    asked[buf] = nil
    if found then
      marks.draw(buf, found)
    end
    if again then
      H.update(buf)
    end
  end)
end

function H.refresh_soon()
  timer:start(PAUSE_MS, 0, vim.schedule_wrap(M.refresh))
end

local group = vim.api.nvim_create_augroup("vibing.review", {})

---@param events string[]
---@param action fun(buf: integer)
---@param pattern? string[]
local function on(events, action, pattern)
  vim.api.nvim_create_autocmd(events, {
    group = group,
    pattern = pattern,
    callback = function(event)
      action(event.buf)
    end,
  })
end

on(
  { "BufWinEnter", "BufReadPost" },
  vim.schedule_wrap(function(buf)
    if vim.fn.bufwinid(buf) ~= -1 then
      H.update(buf)
    end
  end)
)
-- A commit accepts hunks, and so may another Neovim or a shell.
on({ "FocusGained", "TabEnter", "ShellCmdPost", "TermLeave", "TermClose", "VimResume" }, H.refresh_soon)
on({ "User" }, H.refresh_soon, { "FugitiveChanged", "GitSignsChanged", "NeogitCommitComplete" })
on({ "TextChanged", "InsertLeave", "BufWritePost" }, function(buf)
  -- An undo can bring back a hunk that has no mark.
  if vim.b[buf].vibing_had_hunks then
    H.refresh_soon()
    local subject = require("vibing.review.history").undone_in(buf)
    if subject then
      require("vibing.preview").undo(subject, "undo_reject")
    end
  end
end)
on({ "CursorMoved" }, function(buf)
  if marks.has(buf) then
    marks.hint(vim.api.nvim_get_current_win())
  end
end)
on({ "BufUnload" }, function(buf)
  marks.draw(buf, {})
end)
on({ "ColorScheme" }, require("vibing.preview.highlight").define)

return M
