---Floats that take the focus, and the prompts of `vim.ui`. They open only when the user has asked for them.
local layout = require("vibing.layout")

local M = {}

local WIDEST = 100

---@alias vibing.Labels { title: string, footer: string }

---Opens and enters a float on a scratch buffer that goes with it.
---@param box vibing.Box Without its border.
---@param labels vibing.Labels
---@param lines? string[]
---@return integer buf
---@return integer win
function M.open(box, labels, lines)
  local buf, border = vim.api.nvim_create_buf(false, true), layout.border()
  vim.api.nvim_buf_set_lines(buf, 0, -1, true, lines or {})
  vim.bo[buf].bufhidden = "wipe"
  local win = vim.api.nvim_open_win(
    buf,
    true,
    vim.tbl_extend("error", box, {
      relative = "editor",
      style = "minimal",
      -- The labels stand in the border.
      border = (border == "none" or border == "shadow") and "solid" or border,
      title = (" %s "):format(labels.title),
      footer = { { (" %s "):format(labels.footer), "Comment" } },
    })
  )
  local wo = vim.wo[win][0]
  wo.winfixbuf, wo.wrap, wo.linebreak, wo.foldenable = true, true, true, false
  return buf, win
end

---@param buf integer
---@param keys string[]
function M.close_on(buf, keys)
  for _, key in ipairs(keys) do
    vim.keymap.set("n", key, "<Cmd>close<CR>", { buffer = buf, nowait = true, desc = "Close" })
  end
end

---Shows `lines` in a float that fits them, until it is left or closed with `q` or `<Esc>`.
---@param lines string[]
---@param labels vibing.Labels
---@return integer buf
function M.show(lines, labels)
  local width = vim.iter({ lines, labels.title .. "  ", labels.footer .. "  " }):flatten():fold(2, function(most, line)
    return math.min(math.max(most, vim.fn.strdisplaywidth(line)), WIDEST)
  end)
  local buf, win = M.open(layout.centred(width, 2), labels, lines)
  vim.bo[buf].modifiable, vim.wo[win][0].breakindent = false, true
  local box = layout.centred(width, math.max(vim.api.nvim_win_text_height(win, {}).all, 2))
  vim.api.nvim_win_set_config(win, vim.tbl_extend("error", box, { relative = "editor" }))
  M.close_on(buf, { "q", "<Esc>" })
  vim.api.nvim_create_autocmd("WinLeave", {
    buffer = buf,
    once = true,
    callback = vim.schedule_wrap(function()
      pcall(vim.api.nvim_win_close, win, true)
    end),
  })
  return buf
end

---Lists keys, each with what it does.
---@param keys { [1]: string, [2]: string }[]
---@param topic string Of the help.
function M.keys(keys, topic)
  local lines = vim.tbl_map(function(key)
    return (" %-7s  %s "):format(key[1], key[2])
  end, keys)
  M.close_on(M.show(lines, { title = "Keys", footer = ":help " .. topic }), { "g?" })
  vim.cmd([[highlight default link VibingKey Special | syntax match VibingKey /^ \S\+\%( \S\+\)\=/]])
end

---`vim.ui.select()`, with no call for a cancel. The built-in menu blocks, so it opens once the server's messages have
---been handled. It would also stay on the screen, and end in a hit-enter prompt.
---@generic T
---@param items T[]
---@param opts { prompt: string, kind?: string, format_item: fun(item: T): string }
---@param on_choice fun(item: T)
function M.select(items, opts, on_choice)
  vim.schedule(function()
    vim.cmd.redraw()
    vim.ui.select(items, opts, function(item)
      vim.cmd.redraw()
      if item then
        on_choice(item)
      end
    end)
  end)
end

---@alias vibing.Choice { label: string, act: fun() }

---@param label string
---@param action function
---@param ... any Its arguments.
---@return vibing.Choice
function M.choice(label, action, ...)
  local arguments = vim.F.pack_len(...)
  return {
    label = label,
    act = function()
      action(vim.F.unpack_len(arguments))
    end,
  }
end

---@param prompt string
---@param choices vibing.Choice[]
function M.menu(prompt, choices)
  local function label(choice)
    return choice.label
  end
  M.select(choices, { prompt = prompt, format_item = label }, function(choice)
    choice.act()
  end)
end

---`vim.ui.input()`, with no call for a cancel. The built-in prompt would stay on the command line, as if it still asked.
---@param opts { prompt: string, default?: string, completion?: string }
---@param on_text fun(text: string)
function M.input(opts, on_text)
  vim.ui.input(opts, function(text)
    vim.api.nvim_echo({ { "" } }, false, {})
    if text then
      on_text(text)
    end
  end)
end

return M
