-- lazy.nvim runs this by itself, in a coroutine. Unlike `build = "./build.sh"`, for which it waits two minutes, this
-- is waited for however long a first build takes.
local script = vim.fn.fnamemodify(debug.getinfo(1, "S").source:sub(2), ":p:h") .. "/build.sh"
local output, result = "", nil

vim.system({ script }, {
  stderr = function(_, text)
    output = (output .. (text or "")):sub(-2000)
  end,
}, function(completed)
  result = completed
end)

while not result do
  coroutine.yield({ msg = vim.trim(output:match("([^\n]*)\n?$")), level = vim.log.levels.TRACE })
end
if result.code ~= 0 then
  error(output, 0)
end
