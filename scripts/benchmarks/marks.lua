local bench = require("bench")
local t = require("harness")

-- The editor's time for one call of `key`, the redraw included.
local function keystroke(ed, key)
  return bench.median(ed:lua(
    [[local key, times = ..., {}
    for run = 1, 100 do
      local began = vim.uv.hrtime()
      vim.api.nvim_feedkeys(vim.keycode(key), "x", false)
      for _, event in ipairs({ "CursorMoved", "TextChanged" }) do vim.api.nvim_exec_autocmds(event, { buffer = 0 }) end
      vim.cmd.redraw()
      times[run] = (vim.uv.hrtime() - began) / 1e6
    end
    return times]],
    key
  ))
end

for _, size in ipairs({ 10000, 100000 }) do
  t.test(("marks in %d lines"):format(size), function(world)
    local lines, count = {}, size / 50
    for row = 1, size do
      lines[row] = ("local value_%d = compute(%s)\n"):format(row, row % 50 == 0 and "before" or "options")
    end
    world:write("code.txt", table.concat(lines))
    local ed = world:editor()
    ed:cmd("set lines=50 columns=170 | edit code.txt")
    local function keys()
      ed:cmd("call cursor(4990, 1)")
      return keystroke(ed, "j") + keystroke(ed, "ix<BS><Esc>")
    end
    local without = keys()
    ed:cmd("edit!")
    ed:chat("right")
    ed:use("Read", { file_path = "code.txt" })
    ed:use("Edit", { file_path = "code.txt", old_string = "before", new_string = "after", replace_all = true })
    ed:cmd("wincmd p | only")
    ed:see(("/%d"):format(count))
    ed:lua([[
      local marks, draw = require("vibing.review.marks"), require("vibing.review.marks").draw
      marks.draw = function(...)
        draw(...)
        vim.cmd.redraw()
        _G.drawn = vim.uv.hrtime() / 1e6
      end]])
    local longest_stall = bench.watch_stalls(ed)
    local median = bench.median(9, function()
      local began = ed:lua([[_G.drawn = nil; require("vibing.review").refresh(); return vim.uv.hrtime() / 1e6]])
      vim.wait(size / 100)
      return t.wait("the marks", function()
        return ed:lua("return _G.drawn")
      end) - began
    end)
    bench.report(("Find %d hunks in %d lines, and mark those in view"):format(count, size), median)
    bench.report("Its longest editor stall", longest_stall())
    bench.report("What they add to a keystroke", (keys() - without) / 2)
  end)
end
