-- Runs the specs: nvim --clean -l tests/run.lua [SPEC [WORDS]]
-- SPEC is part of a file's name under tests/specs/, and WORDS part of a test's name. scripts/spec builds first.
local root = vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h:h")
package.path = ("%s/tests/?.lua;%s/tests/?/init.lua;%s"):format(root, root, package.path)
local t = require("harness")

local passed, failed = 0, 0
for _, path in ipairs(vim.fn.glob(root .. "/tests/specs/*.lua", false, true)) do
  local spec = vim.fn.fnamemodify(path, ":t:r")
  for _, case in ipairs(vim.fs.basename(path):find(arg[1] or "", 1, true) and t.collect(path) or {}) do
    if case.name:find(arg[2] or "", 1, true) then
      local problem = t.run(case.body)
      if problem then
        failed = failed + 1
        io.write(("FAILED %s: %s\n%s\n\n"):format(spec, case.name, problem))
      else
        passed = passed + 1
      end
    end
  end
end
io.write(("%d passed, %d failed\n"):format(passed, failed))
os.exit((failed == 0 and passed > 0) and 0 or 1)
