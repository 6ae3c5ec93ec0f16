---`:checkhealth vibing`
local config = require("vibing.config")
local daemon = require("vibing.daemon")

local M = {}

---The program's own findings. `:checkhealth` wants its answer at once, so this alone waits, for a short-lived process.
local function check_program()
  local rebuild = "Run ./build.sh in " .. daemon.root()
  if vim.fn.executable(daemon.program()) == 0 then
    return vim.health.error("The program is missing: " .. daemon.program(), rebuild)
  end
  local run = vim.system({ daemon.program(), "health" }, { stdin = vim.json.encode(config.given) }):wait(5000)
  local ok, report = pcall(vim.json.decode, run.stdout or "")
  if not ok or type(report) ~= "table" or report.version ~= require("vibing.schema").version then
    return vim.health.error("The program is outdated or broken: " .. daemon.program(), rebuild)
  end
  vim.health.ok(("Program: %s, version %s"):format(daemon.program(), report.version))
  for _, finding in ipairs(report.findings) do
    vim.health[finding.level](finding.text)
  end
end

function M.check()
  vim.health.start("vibing")
  if vim.fn.has("nvim-0.10") == 0 then
    return vim.health.error("Neovim 0.10 or later is needed")
  end
  if config.problem then
    vim.health.error("setup() failed: " .. config.problem)
  end
  check_program()
  vim.health.info(daemon.running() and "Connected to the server" or "The server is joined or started on first use")
  if #config.ignored > 0 then
    table.sort(config.ignored)
    vim.health.warn("Ignored options: " .. table.concat(config.ignored, ", "))
  end
end

return M
