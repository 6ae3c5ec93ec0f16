---Reports: asking for one, showing it, following its citations, and publishing it.
local config = require("vibing.config")
local daemon = require("vibing.daemon")
local notify = require("vibing.notify")
local starting = require("vibing.words").starting
local status = require("vibing.status")
local window = require("vibing.chat.window")

local M = {}
local H = {}

local KINDS = { "daily", "standup", "weekly", "monthly", "pr", "adr", "design", "readme", "api" }
local FLAGS = { "--date", "--all", "--dir", "--by", "--about", "--base", "--no-model" }
local GROUPINGS = { "project", "day", "tag" }

local running = 0

---The number of the latest report, and how many are being written.
local latest, unwritten = 0, 0

daemon.on("report.progress", function(event)
  notify.info(event.text)
end)

---@param args vibing.CommandArgs
function M.daily(args)
  H.write({ "daily", H.date(args) })
end

---@param args vibing.CommandArgs
function M.daily_all(args)
  H.write({ "daily", "--all", H.date(args) })
end

---@param args vibing.CommandArgs
function M.report(args)
  H.write(args.fargs)
end

---Stops the reports that are being written. Publishing goes on, so that no page is left half sent.
---@return boolean any
function M.cancel()
  if unwritten > 0 then
    daemon.request("report.cancel", { number = latest })
  end
  return unwritten > 0
end

---Sends the buffer as it stands, saved or not.
---@param args vibing.CommandArgs
function M.publish(args)
  local file = vim.api.nvim_buf_get_name(0)
  if vim.bo.filetype ~= "markdown" then
    return notify.error("Only a report, or another Markdown buffer, can be published")
  end
  local target = vim.trim(args.args)
  notify.info(("Publishing to %s…"):format(target))
  H.request(
    "report.publish",
    { root = require("vibing.paths").folder(), target = target, text = H.text(), file = file },
    notify.info
  )
end

---@param lead string
---@param line string
---@param cursor integer
---@return string[]
function M.complete_kind(lead, line, cursor)
  local before = line:sub(1, cursor - #lead):match("(%S+)%s+$") or ""
  if before == "--dir" then
    return vim.fn.getcompletion(lead, "dir")
  end
  return starting(lead, before:match("^VibingRep") and KINDS or before == "--by" and GROUPINGS or FLAGS)
end

---@param lead string
---@return string[]
function M.complete_target(lead)
  return starting(lead, vim.fn.sort(vim.tbl_keys(config.get().publish or {})))
end

---Makes the key that opens a file open a citation, on the lines that have one.
---@param buf integer
function M.attach(buf)
  vim.keymap.set("n", config.get().keymaps.open_file, function()
    if vim.api.nvim_get_current_line():find("%[%d+%]") then
      return H.follow()
    end
    vim.api.nvim_feedkeys("gf", "in", false)
  end, { buffer = buf, desc = "Open the cited turn" })
end

---@param args vibing.CommandArgs
---@return string?
function H.date(args)
  return args.args ~= "" and ("--date=" .. args.args) or nil
end

---@return string
function H.text()
  return table.concat(vim.api.nvim_buf_get_lines(0, 0, -1, true), "\n")
end

---Counts as running until it is answered.
---@param method string
---@param params table
---@param on_result fun(result: any)
function H.request(method, params, on_result)
  local function count(change)
    unwritten = unwritten + (method == "report.write" and change or 0)
    running = running + change
    status.set("report", running > 0 and { state = "running", tokens = 0, cost = 0 } or nil)
  end
  count(1)
  daemon.request(method, params, function(err, result)
    count(-1)
    if err then
      return notify.error(err)
    end
    on_result(result)
  end)
end

---@return fun(): boolean has_stayed Whether the user is still where they were, and has typed nothing.
function H.watch_user()
  local function place()
    return { vim.api.nvim_get_current_win(), vim.api.nvim_get_current_buf(), vim.b.changedtick }
  end
  local start = place()
  return function()
    return vim.api.nvim_get_mode().mode == "n" and vim.deep_equal(place(), start)
  end
end

---@param path string
function H.show(path)
  local buf = vim.fn.bufadd(path)
  vim.fn.bufload(buf)
  vim.bo[buf].buflisted = true
  window.show(buf, "current")
end

---@param words string[] The arguments of `vibing report`.
function H.write(words)
  local has_stayed = H.watch_user()
  latest = latest + 1
  H.request(
    "report.write",
    { number = latest, root = require("vibing.paths").folder(), words = words },
    function(result)
      if result.path then
        table.insert(result.remarks, 1, "Saved " .. vim.fn.fnamemodify(result.path, ":~:."))
        if has_stayed() then
          H.show(result.path)
          vim.fn.cursor(vim.fn.search("^# ", "cnw"), 1)
          vim.cmd("normal! zvzt")
        end
      end
      notify.info(table.concat(result.remarks, "; "))
    end
  )
end

function H.follow()
  local has_stayed, cursor = H.watch_user(), vim.api.nvim_win_get_cursor(0)
  H.request("report.follow", { text = H.text(), row = cursor[1] - 1, column = cursor[2] }, function(place)
    if not has_stayed() then
      return
    elseif not place.is_chat then
      H.show(place.path)
    elseif not require("vibing.chat.commands").open(place.path) then
      return
    end
    vim.fn.cursor(place.line, 1)
    vim.cmd("normal! zvzt")
  end)
end

return M
