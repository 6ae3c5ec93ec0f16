---From a place in a chat to the file that it names.
local notify = require("vibing.notify")
local preview = require("vibing.preview")

local M = {}
local H = {}

local MOST_CHOICES = 50

---@return string? target That of the Markdown link under the cursor, or else of the line's only one.
function H.link()
  local line, col, targets = vim.api.nvim_get_current_line(), vim.fn.col("."), {}
  for first, target, after in line:gmatch("()%b[](%b())()") do
    local bare = target:match("^%(<(.-)>") or target:sub(2, -2):gsub('%s+".*"$', "")
    if first <= col and col < after then
      return bare
    end
    table.insert(targets, bare)
  end
  return not targets[2] and not vim.fn.expand("<cfile>"):find("[./]%w") and targets[1] or nil
end

---@return string name
---@return integer? line
---@return boolean is_link
function H.under_cursor()
  local link = H.link()
  if link then
    local name, line = link:match("^(.-)[#:]L?(%d+)[-:L%d]*$")
    name = (name or link):gsub("^file://", "")
    return name:find("://") and name or vim.uri_decode((name:gsub("#.*", ""))), tonumber(line), true
  end
  local name = vim.fn.expand("<cfile>"):gsub("#L?%d*.*", ""):gsub("%.+$", "")
  return name, tonumber(vim.fn.expand("<cWORD>"):match(vim.pesc(name) .. "[:#]L?(%d+)")), false
end

---Finds the file that the line names, else the one under the cursor. A name that is not in the chat's working folder
---is looked for under it.
---@param chat vibing.Chat
---@param on_file fun(path: string, line: integer?)
function H.locate(chat, on_file)
  local subject, name, line, is_link = preview.of_chat(chat), H.under_cursor()
  local function search()
    local params = { asker = require("vibing.completion").asker(chat), name = name, most = MOST_CHOICES }
    require("vibing.daemon").request(
      "library.files",
      params,
      notify.unless_error(function(found)
        local function choose(file)
          on_file(vim.fs.joinpath(found.folder, file), line)
        end
        if name == "" or not found.files[1] then
          notify.info("This line names no file that exists")
        elseif found.files[2] then
          require("vibing.dialog").select(found.files, { prompt = name, format_item = tostring }, choose)
        else
          choose(found.files[1])
        end
      end)
    )
  end
  local function try(text, otherwise)
    subject.request({ action = "locate", line = vim.fn.strtrans(text) }, function(_, result)
      if result and result.path then
        return on_file(result.path, line)
      elseif text == name and (vim.fn.filereadable(name) == 1 or vim.fn.bufloaded(name) == 1) then
        return on_file(name, line)
      end
      otherwise()
    end)
  end
  if name:find("^https?://") then
    return vim.ui.open(name)
  elseif is_link then
    return try(name, search)
  end
  try(vim.api.nvim_get_current_line(), function()
    try(name, search)
  end)
end

---@param chat vibing.Chat
function M.open_diff(chat)
  H.locate(chat, function(path)
    require("vibing.preview.view").open(preview.of_chat(chat), path)
  end)
end

---@param chat vibing.Chat
function M.open_file(chat)
  H.locate(chat, function(path, line)
    if vim.fn.filereadable(path) == 0 and vim.fn.bufloaded(path) == 0 then
      return notify.info("This line names no file that exists")
    end
    require("vibing.preview.jump").edit(path, line)
  end)
end

return M
