---The window bar of a chat, and the gradient that shows a turn running.
local chats = require("vibing.chat")
local config = require("vibing.config")
local status = require("vibing.status")

local M = {}
local H = {}

---The steps from one of the gradient's colours to the next.
local SHADES = 10

---@type uv.uv_timer_t?
local timer
local step, shades, is_ticking = 0, 0, false

---For 'winbar'. In a narrow window, the title gives way first, and then the details from the left.
---@return string
function M.line()
  local chat = chats.get()
  if not chat then
    return ""
  end
  local info, now = chat.info, status.get(chat.buf)
  local details = {}
  details[#details + 1] = info.engine ~= "anthropic" and info.engine or nil
  details[#details + 1] = info.model
  details[#details + 1] = info.mode
  details[#details + 1] = now.tokens > 0 and status.cost(now) or nil
  local mark, state = "", ""
  if now.state ~= "idle" then
    local group = now.state == "waiting" and "VibingWaiting" or "VibingRunning"
    local pulse = now.state == "running" and H.shade() or group
    mark, state = ("%%#%s#● %%#%s#"):format(pulse, group), now.state .. H.elapsed(info.since) .. "  "
  end
  local detail, room
  repeat
    detail = vim.fn.strtrans(table.concat(details, " · "))
    room = vim.api.nvim_win_get_width(0) - vim.api.nvim_strwidth(state .. detail) - (mark == "" and 4 or 6)
  until room >= 0 or not table.remove(details, 1)
  local title = room > 3 and require("vibing.chat.folds").shortened(vim.fn.strtrans(info.title or "Chat"), room) or ""
  return (" %s %%=%s%s%%#VibingNote#%%<%s "):format(H.literal(title), mark, state, H.literal(detail))
end

---Starts the gradient if it is enabled. It stops by itself when no chat on screen is running.
function M.pulse()
  local gradient = config.get().ui.gradient
  H.tick()
  if timer or not gradient.enabled or not H.running_windows()[1] then
    return
  end
  H.define(gradient.colors)
  timer = assert(vim.uv.new_timer())
  timer:start(gradient.interval, gradient.interval, vim.schedule_wrap(H.advance))
end

---@param since integer?
---@return string
function H.elapsed(since)
  local seconds = math.max(os.time() - (since or os.time()), 0)
  if seconds < 60 then
    return (" %ds"):format(seconds)
  elseif seconds < 3600 then
    return (" %dm%02ds"):format(seconds / 60, seconds % 60)
  end
  return (" %dh%02dm"):format(seconds / 3600, seconds / 60 % 60)
end

---Redraws the bars each second, for as long as a chat is at work.
function H.tick()
  if not is_ticking and status.get().state ~= "idle" then
    is_ticking = true
    vim.defer_fn(function()
      is_ticking = false
      -- At a prompt or on the command line, a redraw would wipe what is shown there.
      if not vim.fn.mode():find("^[cr]") then
        vim.cmd("redrawstatus!")
      end
      H.tick()
    end, 1000)
  end
end

---@param text string
---@return string
function H.literal(text)
  return (text:gsub("%%", "%%%%"))
end

---@return string? group
function H.shade()
  return timer and "VibingGradient" .. math.abs((step + shades) % (2 * shades) - shades)
end

---Each shade has a group of its own, since changing a group would redraw every window.
---@param colors string[]
function H.define(colors)
  shades = (#colors - 1) * SHADES
  for shade = 0, shades do
    local index = math.min(math.floor(shade / SHADES) + 1, #colors - 1)
    local share, rgb, cube = shade / SHADES - index + 1, 0, 0
    for at = 2, 6, 2 do
      local from, to = tonumber(colors[index]:sub(at, at + 1), 16), tonumber(colors[index + 1]:sub(at, at + 1), 16)
      local part = math.floor(from + (to - from) * share + 0.5)
      rgb, cube = rgb * 256 + part, cube * 6 + math.floor(part / 51 + 0.5)
    end
    vim.api.nvim_set_hl(0, "VibingGradient" .. shade, { fg = rgb, ctermfg = 16 + cube })
  end
end

---@return integer[]
function H.running_windows()
  return vim.tbl_filter(function(win)
    local buf = vim.api.nvim_win_get_buf(win)
    return chats.get(buf) ~= nil and status.get(buf).state == "running"
  end, vim.api.nvim_list_wins())
end

---Gives the line numbers of a chat's window the current shade, or their own colour back.
---@param win integer
function M.tint(win)
  local wo = vim.wo[win][0]
  local running = status.get(vim.api.nvim_win_get_buf(win)).state == "running"
  local shade = running and (wo.number or wo.relativenumber) and H.shade()
  local value = wo.winhighlight:gsub(",LineNr:VibingGradient%d+", "") .. (shade and ",LineNr:" .. shade or "")
  if value ~= wo.winhighlight and not vim.startswith(value, ",") then
    wo.winhighlight = value
  end
end

function H.advance()
  local windows = H.running_windows()
  step = step + 1
  if timer and not windows[1] then
    timer:close()
    timer = nil
  end
  for _, win in ipairs(windows) do
    M.tint(win)
    vim.api.nvim_win_call(win, vim.cmd.redrawstatus)
  end
end

return M
