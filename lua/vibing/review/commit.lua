---:VibingCommit, and the buffer in which its message is written.
local notify = require("vibing.notify")
local preview = require("vibing.preview")

local M = {}
local H = {}

local NAME = "vibing://COMMIT_EDITMSG"
local DRAFTING = "# The model is drafting a message…"
local NOT_DRAFTED = "# No message was drafted: "
local USAGE = "# :w commits, and :q! does not. From here on, lines that start with # are left out."
local MOST_LISTED = 200

---@type { owner: table, message: string }? What the user has written for a commit that has not been made.
H.unsent = nil

---@param args vibing.CommandArgs
function M.commit(args)
  preview.with_subject(function(subject)
    if args.args ~= "" then
      return H.commit(subject, args.args)
    end
    preview.ask(subject, { action = "plan_commit" }, function(plan)
      H.propose(subject, plan)
    end)
  end)
end

---@param subject vibing.Subject
---@param plan { files: { name: string }[], left_out: string[] }
function H.propose(subject, plan)
  local names = vim.tbl_map(function(file)
    return "\t" .. vim.fn.strtrans(file.name)
  end, vim.list_slice(plan.files, 1, MOST_LISTED))
  local about = vim.list_extend({ "It will hold the agent's changes to:" }, names)
  H.draft(subject, H.edit(subject, { "", DRAFTING }, vim.list_extend(about, plan.left_out), plan.files))
end

---Commits if the files are still those that the user was shown, and else shows them again.
---@param subject vibing.Subject
---@param message string
---@param listed? { name: string }[]
function H.confirm(subject, message, listed)
  if not listed then
    return H.commit(subject, message)
  end
  subject.request({ action = "plan_commit" }, function(_, plan)
    if not plan or vim.deep_equal(plan.files, listed) then
      return H.commit(subject, message)
    end
    H.unsent = { owner = subject.owner, message = message }
    notify.info("Nothing was committed: the list of files has changed")
    H.propose(subject, plan)
  end)
end

---@param subject vibing.Subject
---@param message string
function H.commit(subject, message)
  if subject.chat and require("vibing.status").get(subject.chat.buf).state ~= "idle" then
    return H.fail(subject, message, "Nothing was committed: this chat is still at work.")
  end
  notify.info("Committing…")
  subject.request({ action = "commit", message = message }, function(err, result)
    vim.cmd("silent! checktime")
    require("vibing.review").refresh()
    if err then
      return H.fail(subject, message, err)
    end
    H.unsent = nil
    local files = ("%d file%s"):format(result.files, result.files == 1 and "" or "s")
    notify.info(vim.trim(("Committed %s: %s. %s"):format(files, result.commit, table.concat(result.remarks, " "))))
  end)
end

---What a hook printed is shown under the message, so that neither is lost.
---@param subject vibing.Subject
---@param message string
---@param problem string
function H.fail(subject, message, problem)
  local lines = vim.split(problem, "\r?\n")
  H.unsent = { owner = subject.owner, message = message }
  notify.error(lines[1])
  if lines[2] and vim.api.nvim_get_mode().mode == "n" and vim.fn.getcmdwintype() == "" then
    H.edit(subject, vim.split(message, "\n"), lines)
  end
end

---@param subject vibing.Subject
---@param message string[]
---@param about string[] Lines to show as comments.
---@param listed? { name: string }[] The files that those name.
---@return integer buf
function H.edit(subject, message, about, listed)
  if vim.fn.bufexists(NAME) == 1 then
    local old = vim.fn.bufadd(NAME)
    H.unsent = vim.bo[old].modified and { owner = vim.b[old].vibing_owner, message = H.message(old) } or H.unsent
    vim.api.nvim_buf_delete(old, { force = true })
  end
  local buf, lines = vim.api.nvim_create_buf(false, true), vim.list_extend(message, { "" })
  vim.b[buf].vibing_owner = subject.owner
  table.insert(lines, USAGE)
  for _, line in ipairs(vim.list_extend({ "" }, about)) do
    table.insert(lines, vim.trim("# " .. line))
  end
  vim.api.nvim_buf_set_lines(buf, 0, -1, true, lines)
  vim.api.nvim_buf_set_name(buf, NAME)
  vim.bo[buf].buftype, vim.bo[buf].bufhidden, vim.bo[buf].modified = "acwrite", "wipe", false
  require("vibing.layout").split(buf, "bottom", math.min(#lines + 4, math.floor(vim.o.lines / 2)), true)
  vim.bo[buf].modeline, vim.bo[buf].filetype = false, "gitcommit"
  vim.api.nvim_create_autocmd("BufWriteCmd", {
    buffer = buf,
    callback = function()
      vim.bo[buf].modified = false
      local text = H.message(buf)
      if text == "" then
        return notify.info("Nothing was committed: the message is empty")
      end
      vim.schedule(function()
        pcall(vim.api.nvim_buf_delete, buf, { force = true })
        H.confirm(subject, text, listed)
      end)
    end,
  })
  return buf
end

---@param buf integer
---@return string
function H.message(buf)
  local lines = vim.api.nvim_buf_get_lines(buf, 0, -1, true)
  local is_below = not vim.list_contains(lines, USAGE)
  lines = vim.tbl_filter(function(line)
    is_below = is_below or line == USAGE or line == DRAFTING or vim.startswith(line, NOT_DRAFTED)
    return not (is_below and vim.startswith(line, "#"))
  end, lines)
  return vim.trim(table.concat(lines, "\n"))
end

---Fills in the message of a commit that failed, or else the model's. What the user has begun to write stays.
---@param subject vibing.Subject
---@param buf integer
function H.draft(subject, buf)
  local function fill(problem, message)
    if not vim.api.nvim_buf_is_loaded(buf) then
      return
    end
    local is_blank, modified = H.message(buf) == "", vim.bo[buf].modified
    local row = vim.fn.index(vim.api.nvim_buf_get_lines(buf, 0, -1, true), DRAFTING)
    if row >= 0 then
      local failure = problem and NOT_DRAFTED .. problem:gsub("%s+", " ")
      vim.api.nvim_buf_set_lines(buf, row, row + 1, true, { failure })
    end
    if message and is_blank then
      vim.api.nvim_buf_set_lines(buf, 0, 1, false, vim.split(message, "\r?\n"))
    end
    vim.bo[buf].modified = modified
  end
  local unsent = H.unsent
  H.unsent = nil
  if unsent and vim.deep_equal(unsent.owner, subject.owner) then
    return fill(nil, unsent.message)
  end
  require("vibing.daemon").request("changes.draft_commit", { owner = subject.owner }, fill)
end

return M
