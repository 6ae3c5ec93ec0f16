-- Random edits by the user and by the server, checked against plain lists of lines. Every line is unique.
local t = require("harness")
local hunks = dofile(t.root .. "/lua/vibing/chat/hunks.lua")

local SEEDS, STEPS = 1000, 25

-- Rows count from 0, and `last` is not included.
local function slice(lines, first, last)
  return vim.list_slice(lines, first + 1, last)
end

local function splice(lines, first, last, new)
  assert(0 <= first and first <= last and last <= #lines, "the rows are out of range")
  return vim.list_extend(vim.list_extend(slice(lines, 0, first), new), slice(lines, last, #lines))
end

-- A buffer, the server's copy of it, and the hunks between the two.
local Model = {}
Model.__index = Model

function Model.new(seed)
  local self = setmetatable({ state = seed * 7919, count = 0, hunks = {} }, Model)
  self.copy = self:lines("old", self:random(0, 20))
  self.buffer = self.copy
  return self
end

-- Park and Miller's generator, so that a seed means the same in every build of Neovim.
function Model:random(low, high)
  self.state = self.state * 48271 % 2147483647
  return low + self.state % (high - low + 1)
end

function Model:lines(author, count)
  local lines = {}
  for index = 1, count do
    self.count = self.count + 1
    lines[index] = author .. self.count
  end
  return lines
end

function Model:edit_of(lines, author)
  local first = self:random(0, #lines)
  local last = math.min(first + self:random(0, 3), #lines)
  return { first = first, last = last, lines = self:lines(author, self:random(first == last and 1 or 0, 3)) }
end

function Model:user_edits()
  local edit = self:edit_of(self.buffer, "user")
  self.buffer = splice(self.buffer, edit.first, edit.last, edit.lines)
  hunks.record(self.hunks, edit.first, edit.last, edit.first + #edit.lines)
end

-- Returns the lines that the edit replaced in the buffer, and those that it replaced in the copy.
function Model:server_edits(place)
  local edit = self:edit_of(self.copy, "server")
  local first, last = hunks.rebase(self.hunks, edit, place)
  local in_buffer, in_copy = slice(self.buffer, first, last), slice(self.copy, edit.first, edit.last)
  self.buffer = splice(self.buffer, first, last, edit.lines)
  self.copy = splice(self.copy, edit.first, edit.last, edit.lines)
  return in_buffer, in_copy
end

-- The hunks are in order, and outside them the buffer and the copy have the same lines.
function Model:check()
  local row, offset = 0, 0
  for _, hunk in ipairs(self.hunks) do
    assert(row <= hunk.first and hunk.first <= hunk.last and hunk.last <= #self.buffer, "a hunk is out of place")
    assert(hunk.grown <= hunk.last - hunk.first, "a hunk has grown by more rows than it has")
    t.eq(slice(self.buffer, row, hunk.first), slice(self.copy, row - offset, hunk.first - offset))
    row, offset = hunk.last, offset + hunk.grown
  end
  t.eq(#self.buffer - offset, #self.copy)
  t.eq(slice(self.buffer, row, #self.buffer), slice(self.copy, row - offset, #self.copy))
end

local function property(name, step)
  t.test(name, function()
    for seed = 1, SEEDS do
      local model = Model.new(seed)
      for number = 1, STEPS do
        local ok, problem = pcall(function()
          step(model)
          model:check()
        end)
        if not ok then
          error(("seed %d, step %d: %s\nhunks: %s"):format(seed, number, problem, vim.inspect(model.hunks)), 0)
        end
      end
    end
  end)
end

property("recorded hunks cover all that the user changed and nothing else, and never touch", function(model)
  model:user_edits()
  for index, hunk in ipairs(model.hunks) do
    assert(index == 1 or model.hunks[index - 1].last < hunk.first, "two hunks touch")
    for _, line in ipairs(slice(model.buffer, hunk.first, hunk.last)) do
      t.has(line, "user")
    end
  end
end)

property("a rebased edit replaces the lines that it meant, or none if the user has changed them", function(model)
  if model:random(1, 3) == 1 then
    return model:user_edits()
  end
  local has_conflict = false
  local in_buffer, in_copy = model:server_edits(function()
    has_conflict = true
  end)
  t.eq(in_buffer, has_conflict and {} or in_copy)
end)

property("the hunks stay true wherever in a conflict the edit is placed", function(model)
  if model:random(1, 2) == 1 then
    return model:user_edits()
  end
  model:server_edits(function(top, bottom)
    local first = model:random(top, bottom)
    return first, model:random(first, bottom)
  end)
end)

t.test("an edit right beside the user's rows is not a conflict", function()
  for _, case in ipairs({ { row = 1, expected = { 1, 2 } }, { row = 3, expected = { 5, 6 } } }) do
    local changes = {}
    hunks.record(changes, 2, 3, 5)
    t.eq({ hunks.rebase(changes, { first = case.row, last = case.row + 1, lines = { "new" } }) }, case.expected)
  end
end)
