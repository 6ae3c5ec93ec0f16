---The colours of diffs, in the preview and in files.
local M = {}

---Mixes a group's foreground into the background, so that syntax colours stay readable on it.
---@param group string
---@param share number
---@return integer
local function tint(group, share)
  local colour = vim.api.nvim_get_hl(0, { name = group, link = false }).fg or 0x808080
  local base = vim.api.nvim_get_hl(0, { name = "NormalFloat", link = false }).bg
    or vim.api.nvim_get_hl(0, { name = "Normal", link = false }).bg
    or (vim.o.background == "dark" and 0 or 0xffffff)
  local mixed = 0
  for _, place in ipairs({ 1, 0x100, 0x10000 }) do
    local own, under = math.floor(colour / place) % 256, math.floor(base / place) % 256
    mixed = mixed + place * math.floor(own * share + under * (1 - share))
  end
  return mixed
end

function M.define()
  local dark = vim.o.background == "dark"
  local groups = {
    VibingDiffAdd = { bg = tint("Added", 0.16), ctermbg = dark and 22 or 194 },
    VibingDiffAddWord = { bg = tint("Added", 0.38), ctermbg = dark and 28 or 157 },
    VibingDiffDelete = { bg = tint("Removed", 0.16), ctermbg = dark and 52 or 224 },
    VibingDiffDeleteWord = { bg = tint("Removed", 0.38), ctermbg = dark and 88 or 217 },
    VibingDiffHunk = { link = "Title" },
    VibingDiffConflict = { link = "DiagnosticWarn" },
    VibingDiffHint = { link = "Comment" },
    VibingDiffComment = { link = "DiagnosticInfo" },
  }
  for name, definition in pairs(groups) do
    definition.default = true
    vim.api.nvim_set_hl(0, name, definition)
  end
end

---Colours a buffer as code without giving it the filetype, which would start plugins and language servers.
---@param buf integer
---@param filetype string?
function M.syntax(buf, filetype)
  filetype = filetype or ""
  if (vim.b[buf].vibing_syntax or "") == filetype then
    return
  end
  vim.b[buf].vibing_syntax = filetype
  vim.treesitter.stop(buf)
  local language = filetype ~= "" and vim.treesitter.language.get_lang(filetype)
  if not (language and pcall(vim.treesitter.start, buf, language)) then
    vim.bo[buf].syntax = filetype
  end
end

return M
