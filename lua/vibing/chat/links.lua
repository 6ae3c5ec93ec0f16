---From a place in a chat to the file that it names.
local notify = require("vibing.notify")
local preview = require("vibing.preview")

local M = {}
local H = {}

local MOST_CHOICES = 50

---@return string? target That of the Markdown link under the cursor, or else of the line's only one.
---@return string? label
function H.link()
  local line, col, links = vim.api.nvim_get_current_line(), vim.fn.col("."), {}
  for first, label, target, after in line:gmatch("()(%b[])(%b())()") do
    local bare = target:match("^%(<(.-)>") or target:sub(2, -2):gsub('%s+".*"$', "")
    if first <= col and col < after then
      return bare, label
    end
    table.insert(links, { bare, label })
  end
  if links[1] and not links[2] and not vim.fn.expand("<cfile>"):find("[./]%w") then
    return links[1][1], links[1][2]
  end
end

---@param text string
---@return string name
---@return integer? line
function H.place(text)
  local name, line = text:match("^(.-)[#:]L?(%d+)[-:L%d]*$")
  return name or text, tonumber(line)
end

---What the text under the cursor may name, the likeliest first.
---@return { name: string, line: integer? }[]
---@return boolean is_link
function H.under_cursor()
  local link, label = H.link()
  if link then
    local name, line = H.place(link)
    name = name:gsub("^file://", "")
    name = name:find("://") and name or vim.uri_decode((name:gsub("#.*", "")))
    return { { name = name, line = line or tonumber((label or ""):match("%w:(%d+)")) } }, true
  end
  local places, col = {}, vim.fn.col(".")
  -- Between backticks, a path can hold spaces and brackets.
  for first, code, after in vim.api.nvim_get_current_line():gmatch("()`([^`]+)`()") do
    local name, line = H.place(code)
    places[1] = first <= col and col < after and { name = name, line = line } or places[1]
  end
  local name = vim.fn.expand("<cfile>"):gsub("#L?%d*.*", ""):gsub("%.+$", "")
  table.insert(
    places,
    { name = name, line = tonumber(vim.fn.expand("<cWORD>"):match(vim.pesc(name) .. "[:#]L?(%d+)")) }
  )
  return places, false
end

---Finds the file that the line names, else the one under the cursor. A name that is not in the chat's working folder
---is looked for under it.
---@param chat vibing.Chat
---@param on_file fun(path: string, line: integer?)
function H.locate(chat, on_file)
  local subject, places, is_link = preview.of_chat(chat), H.under_cursor()
  local function ask(text, line, otherwise)
    subject.request({ action = "locate", line = vim.fn.strtrans(text) }, function(_, result)
      if result and result.path then
        return on_file(result.path, line)
      end
      otherwise()
    end)
  end
  local function try(index)
    local place = places[index]
    if not place or place.name == "" then
      return notify.info("This line names no file that exists")
    end
    ask(place.name, place.line, function()
      if vim.fn.filereadable(place.name) == 1 or vim.fn.bufloaded(place.name) == 1 then
        return on_file(place.name, place.line)
      end
      H.search(chat, place.name, function(path)
        if path then
          return on_file(path, place.line)
        end
        try(index + 1)
      end)
    end)
  end
  if places[1].name:find("^https?://") then
    return vim.ui.open(places[1].name)
  elseif is_link then
    return try(1)
  end
  ask(vim.api.nvim_get_current_line(), places[#places].line, function()
    try(1)
  end)
end

---@param chat vibing.Chat
---@param name string The end of a path. If several files have it, the user chooses.
---@param on_found fun(path: string?)
function H.search(chat, name, on_found)
  local params = { asker = require("vibing.completion").asker(chat), name = name, most = MOST_CHOICES }
  require("vibing.daemon").request(
    "library.files",
    params,
    notify.unless_error(function(found)
      local function choose(file)
        on_found(file and vim.fs.joinpath(found.folder, file))
      end
      if found.files[2] then
        require("vibing.dialog").select(found.files, { prompt = name, format_item = tostring }, choose)
      else
        choose(found.files[1])
      end
    end)
  )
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
