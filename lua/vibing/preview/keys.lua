---The preview's keys, which are the same in every pane.
local dialog = require("vibing.dialog")
local draw = require("vibing.preview.draw")
local notify = require("vibing.notify")
local preview = require("vibing.preview")
local views = require("vibing.preview.view")

local M = {}
local H = {}

---@alias vibing.PreviewAction fun(view: vibing.View)

---@param step integer
---@return vibing.PreviewAction
function H.cycle(step)
  return function(view)
    local current = vim.iter(ipairs(view.panes)):find(function(_, pane)
      return pane.win == vim.api.nvim_get_current_win()
    end)
    vim.api.nvim_set_current_win(view.panes[(current - 1 + step) % #view.panes + 1].win)
  end
end

---Goes to the next or previous hunk, and past the last to the next file.
---@param step integer
---@return vibing.PreviewAction
function H.hunk(step)
  return function(view)
    local files, diff = view.panes[1], view.panes[2]
    vim.api.nvim_set_current_win(diff.win)
    for row = vim.fn.line(".") + step, step > 0 and #draw.lines or 1, step do
      if draw.lines[row] and not draw.lines[row].row then
        return vim.cmd(("normal! %dGzt"):format(row))
      end
    end
    local row = vim.api.nvim_win_get_cursor(files.win)[1] + step
    if view.files and view.files[row] then
      vim.api.nvim_win_set_cursor(files.win, { row, 0 })
      views.pick(view)
    end
  end
end

---@param verb "keep"|"revert"|"take_original"
---@param scope "all"|"file"|"cursor"
---@return vibing.PreviewAction
function H.settle(verb, scope)
  return function(view)
    local file, line = views.file(view), views.line(view)
    local in_diff = scope == "cursor" and vim.api.nvim_get_current_win() == view.panes[2].win
    if scope == "all" then
      preview[verb](view.subject, {})
    elseif file and in_diff and line then
      preview[verb](view.subject, { path = file.path, parts = line.hunk.parts })
    elseif file and (not in_diff or (view.shown == file and #draw.lines == 0)) then
      preview[verb](view.subject, { path = file.path })
    end
  end
end

---@type vibing.PreviewAction
function H.comment(view)
  local file, line = views.file(view), views.line(view)
  if not view.subject.comment then
    return notify.info("Only a chat takes comments")
  elseif not (file and line) then
    return notify.info("There is no hunk here")
  end
  local key = views.key(line.hunk)
  local prompt = ("Comment on line %d: "):format(line.hunk.line)
  dialog.input({ prompt = prompt, default = (view.comments[key] or {}).text }, function(text)
    local comment = { name = vim.fn.strtrans(file.name), line = line.hunk.line, text = text:gsub("\n", " ") }
    view.comments[key] = text:find("%S") and comment or nil
    views.draw_comments(view)
  end)
end

---@type vibing.PreviewAction
function H.send(view)
  if next(view.comments) then
    views.close(true)
  else
    notify.info("There are no comments to send: c adds one")
  end
end

---The line of the file that the cursor stands for.
---@param view vibing.View
---@return integer?
function H.file_line(view)
  local line = views.line(view)
  return line and (line.row and line.row.sign ~= "-" and line.row.number or line.hunk.line)
end

---@type vibing.PreviewAction
function H.edit(view)
  local file, line = views.file(view), H.file_line(view)
  if file then
    views.close()
    require("vibing.preview.jump").edit(file.path, line)
  end
end

---@type vibing.PreviewAction
function H.diff_mode(view)
  local file, line = views.file(view), H.file_line(view)
  if not file then
    return
  end
  preview.ask(view.subject, { action = "original", path = file.path }, function(original)
    if original.notice then
      return notify.info(original.notice)
    end
    views.close()
    require("vibing.preview.jump").diff(file, original.lines, line)
  end)
end

---@type vibing.PreviewAction
function H.enter(view)
  views.pick(view)
  vim.api.nvim_set_current_win(view.panes[2].win)
end

---@type vibing.PreviewAction
function H.undo(view)
  preview.undo(view.subject, "undo")
end

function H.close()
  views.close()
end

function H.help()
  dialog.keys(H.keys, "vibing-preview")
end

---Keys, what they do, and an action for each.
---@type [string, string, vibing.PreviewAction, vibing.PreviewAction?][]
H.keys = {
  { "a", "Accept all", H.settle("keep", "all") },
  { "r", "Reject all", H.settle("revert", "all") },
  { "A R", "Accept, reject this file", H.settle("keep", "file"), H.settle("revert", "file") },
  { "y x", "Accept, reject the hunk or file here", H.settle("keep", "cursor"), H.settle("revert", "cursor") },
  { "o", "Take the original here, over later edits", H.settle("take_original", "cursor") },
  { "u", "Undo the last accept or reject", H.undo },
  { "c", "Comment on this hunk", H.comment },
  { "s", "Send the comments", H.send },
  { "]c [c", "Next, previous hunk", H.hunk(1), H.hunk(-1) },
  { "<CR>", "Go to this file's diff", H.enter },
  { "<Tab>", "Next pane", H.cycle(1) },
  { "<S-Tab>", "Previous pane", H.cycle(-1) },
  { "d", "Open in diff mode", H.diff_mode },
  { "gf", "Open the file", H.edit },
  { "q <Esc>", "Close, and keep the changes", H.close, H.close },
  { "g?", "These keys", H.help },
}

---@param view vibing.View
---@param buf integer
function M.attach(view, buf)
  for _, entry in ipairs(H.keys) do
    for index, key in ipairs(vim.split(entry[1], " ")) do
      vim.keymap.set("n", key, function()
        entry[2 + index](view)
      end, { buffer = buf, nowait = true, desc = entry[2] })
    end
  end
end

return M
