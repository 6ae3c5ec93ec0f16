---The preview while it is open. There is one at a time.
local draw = require("vibing.preview.draw")
local notify = require("vibing.notify")
local panes = require("vibing.preview.panes")
local preview = require("vibing.preview")

local M = {}
local H = {}

---@class vibing.View
---@field subject vibing.Subject
---@field origin integer The window to go back to.
---@field panes vibing.Pane[] Files, Diff and perhaps Response.
---@field files? vibing.PendingFile[] Absent until they have first arrived.
---@field picked? vibing.PendingFile The file whose diff was last asked for.
---@field shown? vibing.PendingFile The file in the Diff pane.
---@field comments table<integer, vibing.Comment> By the oldest part of their hunk.

---@type vibing.View?
local open

local HINTS = { "a/r accept/reject all", "y/x this one", "c comment", "g? keys", "q close", "d diff mode", "u undo" }

---@return vibing.Subject?
function M.subject()
  return open and open.subject
end

---@param subject vibing.Subject
---@param start? string The path or name of the file to begin at.
function M.open(subject, start)
  if open and open.subject == subject then
    return M.refresh(start)
  elseif vim.fn.getcmdwintype() ~= "" then
    return notify.error("Leave the command-line window first")
  end
  M.close()
  require("vibing.preview.highlight").define()
  local view = { subject = subject, origin = vim.api.nvim_get_current_win(), comments = {} }
  local files, diff = panes.new("Files"), panes.new("Diff")
  view.panes = { files, diff, subject.response and panes.new("Response") }
  open, draw.lines = view, {}
  vim.wo[files.win][0].cursorline, vim.wo[files.win][0].wrap = true, false
  vim.wo[diff.win][0].wrap = true
  if subject.response then
    panes.fill(view.panes[3], subject.response)
    require("vibing.prose").dress(view.panes[3].win)
  end
  H.arrange(view)
  -- Entered before the files arrive, so that keys typed ahead do not go to the chat.
  vim.api.nvim_set_current_win(start and diff.win or files.win)
  for _, pane in ipairs(view.panes) do
    require("vibing.preview.keys").attach(view, pane.buf)
  end
  H.listen(view)
  M.refresh(start)
end

---@param view vibing.View
function H.listen(view)
  local group = vim.api.nvim_create_augroup("vibing.preview", {})
  ---@param event string
  ---@param options table
  ---@param action fun(view: vibing.View)
  local function on(event, options, action)
    options.group = group
    options.callback = function()
      action(view)
    end
    vim.api.nvim_create_autocmd(event, options)
  end
  on("VimResized", {}, H.draw_files)
  on("CursorMoved", { buffer = view.panes[1].buf }, M.pick)
  on("User", { pattern = "VibingChanged" }, function()
    M.refresh()
  end)
  -- The panes cover the editor, so the cursor must not be left in a window under them.
  on(
    "WinEnter",
    {},
    vim.schedule_wrap(function()
      if view == open and vim.api.nvim_win_get_config(0).relative == "" and vim.fn.getcmdwintype() == "" then
        M.close()
      end
    end)
  )
  for _, pane in ipairs(view.panes) do
    on("WinClosed", { pattern = tostring(pane.win) }, function()
      M.close()
    end)
  end
end

---@param view vibing.View
function H.arrange(view)
  local hints = vim.list_extend({ next(view.comments) and "s send comments" }, HINTS)
  panes.arrange(view.panes[1], view.panes[2], view.panes[3], hints)
end

---@param view vibing.View
function H.draw_files(view)
  local pane, files = view.panes[1], view.files or {}
  pane.rows = math.max(#files, 1)
  H.arrange(view)
  draw.files(pane, files)
end

---Closes the preview. Comments go to the chat's draft, so that none is lost.
---@param send? boolean Whether to send them too.
function M.close(send)
  local view = open
  if not view then
    return
  end
  open = nil
  vim.api.nvim_del_augroup_by_name("vibing.preview")
  local current = vim.api.nvim_get_current_win()
  for _, pane in ipairs(view.panes) do
    if pane.win == current and vim.api.nvim_win_is_valid(view.origin) then
      vim.api.nvim_set_current_win(view.origin)
    end
    pcall(vim.api.nvim_win_close, pane.win, true)
  end
  local comments = vim
    .iter(vim.spairs(view.comments))
    :map(function(_, comment)
      return comment
    end)
    :totable()
  if comments[1] then
    view.subject.comment(comments, send or false)
  end
end

---The preview has closed by itself. If the very next key is `u`, it is still meant for the preview.
---@param subject vibing.Subject
function H.offer_undo(subject)
  local buf, namespace = vim.api.nvim_get_current_buf(), vim.api.nvim_create_namespace("vibing.preview.undo")
  local own = vim.fn.maparg("u", "n", false, true)
  if own.buffer == 1 then
    return
  end
  local function withdraw()
    vim.on_key(nil, namespace)
    pcall(vim.keymap.del, "n", "u", { buffer = buf })
  end
  vim.keymap.set("n", "u", function()
    withdraw()
    preview.undo(subject, "undo")
  end, { buffer = buf, desc = "Undo the last accept or reject" })
  vim.on_key(function(_, typed)
    if typed ~= "u" and typed ~= "" then
      withdraw()
    end
  end, namespace)
end

---Asks again what is pending, and closes the preview if nothing is.
---@param start? string
function M.refresh(start)
  local view = open
  if not view then
    return
  end
  view.subject.request({ action = "list" }, function(err, result)
    if view ~= open then
      return
    elseif err then
      M.close()
      return notify.error(err)
    elseif #result.files == 0 and (view.files or not view.subject.response) then
      M.close()
      if not view.files then
        preview.report_nothing(result.recorded)
      elseif vim.api.nvim_get_mode().mode == "n" then
        H.offer_undo(view.subject)
      end
      return
    end
    local pane, wanted = view.panes[1], start or (M.file(view) or {}).path
    local row = vim.iter(ipairs(result.files)):find(function(_, file)
      return file.path == wanted or file.name == wanted
    end)
    if start and not row then
      M.close()
      return notify.info(("%s has no changes to review"):format(vim.fn.fnamemodify(start, ":~:.")))
    end
    view.files, pane.title =
      result.files, ("Files%s (%d)"):format(view.subject.turn and " of one turn" or "", #result.files)
    H.draw_files(view)
    if row then
      vim.api.nvim_win_set_cursor(pane.win, { row, 0 })
    end
    M.pick(view)
  end)
end

---The file under the cursor of the Files pane.
---@param view vibing.View
---@return vibing.PendingFile?
function M.file(view)
  return view.files and view.files[vim.api.nvim_win_get_cursor(view.panes[1].win)[1]]
end

---The line under the cursor of the Diff pane, if that has caught up with the Files pane.
---@param view vibing.View
---@return vibing.DiffLine?
function M.line(view)
  local current = view.shown and view.shown.path == (M.file(view) or {}).path
  return current and draw.lines[vim.api.nvim_win_get_cursor(view.panes[2].win)[1]] or nil
end

---Shows the diff of the file under the cursor.
---@param view vibing.View
function M.pick(view)
  local file = M.file(view)
  if not file or file == view.picked then
    return
  end
  view.picked = file
  draw.mark_files(view.panes[1], view.files)
  preview.ask(view.subject, { action = "diff", path = file.path }, function(diff)
    if view ~= open or file ~= view.picked then
      return
    end
    -- In the same file, stay at the same hunk, or go to the one that has taken its place.
    local pane, left = view.panes[2], M.line(view)
    local place = left and vim.iter(ipairs(H.hunks())):find(function(_, hunk)
      return hunk == left.hunk
    end)
    view.shown, pane.title = file, "Diff: " .. vim.fn.strtrans(file.name)
    draw.diff(pane, file, diff)
    M.draw_comments(view)
    local hunk = diff.hunks[math.min(place or 1, #diff.hunks)]
    local row = vim.iter(ipairs(draw.lines)):find(function(_, line)
      return line.hunk == hunk
    end)
    vim.api.nvim_win_set_cursor(pane.win, { row or 1, 0 })
  end)
end

---@return vibing.Hunk[] Those in the Diff pane.
function H.hunks()
  return vim.iter(draw.lines):fold({}, function(hunks, line)
    hunks[#hunks + 1] = not line.row and line.hunk or nil
    return hunks
  end)
end

---What a hunk is known by, which stays the same as others are settled.
---@param hunk vibing.Hunk
---@return integer
function M.key(hunk)
  return vim.fn.min(hunk.parts)
end

---@param view vibing.View
function M.draw_comments(view)
  if view ~= open then
    return
  end
  draw.comments(view.panes[2], function(hunk)
    local comment = view.comments[M.key(hunk)]
    if comment then
      -- A reject further up may have moved it.
      comment.line = hunk.line
      return comment.text
    end
  end)
  H.arrange(view)
end

return M
