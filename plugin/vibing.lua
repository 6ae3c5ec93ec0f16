-- Commands and file detection. Nothing is loaded until one of them is used.
if vim.g.loaded_vibing then
  return
end
vim.g.loaded_vibing = true

---Defines a command that calls `handler(args)` in a module, and completes through `opts.complete` in the same one.
---@param name string
---@param module string
---@param handler string
---@param desc string
---@param opts? { nargs?: string|integer, range?: boolean, bang?: boolean, complete?: string }
local function command(name, module, handler, desc, opts)
  opts = opts or {}
  vim.api.nvim_create_user_command(name, function(args)
    require("vibing." .. module)[handler](args)
  end, {
    desc = desc,
    nargs = opts.nargs,
    range = opts.range,
    bang = opts.bang,
    complete = opts.complete and function(...)
      return require("vibing." .. module)[opts.complete](...)
    end,
  })
end

local words = { nargs = "*", complete = "complete" }

command(
  "VibingChat",
  "chat.commands",
  "chat",
  "Start a chat, or open or manage a saved one",
  { nargs = "*", bang = true, complete = "complete" }
)
command("VibingToggleChat", "chat.commands", "toggle", "Hide or show the latest chat")
command("VibingCancel", "chat.commands", "cancel", "Stop the running turn")
command("VibingRewind", "chat.commands", "rewind", "Take chat and code back to before the turn under the cursor")
command("VibingApprove", "approval", "approve", "Say yes to the waiting approval", words)
command("VibingDeny", "approval", "deny", "Say no to the waiting approval", { nargs = "*" })
command("VibingContext", "chat.context", "add", "Attach a file, folder or selection", {
  nargs = "?",
  range = true,
  complete = "complete",
})
command("VibingClearContext", "chat.context", "clear", "Remove what is attached")
command("VibingSlashCommands", "chat.commands", "slash_commands", "Pick a slash command")
command("VibingCopyUnsentUserHeader", "chat.commands", "copy_header", "Copy the header of a draft")
command("VibingSummarize", "chat.commands", "summarize", "Put a summary at the top of the chat")
command("VibingSetFileTitle", "chat.commands", "name_file", "Name the chat's file after its subject")
command("VibingChats", "library", "pick", "Pick a saved chat; with !, a deleted one", { nargs = "*", bang = true })

local scoped = { nargs = "?", complete = "complete" }
local settling = { nargs = "?", range = true, bang = true, complete = "complete" }
command("VibingPreview", "preview", "open", "Review the changes that are not yet accepted", scoped)
command("VibingAccept", "preview", "accept", "Keep all changes, a turn's or a range's; with !, undo that", settling)
command("VibingReject", "preview", "reject", "Revert all changes, a turn's or a range's; with !, undo that", settling)
command("VibingCommit", "review.commit", "commit", "Commit this chat's changes, and nothing else", { nargs = "*" })

---Defines `<Plug>(vibing-NAME)`, which calls `handler(argument)` in a module.
---@param modes string|string[]
---@param name string
---@param module string
---@param handler string
---@param argument any
local function plug(modes, name, module, handler, argument)
  vim.keymap.set(modes, ("<Plug>(vibing-%s)"):format(name), function()
    require("vibing." .. module)[handler](argument)
  end)
end

plug("n", "next-hunk", "review.actions", "jump", false)
plug("n", "prev-hunk", "review.actions", "jump", true)
plug({ "n", "x" }, "accept-hunk", "review.actions", "settle_here", "keep")
plug({ "n", "x" }, "reject-hunk", "review.actions", "settle_here", "revert")
plug("n", "comment-hunk", "review.actions", "comment")
plug({ "n", "i" }, "send", "chat.commands", "send")

local inline = { nargs = "*", range = true, complete = "complete" }
local ranged = { nargs = "*", range = true }
command("VibingInline", "inline", "command", "Act on the selection, or at the cursor", inline)
command("VibingInlineAction", "inline", "command", "The same as :VibingInline", inline)
command("VibingQuery", "query", "query", "Ask a read-only question", ranged)
command("VibingExplain", "query", "explain", "Explain the selection or the buffer", ranged)
command("VibingReview", "query", "review", "Review the selection or the buffer", ranged)

vim.keymap.set({ "n", "x" }, "<Plug>(vibing-inline)", function()
  return require("vibing.inline").operator()
end, { expr = true, desc = "Act on a motion, a text object or the selection" })

command("VibingSessions", "sessions", "pick", "List the live chats of this project in every Neovim")
command(
  "VibingClearMarks",
  "editor.marks",
  "clear",
  "Remove the highlights and notes that the agent has put in buffers"
)
command("VibingMcp", "mcp", "command", "Start, stop or show the outside MCP servers", words)

command("VibingDailySummary", "report", "daily", "Report on a day's work in this project", { nargs = "?" })
command("VibingDailySummaryAll", "report", "daily_all", "Report on a day's work in all projects", { nargs = "?" })
command("VibingReport", "report", "report", "Write a report", { nargs = "+", complete = "complete_kind" })
command("VibingPublish", "report", "publish", "Send this report somewhere", { nargs = 1, complete = "complete_target" })

local group = vim.api.nvim_create_augroup("vibing.detect", {})

-- Autocommands run before modelines are read, so a chat's text never sets an option.
---@param buf integer
local function mark_as_chat(buf)
  vim.bo[buf].modeline = false
  vim.bo[buf].filetype = "vibing"
end

vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile" }, {
  group = group,
  pattern = "*.vibing",
  nested = true,
  callback = function(event)
    mark_as_chat(event.buf)
  end,
})

vim.api.nvim_create_autocmd("BufReadPost", {
  group = group,
  pattern = "*.md",
  nested = true,
  callback = function(event)
    for row, line in ipairs(vim.api.nvim_buf_get_lines(event.buf, 0, 200, false)) do
      if (row == 1) ~= (line:match("^%-%-%-%s*$") ~= nil) then
        return
      elseif line:match("^vibing%.nvim:%s*true%s*$") then
        return mark_as_chat(event.buf)
      elseif line:match("^vibing%.report:") then
        return require("vibing.report").attach(event.buf)
      end
    end
  end,
})

-- A session gives a chat's window an empty buffer of the chat's name, as for any that is `acwrite`. That would be taken
-- for a new chat, and saved over the old one.
vim.api.nvim_create_autocmd("BufFilePost", {
  group = group,
  pattern = { "*.vibing", "*.md" },
  nested = true,
  callback = function(event)
    if vim.g.SessionLoad and vim.fn.filereadable(event.match) == 1 then
      vim.cmd("silent edit +$")
    end
  end,
})

-- A reject must tell the user's saves from the agent's changes, also in a Neovim that has no chat.
local saves = vim.api.nvim_create_augroup("vibing.saves", {})

vim.api.nvim_create_autocmd({ "BufReadPost", "BufWritePost" }, {
  group = saves,
  callback = function(event)
    if event.match == vim.api.nvim_buf_get_name(event.buf) then
      vim.b[event.buf].vibing_stamp = require("vibing.paths").stamp(event.match)
    end
  end,
})

for suffix, is_written in pairs({ Pre = false, Post = true }) do
  vim.api.nvim_create_autocmd({ "BufWrite" .. suffix, "FileWrite" .. suffix, "FileAppend" .. suffix }, {
    group = saves,
    callback = function(event)
      if require("vibing.paths").has_commands() then
        require("vibing.editor.saves").on_write(event.match, is_written)
      end
    end,
  })
end

vim.api.nvim_create_autocmd({ "BufModifiedSet", "BufLeave", "CmdlineLeave", "FocusLost", "CursorHold" }, {
  group = saves,
  callback = vim.schedule_wrap(function()
    if require("vibing.paths").has_commands() then
      require("vibing.editor.saves").find_silent_writes()
    end
  end),
})
