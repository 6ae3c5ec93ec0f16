-- Runs scripts/benchmarks/*.lua. Each is written like a spec, and calls `report` where a spec would assert.
local root = vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h")
package.path = ("%s/scripts/?.lua;%s/tests/?.lua;%s/tests/?/init.lua;%s"):format(root, root, root, package.path)
local t = require("harness")

local bench = {}
package.loaded.bench = bench

-- The peers named as NAME=PATH, and the other arguments.
local words, ours = {}, {}
bench.peers = {}
for _, argument in ipairs(arg) do
  local name, path = argument:match("^(%w+)=(.+)")
  if name then
    bench.peers[name] = vim.fs.normalize(path)
  else
    table.insert(words, argument)
  end
end

-- A peer's figure is set against ours for the same work.
function bench.report(work, value, unit, peer)
  local shown = ("%s %s"):format((value >= 20 and "%.0f" or "%.3g"):format(value), unit or "ms")
  if peer then
    work, shown = ("%s: %s"):format(work, peer), ("%s, %.1f times ours"):format(shown, value / (ours[work] or value))
  end
  ours[work] = value
  io.write(("| %s | %s |\n"):format(work, vim.trim(shown)))
  io.flush()
end

-- Milliseconds on the clock that the scripted server and every Neovim share.
function bench.now()
  return vim.uv.hrtime() / 1e6
end

-- The median of a list, or of what `sample(n)` returns in `runs` runs.
function bench.median(runs, sample)
  local values = sample and vim.tbl_map(sample, vim.fn.range(1, runs)) or vim.list_slice(runs)
  table.sort(values)
  return values[math.ceil(#values / 2)]
end

-- How long `work` takes.
function bench.time(work)
  local began = bench.now()
  work()
  return bench.now() - began
end

-- Says yes when a long or repetitive turn asks whether to go on.
function bench.keep_going(editor)
  editor:lua([[
    _G.keep_going = _G.keep_going or vim.fn.timer_start(50, function()
      if require("vibing").status().state == "waiting" then
        vim.cmd("VibingApprove once")
      end
    end, { ["repeat"] = -1 })]])
end

-- Starts a 5 ms heartbeat in the editor. The function that it returns gives the longest that a beat was late.
function bench.watch_stalls(editor)
  editor:lua([[
    _G.heartbeat, _G.stall = _G.heartbeat or vim.uv.new_timer(), 0
    local function arm()
      local due = vim.uv.hrtime() / 1e6 + 5
      _G.heartbeat:start(5, 0, vim.schedule_wrap(function()
        _G.stall = math.max(_G.stall, vim.uv.hrtime() / 1e6 - due)
        arm()
      end))
    end
    arm()]])
  return function()
    vim.wait(20)
    return editor:lua("_G.heartbeat:stop() return _G.stall")
  end
end

-- Watches the current buffer. The function that it returns waits for `needle`, and gives the moment that it came.
function bench.watch_text(editor, needle)
  editor:lua(
    [[local needle = ...
    _G.seen = _G.seen or {}
    _G.seen[needle] = nil
    vim.api.nvim_buf_attach(0, false, { on_lines = function(_, buf, _, first, _, last)
      if table.concat(vim.api.nvim_buf_get_lines(buf, first, last, false), "\n"):find(needle, 1, true) then
        _G.seen[needle] = _G.seen[needle] or vim.uv.hrtime() / 1e6
        return true
      end
    end })]],
    needle
  )
  return function()
    return t.wait(needle, function()
      vim.wait(30)
      return editor:lua("return _G.seen[...]", needle)
    end, 120000)
  end
end

local failed = false
io.write("| Work | Measured |\n| --- | --- |\n")
for _, path in ipairs(vim.fn.glob(root .. "/scripts/benchmarks/*.lua", false, true)) do
  for _, case in ipairs(vim.fs.basename(path):find(words[1] or "", 1, true) and t.collect(path) or {}) do
    local problem = case.name:find(words[2] or "", 1, true) and t.run(case.body)
    if problem then
      failed = true
      io.write(("FAILED %s\n%s\n"):format(case.name, problem))
    end
  end
end
os.exit(failed and 1 or 0)
