-- Language servers for the editor in a test: the real ones, and one that answers as it is told.
local t = require("harness")

local M = {}

local function on_filetype(ed, filetype, command)
  ed:lua(
    [[local filetype, command, root = ...
    vim.api.nvim_create_autocmd("FileType", { pattern = filetype, callback = function(event)
      vim.lsp.start({ name = vim.fs.basename(command[1]), cmd = command, root_dir = root }, { bufnr = event.buf })
    end })]],
    filetype,
    command,
    ed.world.project
  )
end

function M.lua(ed)
  local scratch = ed.world.folder .. "/tmp"
  local program = t.root .. "/.tools/lint/bin/lua-language-server"
  on_filetype(ed, "lua", { program, "--logpath=" .. scratch, "--metapath=" .. scratch })
end

function M.pyright(ed)
  on_filetype(ed, "python", { t.root .. "/.tools/language-servers/node_modules/.bin/pyright-langserver", "--stdio" })
end

function M.typescript(ed)
  local modules = t.root .. "/.tools/language-servers/node_modules"
  ed.world:write("tsconfig.json", "{}")
  on_filetype(ed, "typescript", { modules .. "/.bin/typescript-language-server", "--stdio" })
end

-- For the given C files, which it indexes by itself.
function M.clangd(ed, files)
  local commands = vim.tbl_map(function(file)
    return { directory = ed.world.project, file = file, arguments = { "cc", "-c", file } }
  end, files)
  ed.world:write("compile_commands.json", vim.json.encode(commands))
  on_filetype(ed, "c", { t.root .. "/.tools/clangd/bin/clangd", "--log=error", "--background-index-priority=normal" })
end

-- Serves *.txt inside the editor. It gives `_G.answers[method]`, never answers other methods, and notes what it is
-- asked in `_G.asked`. Its notifications go through `_G.notify`, and come to `_G.on_notify`.
function M.scripted(ed, answers)
  ed:lua(
    [[_G.answers, _G.asked = ..., {}
    _G.answers.initialize = { capabilities = { definitionProvider = true, referencesProvider = true,
      renameProvider = true, hoverProvider = true, textDocumentSync = 1 } }
    local function server(dispatchers)
      _G.notify = dispatchers.notification
      return {
        request = function(method, params, callback)
          _G.asked[method] = params
          if _G.answers[method] then vim.schedule(function() callback(nil, _G.answers[method]) end) end
          return true, 1
        end,
        notify = function(method, params) return (_G.on_notify or tostring)(method, params) or true end,
        is_closing = function() return _G.closed end,
        terminate = function() end,
      }
    end
    vim.api.nvim_create_autocmd("FileType", { pattern = "text", callback = function(event)
      vim.lsp.start({ name = "scripted", cmd = server, root_dir = vim.fn.getcwd() }, { bufnr = event.buf })
    end })]],
    answers
  )
end

-- Runs one tool in the current chat, and returns its text and whether it failed.
function M.use(ed, name, input)
  local result = ed:turn("Go", t.call(name, input), "Done."):results()[1]
  return result.text, result.is_error
end

-- Files f1.c to fN.c, each of which calls `add` from add.c.
function M.c_project(world, count)
  local files = { "add.c" }
  world:write("add.h", "int add(int a, int b);\n")
  world:write("add.c", '#include "add.h"\nint add(int a, int b) { return a + b; }\n')
  for n = 1, count do
    table.insert(files, ("f%d.c"):format(n))
    world:write(files[#files], ('#include "add.h"\r\nint f%d(void) {\r\n  return /* 😀 */ add(1, 2);\r\n}'):format(n))
  end
  return files
end

return M
