---The picker: actions on the left, and an instruction on the right.
local dialog = require("vibing.dialog")

local M = {}

local CHOICES = {
  { "fix", "Fix what is wrong" },
  { "feat", "Implement it" },
  { "explain", "Explain, change nothing" },
  { "refactor", "Make it clearer" },
  { "test", "Write tests" },
  { "free", "Only the instruction" },
}

local LIST_WIDTH = 34

---@param on_pick fun(order: vibing.Order?) Called once, with nothing for a cancel.
function M.open(on_pick)
  if vim.fn.getcmdwintype() ~= "" then
    require("vibing.notify").error("Name an action, or leave the command-line window first")
    return on_pick(nil)
  end
  local origin, width = vim.api.nvim_get_current_win(), math.min(vim.o.columns, 90)
  local left = math.min(LIST_WIDTH, math.floor(width / 2) - 2)
  local row, col = math.max(math.floor((vim.o.lines - #CHOICES) / 2) - 2, 0), math.floor((vim.o.columns - width) / 2)
  local box = { row = row, col = col + left + 2, width = math.max(width - left - 4, 1), height = #CHOICES }
  local input, input_win = dialog.open(box, { title = "Instruction", footer = "<Tab> other pane" })
  -- A completion menu would take <CR> and <Tab> for itself.
  vim.b[input].completion, vim.b[input].minicompletion_disable = false, true
  if package.loaded.cmp then
    require("cmp").setup.buffer({ enabled = false })
  end
  box = { row = row, col = col, width = math.max(left, 1), height = #CHOICES }
  local lines = vim.tbl_map(function(choice)
    return (" %-9s%s"):format(unpack(choice))
  end, CHOICES)
  local list, list_win = dialog.open(box, { title = "Action", footer = "<CR> run  <Esc> cancel" }, lines)
  vim.bo[list].modifiable, vim.wo[list_win][0].cursorline, vim.wo[list_win][0].wrap = false, true, false

  local group = vim.api.nvim_create_augroup("vibing.inline.picker", {})
  ---@param order vibing.Order?
  local function close(order)
    vim.api.nvim_del_augroup_by_id(group)
    pcall(vim.api.nvim_set_current_win, origin)
    pcall(vim.api.nvim_win_close, list_win, true)
    pcall(vim.api.nvim_win_close, input_win, true)
    on_pick(order)
  end
  vim.api.nvim_create_autocmd("WinClosed", {
    group = group,
    pattern = { tostring(list_win), tostring(input_win) },
    callback = function()
      close(nil)
    end,
  })

  local function run()
    local action = CHOICES[vim.api.nvim_win_get_cursor(list_win)[1]][1]
    local instruction = vim.trim(table.concat(vim.api.nvim_buf_get_lines(input, 0, -1, true), "\n"))
    if action == "free" and instruction == "" then
      vim.api.nvim_set_current_win(input_win)
      return vim.cmd("startinsert!")
    end
    close({ action = action, instruction = instruction })
  end
  local is_chosen = false
  vim.api.nvim_create_autocmd("CursorMoved", {
    group = group,
    buffer = list,
    callback = function()
      is_chosen = is_chosen or vim.fn.line(".") > 1
    end,
  })
  local function switch()
    local to_input = vim.api.nvim_get_current_win() == list_win
    -- Whoever goes straight to the instruction has chosen no action.
    if to_input and not is_chosen and vim.fn.line(".") == 1 then
      vim.api.nvim_win_set_cursor(list_win, { #CHOICES, 0 })
    end
    is_chosen = true
    vim.api.nvim_set_current_win(to_input and input_win or list_win)
    vim.cmd(to_input and "startinsert!" or "")
  end
  local function cancel()
    close(nil)
  end
  for key, action in pairs({
    ["<CR>"] = run,
    ["<Tab>"] = switch,
    ["<S-Tab>"] = switch,
    ["<Esc>"] = cancel,
    ["<C-c>"] = cancel,
  }) do
    for _, buf in ipairs({ list, input }) do
      vim.keymap.set("n", key, action, { buffer = buf, nowait = true })
    end
    -- Insert mode ends here, and not in the user's window, where that would move the cursor.
    vim.keymap.set("i", key, [[<C-\><C-n>]] .. key, { buffer = input, nowait = true, remap = true })
  end
end

return M
