---The part of the syntax that follows what is on screen: a fence's language is loaded when that fence is first drawn,
---and a rule is drawn beside each message's header.
local M = {}
local H = {}

local LINKS = {
  VibingUser = "Function",
  VibingAssistant = "String",
  VibingTime = "Comment",
  VibingRule = "NonText",
  VibingHeading = "Title",
  VibingCode = "@markup.raw.markdown_inline",
  VibingBold = "@markup.strong",
  VibingItalic = "@markup.italic",
  VibingLink = "Underlined",
  VibingUrl = "Underlined",
  VibingTarget = "Comment",
  VibingQuote = "Comment",
  VibingBullet = "Special",
  VibingDelimiter = "Comment",
  VibingMention = "Special",
  VibingCommand = "Special",
  VibingSetting = "Identifier",
  VibingToolMarker = "Special",
  VibingTool = "Statement",
  VibingToolResult = "Comment",
  VibingToolFailure = "DiagnosticError",
  VibingThinking = "Comment",
  VibingNote = "Comment",
  VibingError = "DiagnosticError",
  VibingGutter = "DiagnosticWarn",
  VibingQuestion = "DiagnosticWarn",
  VibingKey = "Special",
  VibingAdded = "Added",
  VibingRemoved = "Removed",
  VibingToolAdded = "VibingAdded",
  VibingToolRemoved = "VibingRemoved",
  VibingHunk = "Comment",
  VibingFolded = "Comment",
  VibingWaiting = "DiagnosticWarn",
  VibingRunning = "DiagnosticInfo",
}

---Names in fences that are neither a syntax nor a file's extension.
local ALIASES = { shell = "sh", console = "sh", golang = "go", ["c++"] = "cpp", ["c#"] = "cs", csharp = "cs" }

---These conceal parts of their text, and code is shown as it is.
local PLAIN = { markdown = true, help = true, tex = true, vibing = true }

local RULE = ("─"):rep(300)

---@type table<integer, table<string, boolean>> For each buffer, the names in fences and the clusters that it has.
local seen = {}

local namespace = vim.api.nvim_create_namespace("vibing.paint")

---Finishes the syntax of the current buffer. syntax/vibing.vim calls this.
---@param buf integer
function M.attach(buf)
  for name, target in pairs(LINKS) do
    vim.cmd(("highlight default link %s %s"):format(name, target))
  end
  seen[buf] = {}
  H.fence("vibingFence", [[[^`]*$]], "@NoSpell")
  H.sync()
end

---A stamped header ends a fence that was left open, as it does for the server.
---@param group string
---@param info string A pattern for what follows the opening mark.
---@param contains string
function H.fence(group, info, contains)
  vim.cmd(
    ([[syntax region %s matchgroup=vibingDelimiter keepend contains=%s start=/\%%#=1^\s*\z(```\+\|\~\~\~\+\)%s/ ]]):format(
      group,
      contains,
      info
    ) .. [[end=/\%#=1^\s*\z1[`~]*\s*$/ end=/\%#=1^\ze## \a\+ <!-- \%(unsent\|\d\)/]]
  )
end

---Parsing starts at the nearest header, or fence that names a language: those are hardly ever inside a fence.
function H.sync()
  vim.cmd([[
    syntax case match
    syntax spell toplevel
    syntax sync clear
    syntax sync maxlines=1000
    syntax sync match vibingSync grouphere NONE /\%#=1^.*\ze\n\%(## \a\+ <!--\|## Assistant$\|```\a\)/
  ]])
end

---@param name string
---@return string?
function H.syntax_named(name)
  local function known(syntax)
    return syntax and vim.api.nvim_get_runtime_file(("syntax/%s.vim"):format(syntax), false)[1] and syntax
  end
  local syntax = known(ALIASES[name] or name) or known(vim.filetype.match({ filename = "fence." .. name }))
  return not PLAIN[syntax] and syntax or nil
end

---@param buf integer
---@param name string
function H.include(buf, name)
  local syntax = seen[buf] and vim.b[buf].current_syntax == "vibing" and H.syntax_named(name)
  if not syntax then
    return
  end
  local cluster = "@vibingIn_" .. syntax:gsub("%W", "_")
  vim.api.nvim_buf_call(buf, function()
    if not seen[buf][cluster] then
      seen[buf][cluster] = true
      local keywords, folding, conceal = vim.bo.iskeyword, vim.wo.foldmethod, vim.g.vim_json_conceal
      vim.b.current_syntax, vim.g.vim_json_conceal = nil, 0
      vim.cmd(("silent! syntax include %s syntax/%s.vim"):format(cluster, syntax))
      vim.b.current_syntax, vim.g.vim_json_conceal = "vibing", conceal
      vim.bo.iskeyword, vim.wo[0][0].foldmethod = keywords, folding
    end
    H.fence("vibingFence", ([[\s*\c%s\%%(\s[^`]*\)\=$]]):format(name), cluster)
    H.sync()
  end)
end

---@param buf integer
---@param row integer
---@param line string
function H.rule(buf, row, line)
  local chunks = { { RULE, "VibingRule" } }
  if line:find("unsent", 1, true) and vim.bo[buf].buftype == "acwrite" then
    local hint = (" %s sends · g? keys "):format(require("vibing.config").get().keymaps.send)
    chunks = { { "──", "VibingRule" }, { hint, "VibingNote" }, chunks[1] }
  end
  vim.api.nvim_buf_set_extmark(buf, namespace, row, 0, { virt_text = chunks, ephemeral = true })
end

vim.api.nvim_set_decoration_provider(namespace, {
  on_win = function(_, _, buf)
    return seen[buf] ~= nil
  end,
  on_line = function(_, _, buf, row)
    local line = vim.api.nvim_buf_get_lines(buf, row, row + 1, false)[1] or ""
    local name = (line:match("^%s*[`~][`~][`~]+%s*(%a[%w+#_-]*)") or ""):lower()
    if line:find("^## User <!%-%-") or line == "## User" then
      H.rule(buf, row, line)
    elseif line == "### Modified Files" and vim.bo[buf].buftype == "acwrite" then
      require("vibing.chat.counts").on_drawn(buf, row)
    elseif name ~= "" and not seen[buf][name] then
      seen[buf][name] = true
      vim.schedule(function()
        H.include(buf, name)
      end)
    end
  end,
})

vim.api.nvim_create_autocmd("BufUnload", {
  group = vim.api.nvim_create_augroup("vibing.paint", {}),
  callback = function(event)
    seen[event.buf] = nil
  end,
})

return M
