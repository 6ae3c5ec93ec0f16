---What others may ask of this Neovim through the server.
local M = {}

---@return string
function M.folder()
  return require("vibing.paths").folder()
end

---@param id integer
function M.show(id)
  local chat = require("vibing.chat").by_id(id) or error("That chat is no longer open", 0)
  local elsewhere = vim.fn.bufwinid(chat.buf) == -1 and vim.fn.win_findbuf(chat.buf)[1]
  if elsewhere then
    vim.api.nvim_set_current_win(elsewhere)
  else
    require("vibing.chat.window").show(chat.buf)
  end
end

---An MCP client may need an approval though no chat was ever opened.
function M.connected()
  require("vibing.approval")
end

---Makes the changes of MCP clients what :VibingPreview shows outside a chat.
---@param request { ledger: string, files: string[] }
function M.changed(request)
  local preview = require("vibing.preview")
  preview.latest = preview.of_ledger(request.ledger, M.folder())
  require("vibing.review.hunks").include(preview.latest)
  require("vibing.review").refresh()
  require("vibing.status").announce("VibingChanged", { files = request.files })
end

return M
