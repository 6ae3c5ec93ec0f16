local M = {}

local TIMEOUT_MS = tonumber(vim.env.VIBING_TEST_TIMEOUT_MS) or 20000

local function show(value)
  return (type(value) == "string" and ("%q"):format(value) or vim.inspect(value)):sub(-3000)
end

function M.eq(actual, expected)
  if not vim.deep_equal(actual, expected) then
    error(("expected %s\n but got %s"):format(show(expected), show(actual)), 2)
  end
end

function M.count(text, needle)
  return select(2, text:gsub(vim.pesc(needle), ""))
end

function M.has(text, needle)
  if type(text) ~= "string" or not text:find(needle, 1, true) then
    error(("expected %s in %s"):format(show(needle), show(text)), 2)
  end
end

function M.lacks(text, needle)
  if text:find(needle, 1, true) then
    error(("expected no %s in %s"):format(show(needle), show(text)), 2)
  end
end

-- Waits until `probe` returns something true, and returns that.
function M.wait(what, probe, timeout_ms)
  local deadline = vim.uv.hrtime() + (timeout_ms or TIMEOUT_MS) * 1e6
  while true do
    local value = probe()
    if value then
      return value
    elseif vim.uv.hrtime() > deadline then
      error("timed out waiting for " .. what, 2)
    end
    vim.wait(3)
  end
end

-- Whether a process is running. One that has ended, and that nobody has reaped, is not.
function M.running(pid)
  local state = vim.system({ "ps", "-o", "stat=", "-p", tostring(pid) }):wait().stdout
  return state:match("^%s*[^Z%s]") ~= nil
end

function M.wait_gone(pid)
  M.wait(("process %s to end"):format(pid), function()
    return not M.running(pid)
  end)
end

return M
