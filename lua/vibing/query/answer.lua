---An answer on screen, with its keys. There is one split and one float at a time.
local notify = require("vibing.notify")
local targets = require("vibing.inline.target")
local tasks = require("vibing.inline.tasks")
local window = require("vibing.query.window")

local M = {}
local H = {}

---@class vibing.Answer
---@field target vibing.Target
---@field title string
---@field buf integer
---@field win integer
---@field proposals vibing.Proposal[]
---@field root? string Set for a question, which can be followed up.

---@type table<string, vibing.Answer> By the kind of their window.
local open = {}

local TITLES = { explain = "Explanation", query = "Answer", review = "Review" }

---Takes `drop` off the end, and adds `text`. A cursor on the last line follows.
---@param answer vibing.Answer
---@param text string
---@param drop? string
function H.write(answer, text, drop)
  local buf, dropped = answer.buf, vim.split(drop or "", "\n", { plain = true })
  local count = vim.api.nvim_buf_line_count(buf)
  local row, shown = count - #dropped, vim.api.nvim_win_is_valid(answer.win)
  local follow = shown and count > 1 and vim.api.nvim_win_get_cursor(answer.win)[1] == count
  local line = targets.line(buf, row)
  vim.bo[buf].modifiable = true
  vim.api.nvim_buf_set_lines(
    buf,
    row,
    -1,
    true,
    vim.split(line:sub(1, #line - #dropped[1]) .. text, "\n", { plain = true })
  )
  vim.bo[buf].modifiable = false
  if shown then
    window.fit(answer.win)
  end
  if follow then
    vim.api.nvim_win_set_cursor(answer.win, { vim.api.nvim_buf_line_count(buf), 0 })
  end
end

---@param answer vibing.Answer
function H.frame(answer)
  if not vim.api.nvim_win_is_valid(answer.win) then
    return
  end
  local keys = { "c chat", "q close" }
  if answer.root then
    keys = { "f follow up", "a apply", "c chat", "q close" }
  end
  if tasks.is_running(answer.target.id) then
    keys = { "working…", "q cancel" }
  elseif vim.api.nvim_get_current_win() ~= answer.win and not answer.root then
    table.insert(keys, 1, "<C-w>w enter")
  end
  window.frame(answer.win, answer.title, table.concat(keys, "  "))
end

---@param answer vibing.Answer
function H.close(answer)
  pcall(vim.api.nvim_buf_delete, answer.buf, { force = true })
end

---@param answer vibing.Answer
---@param order vibing.Order
function H.ask(answer, order)
  local function while_open(action)
    return function(argument)
      if vim.api.nvim_buf_is_loaded(answer.buf) then
        action(argument)
      end
    end
  end
  tasks.start({
    target = answer.target,
    params = { action = order.action, instruction = order.instruction, root = answer.root },
    on_text = while_open(function(redraw)
      H.write(answer, redraw.text, redraw.drop)
    end),
    on_end = while_open(function(ending)
      H.frame(answer)
      if ending.error then
        notify.error(ending.error)
      end
      local review = answer.title == TITLES.review
      if (ending.proposals or {})[1] or (order.action == "review" and ending.spoke and not ending.error) then
        vim.list_extend(answer.proposals, ending.proposals)
        require("vibing.query.proposals").show(answer.proposals, answer.target.buf, review)
      end
    end),
  })
  H.frame(answer)
end

---@param answer vibing.Answer
function H.follow_up(answer)
  require("vibing.query.prompt").open("Follow-up", function(question)
    if question and vim.api.nvim_buf_is_loaded(answer.buf) and not tasks.is_running(answer.target.id) then
      local row = vim.api.nvim_buf_line_count(answer.buf) + 2
      H.write(answer, ("\n\n> %s\n\n"):format((question:gsub("\n", "\n> "))))
      pcall(vim.api.nvim_win_call, answer.win, function()
        vim.cmd(("normal! %dGzt"):format(row))
      end)
      H.ask(answer, { action = "follow_up", instruction = question })
    end
  end)
end

---@param answer vibing.Answer
function H.apply(answer)
  require("vibing.query.proposals").pick(answer.proposals)
end

---@param answer vibing.Answer
function H.continue(answer)
  local function on_saved(path)
    H.close(answer)
    require("vibing.chat.commands").open(path)
  end
  require("vibing.daemon").request("inline.continue", { id = answer.target.id }, notify.unless_error(on_saved))
end

---@param answer vibing.Answer
function H.map_keys(answer)
  local function map(key, desc, action)
    vim.keymap.set("n", key, action, { buffer = answer.buf, nowait = true, desc = desc })
  end
  local function once_answered(action)
    return function()
      if tasks.is_running(answer.target.id) then
        return notify.info("Wait for the answer, or cancel it with q")
      end
      action(answer)
    end
  end
  map("q", "Cancel, or close", function()
    if not tasks.cancel({ answer.target.id }) then
      H.close(answer)
    end
  end)
  map("c", "Continue as a chat", once_answered(H.continue))
  if answer.root then
    map("f", "Ask a follow-up", once_answered(H.follow_up))
    map("a", "Apply a proposed change", once_answered(H.apply))
  end
end

---@param answer { target: vibing.Target, title: string, root: string? }
---@param kind "split"|"float"
---@param enter boolean
---@param filetype? string
---@return vibing.Answer
function H.open(answer, kind, enter, filetype)
  ---@cast answer vibing.Answer
  local previous = open[kind]
  -- One that is being read or written stays.
  if previous and not tasks.is_running(previous.target.id) and previous.win ~= vim.api.nvim_get_current_win() then
    H.close(previous)
  end
  local buf = vim.api.nvim_create_buf(false, true)
  vim.bo[buf].bufhidden, vim.bo[buf].undolevels, vim.bo[buf].modifiable = "wipe", -1, false
  vim.api.nvim_buf_set_name(buf, ("vibing://%s/%d"):format(answer.title:lower(), answer.target.id))
  answer.buf, answer.win, answer.proposals = buf, window.open(buf, kind, enter), {}
  open[kind] = answer
  if filetype then
    require("vibing.preview.highlight").syntax(buf, filetype)
  else
    require("vibing.prose").dress(answer.win)
  end
  H.map_keys(answer)
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = buf,
    callback = function()
      tasks.cancel({ answer.target.id })
      tasks.forget(answer.target.id)
      targets.release(answer.target)
      if answer.proposals[1] then
        require("vibing.query.proposals").hide(answer.proposals)
      end
    end,
  })
  return answer
end

---Runs `show` now, or once windows can be opened.
---@param show fun()
function H.when_possible(show)
  if vim.fn.getcmdwintype() == "" then
    return show()
  end
  vim.api.nvim_create_autocmd("CmdwinLeave", {
    once = true,
    callback = vim.schedule_wrap(function()
      H.when_possible(show)
    end),
  })
end

---Asks a read-only question, and streams its answer.
---@param target vibing.Target
---@param order vibing.Order
---@param kind "split"|"float"
function M.ask(target, order, kind)
  local root = require("vibing.paths").folder()
  H.when_possible(function()
    local answer = H.open({ target = target, title = TITLES[order.action], root = root }, kind, true)
    if order.action == "query" then
      H.write(answer, ("> %s\n\n"):format((order.instruction:gsub("\n", "\n> "))))
    end
    H.ask(answer, order)
  end)
end

---@param answer { target: vibing.Target, title: string, root: string? }
---@param text string
---@param enter boolean
---@param filetype? string
function H.show(answer, text, enter, filetype)
  H.when_possible(function()
    local shown = H.open(answer, "float", enter, filetype)
    H.write(shown, text)
    H.frame(shown)
  end)
end

---Shows what an action said in place of a change.
---@param target vibing.Target
---@param text string
---@param enter boolean
function M.reply(target, text, enter)
  H.show({ target = target, title = TITLES.query }, text, enter)
end

---Shows the text that could not be put at its target, for the user to yank.
---@param target vibing.Target
function M.unplaced(target)
  local filetype = vim.api.nvim_buf_is_valid(target.buf) and vim.bo[target.buf].filetype or ""
  H.show({ target = target, title = "Not applied" }, (target.unplaced:gsub("\n$", "")), false, filetype)
end

return M
