---What can be done with the hunks in a file: go to one, accept it, reject it, or comment on it.
local buffers = require("vibing.editor.buffers")
local daemon = require("vibing.daemon")
local hunks = require("vibing.review.hunks")
local notify = require("vibing.notify")
local preview = require("vibing.preview")

local M = {}
local H = {}

---@alias vibing.HunkAction fun(found: vibing.FileHunk[], at: vibing.HunkPlace, done: fun())
---@alias vibing.HunkPlace { win: integer, buf: integer, first: integer, last: integer }

---@type { action: vibing.HunkAction, range: integer[]? }[] Keys that are typed ahead must see the last one's result.
local queue = {}

---@param action vibing.HunkAction
---@param range? integer[] The cursor's line, if not given.
function H.enqueue(action, range)
  table.insert(queue, { action = action, range = range })
  if not queue[2] then
    H.run()
  end
end

function H.run()
  local job = queue[1]
  local first, last = unpack(job.range or { vim.fn.line("."), vim.fn.line(".") })
  local at = { win = vim.api.nvim_get_current_win(), buf = vim.api.nvim_get_current_buf(), first = first, last = last }
  local function done()
    table.remove(queue, 1)
    if queue[1] then
      vim.schedule(H.run)
    end
  end
  local function fetch()
    hunks.fetch(at.buf, function(found, problem)
      local ok, failure =
        pcall(found and job.action or error, found or problem or "The buffer was closed", found and at or 0, done)
      if not ok then
        notify.error(tostring(failure))
        done()
      end
    end)
  end
  if hunks.subjects()[1] then
    return fetch()
  end
  preview.find_latest(function(subject)
    if subject then
      hunks.include(subject)
      require("vibing.review").refresh()
    end
    fetch()
  end)
end

---@param found vibing.FileHunk[]
---@param at vibing.HunkPlace
---@return vibing.FileHunk[]
function H.within(found, at)
  local chosen = vim.tbl_filter(function(hunk)
    return hunk.first <= at.last and at.first <= hunk.last
  end, found)
  if not chosen[1] then
    notify.info("There is no pending hunk here")
  end
  return chosen
end

---@param verb "keep"|"revert"
---@param range? integer[]
function M.settle(verb, range)
  H.enqueue(function(found, at, done)
    local by_subject = {}
    for _, hunk in ipairs(H.within(found, at)) do
      by_subject[hunk.subject] = vim.list_extend(by_subject[hunk.subject] or {}, hunk.parts)
    end
    local path = buffers.path(at.buf)
    local function step(previous)
      local subject, parts = next(by_subject, previous)
      if not subject then
        return done()
      end
      preview[verb](
        preview.followed_by(subject, function()
          step(subject)
        end),
        { path = path, parts = parts }
      )
    end
    step()
  end, range)
end

---In Visual mode, this acts on the selected lines.
---@param verb "keep"|"revert"
function M.settle_here(verb)
  local range = vim.fn.mode():find("^[vV\22]") and { vim.fn.line("v"), vim.fn.line(".") } or nil
  if range then
    table.sort(range)
    vim.cmd("normal! \27")
  end
  M.settle(verb, range)
end

function M.comment()
  H.enqueue(function(found, at, done)
    local hunk, name = H.within(found, at)[1], vim.fn.fnamemodify(vim.api.nvim_buf_get_name(at.buf), ":.")
    done()
    if hunk and not hunk.subject.comment then
      notify.info("Only an open chat takes comments")
    elseif hunk then
      vim.schedule(function()
        require("vibing.dialog").input({ prompt = ("Comment on line %d: "):format(at.first) }, function(text)
          if text:find("%S") then
            hunk.subject.comment({ { name = vim.fn.strtrans(name), line = at.first, text = text } }, false)
          end
        end)
      end)
    end
  end)
end

---Goes to the next hunk, or with `backward` the previous one. After a file's last comes the next file's first.
---@param backward boolean
function M.jump(backward)
  for _ = 1, math.min(vim.v.count1, 1000) do
    H.enqueue(function(found, at, done)
      local hunk = vim
        .iter(found)
        :filter(function(it)
          return backward and it.last < at.first or not backward and it.first > at.first
        end)
        :totable()
      hunk = hunk[backward and #hunk or 1]
      if hunk then
        H.go(at, nil, hunk.first)
        return done()
      end
      local path = buffers.is_file(at.buf) and buffers.path(at.buf) or ""
      local params = { owners = hunks.owners(hunks.subjects()), path = path, backward = backward }
      daemon.request("changes.next_file", params, function(err, place)
        local ok, problem = pcall(function()
          return place and H.go(at, place.path, place.line)
        end)
        if not (ok and place) then
          notify.info(not ok and tostring(problem) or err or "There are no changes to review")
        end
        done()
      end)
    end)
  end
end

---@param from vibing.HunkPlace Nothing moves if the user has left that window.
---@param path string?
---@param line integer
function H.go(from, path, line)
  if vim.api.nvim_get_current_win() ~= from.win or vim.api.nvim_get_current_buf() ~= from.buf then
    return
  end
  vim.cmd("normal! m'")
  if path then
    require("vibing.preview.jump").edit(path)
  end
  vim.cmd(("keepjumps normal! %dG^zvzz"):format(line))
  require("vibing.review.marks").reveal_top(vim.api.nvim_get_current_win())
end

return M
