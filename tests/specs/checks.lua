-- What the model is told after its edits, and how it finds symbols by name.
local servers = require("language_servers")
local t = require("harness")

local function edit(file, old, new)
  return { tool = "Edit", input = { file_path = file, old_string = old, new_string = new } }
end

-- Runs one reply's calls, and returns the text of each result.
local function reply(ed, ...)
  return vim.tbl_map(function(result)
    return result.text
  end, ed:turn("Go", { blocks = { ... } }, "Done."):results())
end

local PROJECTS = {
  clangd = {
    start = function(ed)
      servers.clangd(ed, { "use.c" })
      ed:cmd("let g:c_syntax_for_h = 1")
    end,
    files = { "lib.h", "use.c" },
    texts = { "int add(int a);\n", '#include "lib.h"\nint one(void) { return add(1); }\n' },
    signature = { "(int a)", "(int a, int b)" },
  },
  ["pyright-langserver"] = {
    start = servers.pyright,
    files = { "lib.py", "use.py" },
    texts = { "def add(a): return a\n", "from lib import add\nadd(1)\n" },
    signature = { "(a)", "(a, b)" },
  },
  ["typescript-language-server"] = {
    start = servers.typescript,
    files = { "lib.ts", "use.ts" },
    texts = { "export function add(a: number) { return a }\n", 'import { add } from "./lib"\nadd(1)\n' },
    signature = { "a: number", "a: number, b: number" },
  },
}

for name, project in vim.spairs(PROJECTS) do
  t.test(name .. " reports a caller that an edit breaks, though neither file is open", function(world)
    local lib, use = unpack(project.files)
    world:write(lib, project.texts[1])
    world:write(use, project.texts[2])
    local ed = world:chat()
    project.start(ed)
    -- A server's first start can take longer than an edit waits.
    servers.use(ed, "Diagnostics", { file_path = lib })
    local broken = reply(ed, edit(lib, unpack(project.signature)))[1]
    t.has(broken, "New errors:\n" .. use .. ":2: error: ")
    t.lacks(broken, "No new errors")
    t.has(reply(ed, edit(use, "add(1)", "add(2)"))[1], "Still there from your earlier edits:\n" .. use .. ":2")
    local results = reply(ed, edit(use, "add(2)", "add(2, nope)"), edit(use, "nope", "3"))
    t.eq(results[1], "Edited " .. use .. " at line 2.")
    t.has(results[2], "No new errors: " .. name .. " checked " .. use)
    t.lacks(results[2], "Still there")
    t.eq(ed:eval("len(getbufinfo({'buflisted': 1}))"), 2)
  end)
end

t.test("pyright's report holds with a new file, an error that moves, and a command's changes", function(world)
  world:write("a.py", "x = 1\ndef f():\n    return nope\n\n\ndef g():\n    return 2\n")
  world:write("lib.py", "def k(a): pass\n")
  world:write("use.py", "from lib import k\nk(1)\n")
  local ed = world:chat({ permissions = { allow = { "*", "Bash" } } })
  servers.pyright(ed)
  servers.use(ed, "Diagnostics", { file_path = "use.py" })
  local new = { tool = "Write", input = { file_path = "m.py", content = "y = 1\n" } }
  t.has(reply(ed, edit("a.py", "x = 1", "x = bad"), new)[2], "New errors:\na.py:1: error")
  local moved = reply(ed, edit("a.py", "return nope", "return 1"), edit("a.py", "return 2", "return nope"))[2]
  t.has(moved, "New errors:\na.py:7: error")
  local sed = { tool = "Bash", input = { command = "sed -i.old 's/(a)/(a, b)/' lib.py" } }
  local results = reply(ed, edit("use.py", "k(1)", "k(1, 2)"), sed)
  t.eq(results[1], "Edited use.py at line 2.")
  t.has(results[2], "No new errors: pyright-langserver checked use.py")
end)

t.test("code that a message names comes with it, once", function(world)
  world:write("shop.py", "def total_price(a):\n    return a\n")
  world:write("test_shop.py", "assert total_price(1)\n")
  world:write("private/b.py", "def total_price(CANARY1): pass\n")
  local ed = world:chat({ permissions = { deny = { "Read(private/**)" } } })
  local told = ed:turn("total_price is wrong", "Yes."):text()
  t.has(told, "shop.py:1-2 total_price\n1\tdef total_price(a):")
  t.has(told, "test_shop.py:1: assert total_price(1)")
  t.lacks(told, "CANARY1")
  t.lacks(ed:turn("Fix total_price", "No."):text(), "def total_price")
end)

-- The scripted server has a.txt open, with an old error, and does `on_change` when the file changes.
local function scripted(world, on_change)
  world:write("a.txt", "one\ntwo\n")
  local ed = world:editor()
  servers.scripted(ed, vim.empty_dict())
  ed:cmd("edit a.txt | vsplit")
  ed:lua(
    [[
    vim.wait(5000, function() return vim.lsp.get_clients()[1] end)
    local uri, on_change = vim.uri_from_bufnr(0), loadstring(...)
    function _G.publish(version, ...)
      local range = { start = { line = 0, character = 0 }, ["end"] = { line = 0, character = 1 } }
      local list = vim.tbl_map(function(it) return { range = range, severity = 1, message = it } end, { ... })
      notify("textDocument/publishDiagnostics", { uri = uri, version = version, diagnostics = list })
    end
    function _G.progress(kind)
      notify("$/progress", { token = "t", value = { kind = kind, title = "cargo check" } })
    end
    function _G.on_notify(method, params)
      if method == "textDocument/didChange" then vim.schedule(function() on_change(params.textDocument.version) end) end
    end
    publish(nil, "old")]],
    on_change
  )
  ed:chat()
  return ed
end

t.test("diagnostics about older text are not given, and late ones come with the next request", function(world)
  local ed = scripted(world, [[publish(... - 1, "old", "stale")]])
  local result = reply(ed, edit("a.txt", "two", "2"))[1]
  t.has(result, "Not checked for sure: scripted has said nothing about a.txt")
  t.eq({ result:find("stale"), result:find("No new errors") }, {})
  ed:lua([[publish(nil, "old", "late")]])
  local told = ed:turn("And?", "Oh."):text()
  t.has(told, "arrived after the last check:\na.txt:1: error: late\n</editor>")
  t.has(ed:text(), "a.txt:1: error: late")
  t.lacks(ed:turn("And now?", "Nothing."):text(), "late")
end)

t.test("a check waits for work that starts after the server's first answer", function(world)
  local ed = scripted(
    world,
    [[
    publish(..., "old")
    vim.defer_fn(function() progress("begin") end, 50)
    vim.defer_fn(function() publish(nil, "old", "mismatched types") progress("end") end, 900)]]
  )
  local result = reply(ed, edit("a.txt", "two", "2"))[1]
  t.has(result, "New errors:\na.txt:1: error: mismatched types\nscripted checked a.txt.\nErrors from before")
end)

t.test("errors that the user makes afterwards are not put down to the model", function(world)
  local ed = scripted(world, [[publish(..., "old", _G.typo)]])
  t.has(reply(ed, edit("a.txt", "two", "2"))[1], "No new errors: scripted checked a.txt.")
  ed:lua([[_G.typo = "typo"; vim.fn.appendbufline("a.txt", "$", "mine")]])
  local told = ed:turn("And?", "Oh."):text()
  t.has(told, " 2\n+mine")
  t.lacks(told, "typo")
end)

t.test("a file with no server is said to be unchecked, and a secret one is never loaded", function(world)
  world:write("a.md", "one\n")
  world:write("key.py", "key = 'ghp_" .. ("aB3dE6gH9"):rep(4) .. "'\n")
  local ed = world:chat({ permissions = { mode = "bypassPermissions" } })
  t.has(reply(ed, edit("a.md", "one", "1"))[1], "Not checked (no language server): a.md.")
  local results = reply(ed, { tool = "Read", input = { file_path = "key.py" } }, edit("key.py", "key =", "name ="))
  t.has(results[2], "A parser found no new syntax errors in key.py")
  t.eq(ed:eval("bufexists('key.py')"), 0)
end)

t.test("reading a file starts its server, and Lsp needs only a name", function(world)
  world:write(
    "shop.py",
    "class Shelf:\n    def count(self):\n        total = 1\n        return total\n\ndef count(): pass\n"
  )
  world:write("use.py", "from shop import Shelf\ndef main():\n    Shelf().count()\n")
  local ed = world:chat()
  local function lsp(operation, symbol, more)
    return (servers.use(ed, "Lsp", vim.tbl_extend("error", { operation = operation, symbol = symbol }, more or {})))
  end
  t.has(lsp("references", "Shelf.count"), "use.py:3: Shelf().count()\n[No language server could answer")
  ed:cmd("bwipeout shop.py")
  servers.pyright(ed)
  servers.use(ed, "Read", { file_path = "use.py" })
  t.wait("the server to start", function()
    return ed:lua("return vim.lsp.get_clients()[1] ~= nil")
  end)
  t.has(lsp("references", "Shelf.count"), "use.py:3: Shelf().count()  (in main)")
  t.has(lsp("definition", "Shelf.count"), "shop.py:2-4 Shelf.count\n2\t    def count(self):\n3\t        total = 1")
  t.eq(lsp("document_symbols", nil, { file_path = "shop.py" }), "1-4 class Shelf\n  2-4 method count\n6 function count")
  t.has(
    lsp("rename", "count", { new_name = "size" }),
    "which `count` you mean:\nshop.py:2 Shelf.count (function)\nshop.py:6 count"
  )
  t.has(
    lsp("rename", "Shelf.count", { new_name = "size" }),
    "No new errors: pyright-langserver checked shop.py, use.py."
  )
  t.has(world:read("use.py"), "Shelf().size()")
end)

t.test("the first question to typescript-language-server covers the whole project", function(world)
  world:write("lib.ts", "export function add() {}\n")
  world:write("use.ts", 'import { add } from "./lib"\nadd()\n')
  local ed = world:chat()
  servers.typescript(ed)
  t.has(servers.use(ed, "Lsp", { operation = "references", symbol = "add" }), "use.ts:2: add()")
end)

t.test("a message says where the user is, within the read rules", function(world)
  world:write("a.py", "class Shelf:\n    def count(self):\n        return total\n")
  world:write("private.py", "def CANARY1(): pass\n")
  world:commit()
  world:git("checkout", "-q", "-b", "topic")
  local ed = world:editor({ permissions = { deny = { "Read(private.py)" } } })
  ed:cmd("edit a.py")
  ed:keys("G$viw<Esc>")
  ed:chat("right")
  local told = ed:turn("Why?", "So."):text()
  t.has(told, 'The cursor is at a.py:3, in Shelf.count (lines 2-3)\nSelected: lines 3-3: "total"')
  t.has(told, "Branch: topic")
  t.eq(#told < 500, true)
  ed:keys("<C-w>pgg<C-w>p")
  t.has(ed:turn("And?", "So."):text(), "a.py:1, in Shelf (lines 1-3)\n</editor>")
  ed:keys("<C-w>p:edit private.py<CR>V<Esc><C-w>p")
  told = ed:turn("And here?", "So."):text()
  t.eq({ told:find("CANARY1"), told:find("private") }, {})
end)
