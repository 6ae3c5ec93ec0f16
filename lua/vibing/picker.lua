---Picking a file or a chat. With snacks.nvim or telescope.nvim there is a preview, and else `vim.ui.select()`.
local M = {}
local H = {}

---@alias vibing.PickerItem { label: string, path: string, row: integer? }

---@class vibing.Picker
---@field title string
---@field kind string
---@field items vibing.PickerItem[]
---@field has_files boolean Whether each item's path can be previewed.
---@field query? string What `items` were found for.
---@field search? fun(query: string, on_found: fun(items: vibing.PickerItem[])) In place of filtering by label.

---@return fun(picker: vibing.Picker, on_choice: fun(item: vibing.PickerItem))?
function H.plugin()
  local has_snacks, snacks = pcall(require, "snacks")
  -- Many have snacks.nvim for its other parts, and pick with telescope.nvim.
  local prefers_snacks = has_snacks and vim.tbl_get(snacks.config.picker or {}, "enabled")
  return not prefers_snacks and pcall(require, "telescope") and H.telescope or has_snacks and H.snacks or nil
end

---Whether a long list can be narrowed by typing.
---@return boolean
function M.can_filter()
  return H.plugin() ~= nil or not debug.getinfo(vim.ui.select, "S").source:find("vim/ui")
end

---@param picker vibing.Picker
---@param on_choice fun(item: vibing.PickerItem)
function M.open(picker, on_choice)
  local plugin = picker.has_files and H.plugin()
  if plugin then
    return plugin(picker, on_choice)
  end
  local function label(item)
    return item.label
  end
  require("vibing.dialog").select(
    picker.items,
    { prompt = picker.title, kind = picker.kind, format_item = label },
    on_choice
  )
end

---Searches if `query` is new, and calls `redraw` once `picker.items` are its results.
---@param picker vibing.Picker
---@param query string
---@param redraw fun()
function H.search(picker, query, redraw)
  if picker.search and query ~= picker.query then
    picker.query = query
    picker.search(query, function(items)
      if query == picker.query then
        picker.items = items
        redraw()
      end
    end)
  end
end

---@param picker vibing.Picker
---@param on_choice fun(item: vibing.PickerItem)
function H.snacks(picker, on_choice)
  local origin = vim.api.nvim_get_current_win()
  require("snacks").picker.pick({
    title = picker.title,
    live = picker.search ~= nil,
    search = picker.query,
    show_empty = true,
    format = "text",
    preview = "file",
    finder = function(_, context)
      H.search(picker, context.filter.search, function()
        context.picker:find()
      end)
      return vim.tbl_map(function(item)
        return { text = item.label, file = item.path, pos = item.row and { item.row + 1, 0 }, choice = item }
      end, picker.items)
    end,
    confirm = function(window, item)
      window:close()
      if item then
        vim.schedule(function()
          -- It goes to a window with a file, which a chat is not.
          pcall(vim.api.nvim_set_current_win, origin)
          on_choice(item.choice)
        end)
      end
    end,
  })
end

---@param picker vibing.Picker
---@param on_choice fun(item: vibing.PickerItem)
function H.telescope(picker, on_choice)
  local actions, settings = require("telescope.actions"), require("telescope.config").values
  local function finder()
    return require("telescope.finders").new_table({
      results = picker.items,
      entry_maker = function(item)
        return { value = item, display = item.label, ordinal = item.label, path = item.path, lnum = (item.row or 0) + 1 }
      end,
    })
  end
  local window
  window = require("telescope.pickers").new({}, {
    prompt_title = picker.title,
    default_text = picker.query,
    finder = finder(),
    sorter = picker.search and require("telescope.sorters").empty() or settings.generic_sorter({}),
    previewer = settings.grep_previewer({}),
    on_input_filter_cb = function(query)
      H.search(picker, query, function()
        if vim.api.nvim_buf_is_valid(window.prompt_bufnr) then
          window:refresh(finder())
        end
      end)
    end,
    attach_mappings = function(prompt)
      actions.select_default:replace(function()
        local entry = require("telescope.actions.state").get_selected_entry()
        actions.close(prompt)
        if entry then
          on_choice(entry.value)
        end
      end)
      return true
    end,
  })
  window:find()
end

return M
