-- The demo of scripts/try. Only the model is scripted: the daemon, the tools and the review are real.
vim.opt.runtimepath:prepend(vim.env.VIBING_ROOT)
vim.cmd("silent! helptags " .. vim.fn.fnameescape(vim.env.VIBING_ROOT .. "/doc"))
vim.o.number = true
vim.o.tabline, vim.o.showtabline = " DEMO: a scripted model, not Claude. Press Enter to send, and :qa! to leave.", 2

local function reply(...)
  return { blocks = { ... }, chunk = 6, pace = 0.015 }
end

local script = {
  { blocks = { "Why the kettle boils too fast" }, side = true, ["repeat"] = true },
  reply(
    { thinking = "Seventeen seconds is about a tenth of the real time, which points to a unit." },
    "That is about ten times too fast. I'll look at the calculation.",
    { tool = "Grep", input = { pattern = "seconds_to_boil" } },
    { tool = "Read", input = { file_path = "kettle.py" } }
  ),
  reply({
    tool = "Edit",
    input = { file_path = "kettle.py", old_string = "litres * 100", new_string = "litres * 1000" },
  }),
  reply(
    "A litre of water is **1000** grams, and `seconds_to_boil` had 100:\n\n```python\ngrams = litres * 1000\n```\n\n"
      .. "It now takes 167 s. The change is marked in the file: `dp` on it accepts, and `do` rejects."
  ),
  {
    blocks = { "The script ends here. Set `ANTHROPIC_API_KEY` and run `scripts/try` again to talk to Claude." },
    ["repeat"] = true,
  },
}

local function open_chat(url)
  vim.env.ANTHROPIC_BASE_URL, vim.env.ANTHROPIC_API_KEY = url, "demo"
  require("vibing").setup({ chat = { window = { width = 0.55 } } })
  vim.cmd("VibingChat right")
  vim.api.nvim_set_current_line("kettle.py says that a litre boils in 17 seconds. Find out why, and fix it.")
end

vim.api.nvim_create_autocmd("VimEnter", {
  callback = function()
    local server = vim.fn.jobstart({ vim.env.VIBING_SERVER }, {
      on_stdout = function(_, lines)
        local url = lines[1]:match('^{"url":"(.-)"')
        if url then
          open_chat(url)
        end
      end,
    })
    vim.fn.chansend(server, vim.json.encode({ add = script }) .. "\n")
  end,
})
