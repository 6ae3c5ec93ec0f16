local servers = require("language_servers")
local t = require("harness")

local function lsp(ed, operation, file, line, symbol, more)
  local input = { operation = operation, file_path = file, line = line, symbol = symbol }
  return servers.use(ed, "Lsp", vim.tbl_extend("error", input, more or {}))
end

local function range(line, first, last)
  return { start = { line = line, character = first }, ["end"] = { line = line, character = last } }
end

t.test("clangd is started, awaited and asked, and its answers quote the source", function(world)
  local ed = world:chat()
  servers.clangd(ed, servers.c_project(world, 2))
  world:write("type.c", "struct point { int x; };\nstruct point origin;\n")
  local call = "f1.c:3: return /* 😀 */ add(1, 2);"
  t.has(lsp(ed, "references", "f1.c", 3, "add"), call .. "  (in f1)\nf2.c:3: ")
  t.has(lsp(ed, "definition", "f1.c", 3, "add"), "add.c:2-2 add\n2\tint add(int a, int b) { return a + b; }")
  t.has(lsp(ed, "hover", "f1.c", 3, "add"), "int add(int a, int b)")
  t.has(lsp(ed, "incoming_calls", "add.c", 2, "add"), call .. "  (in function f1)")
  t.has(lsp(ed, "outgoing_calls", "f1.c", 2, "f1"), "(function add)")
  t.has(lsp(ed, "document_symbols", "f1.c"), "2-4 function f1")
  t.has(lsp(ed, "workspace_symbols", nil, nil, "f2"), "f2.c:2: int f2(void) {  (function f2)")
  t.has(lsp(ed, "type_definition", "type.c", 2, "origin"), "type.c:1-1 point\n1\tstruct point")
  t.has(lsp(ed, "hover", "f1.c", 2, "add"), "`add` is not on line 2: int f1(void) {")
  t.eq(ed:eval("[len(getbufinfo({'buflisted': 1})), winnr('$'), &filetype]"), { 2, 1, "vibing" })
end)

t.test("a rename in 30 files keeps their bytes and unsaved text, and one reject takes it back", function(world)
  local files = servers.c_project(world, 28)
  local ed, before = world:editor(), world:read("f9.c")
  servers.clangd(ed, files)
  ed:cmd("edit f2.c | call append(0, '// mine') | vsplit")
  local unsaved = ed:buf()
  ed:chat()
  t.has(lsp(ed, "rename", "f1.c", 3, "add", { new_name = "sum" }), "Changed 30 files")
  t.eq(world:read("f9.c"), (before:gsub("add%(", "sum(")))
  t.has(ed:text(unsaved), '// mine\n#include "add.h"\nint f2(void) {\n  return /* 😀 */ sum(1, 2);')
  t.has(world:read("f2.c"), "add(1, 2)")
  ed:cmd("VibingReject")
  ed:wait_message("Reverted 30 files")
  t.eq(world:read("f9.c"), before)
  t.has(ed:text(unsaved), '// mine\n#include "add.h"\nint f2(void) {\n  return /* 😀 */ add(1, 2);')
end)

t.test("an edit's result has the errors that it brought, and a code action mends one", function(world)
  world:write("a.c", "int old(void) { return nope; }\nint one(void) {\n  return 1;\n}\n")
  local ed = world:chat()
  servers.clangd(ed, { "a.c" })
  t.has(servers.use(ed, "Diagnostics", { file_path = "a.c" }), "a.c:1: error: Use of undeclared identifier 'nope'")
  servers.use(ed, "Read", { file_path = "a.c" })
  local result = servers.use(ed, "Edit", { file_path = "a.c", old_string = "1;", new_string = "1" })
  t.has(result, "New errors:\na.c:4: error: Expected ';'")
  t.lacks(result, "nope")
  t.has(lsp(ed, "code_action", "a.c", 3, nil, { end_line = 4 }), "insert ';'")
  t.has(lsp(ed, "code_action", "a.c", 3, nil, { end_line = 4, action = "insert ';'" }), "Changed a.c")
  t.has(world:read("a.c"), "return 1;")
  t.has(lsp(ed, "format", "a.c"), "No new errors: clangd checked a.c.")
  t.has(world:read("a.c"), "int one(void) { return 1; }")
  t.has(servers.use(ed, "Diagnostics"), "a.c:1: error")
end)

t.test("a code action that is a server's command asks, and its edit is in the ledger", function(world)
  local source = "#define ONE 1\nint x = ONE;\n"
  world:write("a.c", source)
  local ed = world:chat()
  servers.clangd(ed, { "a.c" })
  local action =
    { operation = "code_action", file_path = "a.c", line = 2, symbol = "ONE", action = "Expand macro 'ONE'" }
  world.server:add(t.call("Lsp", action), "Done.")
  ed:send("Go")
  ed:wait_text("clangd command clangd.applyTweak")
  ed:cmd("VibingApprove")
  ed:wait_text("### Modified Files\n\na.c")
  t.has(world:read("a.c"), "int x = 1;")
end)

t.test("lua-language-server renames in a file that changed behind its back, and reports an edit", function(world)
  world:write("m.lua", "local M = {}\nfunction M.greet() end\nreturn M\n")
  world:write("use.lua", 'local m = require("m")\nprint("😀", m.greet())\n')
  local ed = world:chat()
  servers.lua(ed)
  t.has(lsp(ed, "references", "m.lua", 2, "M.greet"), 'use.lua:2: print("😀", m.greet())')
  world:write("use.lua", '-- new\nlocal m = require("m")\nprint("😀", m.greet())\n')
  t.has(lsp(ed, "rename", "m.lua", 2, "greet", { new_name = "hello" }), "Changed 2 files")
  t.eq(world:read("use.lua"), '-- new\nlocal m = require("m")\nprint("😀", m.hello())\n')
  t.has(lsp(ed, "implementation", "use.lua", 3, "hello"), "m.lua:2-2 M.hello\n2\tfunction M.hello() end")
  world:write("bad.lua", "local x = = 1\n")
  t.has(servers.use(ed, "Diagnostics", { file_path = "bad.lua" }), "bad.lua:1: error")
end)

t.test("a UTF-16 server is asked about character 5, and what it finds in a denied file stays there", function(world)
  world:write("a.txt", '"😀" foo\n')
  world:write(".env", "foo CANARY1\n")
  local here, secret = vim.uri_from_fname(world:path("a.txt")), vim.uri_from_fname(world:path(".env"))
  local ed = world:chat({ permissions = { deny = { "Read(.env)" } } })
  servers.scripted(ed, {
    ["textDocument/references"] = { { uri = here, range = range(0, 5, 8) }, { uri = secret, range = range(0, 0, 3) } },
    ["textDocument/rename"] = {
      changes = {
        [here] = { { range = range(0, 5, 8), newText = "bar" } },
        [secret] = { { range = range(0, 0, 3), newText = "bar" } },
      },
    },
  })
  t.eq(lsp(ed, "references", "a.txt", 1, "foo"), 'a.txt:1: "😀" foo\n[1 in files that may not be read]')
  t.eq(ed:lua("return _G.asked['textDocument/references'].position"), { line = 0, character = 5 })
  t.has(lsp(ed, "rename", "a.txt", 1, "foo", { new_name = "bar" }), "Read(.env)")
  t.has(lsp(ed, "hover", ".env", 1, "x"), "Read(.env)")
  t.eq(world:read("a.txt"), '"😀" foo\n')
  t.lacks(world.server:last():json(), "CANARY1")
end)

t.test("a rename asks with its diff, moves a file, and yields to typing meanwhile", function(world)
  world:write("a.txt", "foo\n")
  world:write("foo.md", "text\n")
  local function uri(name)
    return vim.uri_from_fname(world:path(name))
  end
  local ed = world:chat({ permissions = { mode = "default" } })
  ed:cmd("set lines=40")
  local changes = {
    { kind = "rename", oldUri = uri("foo.md"), newUri = uri("bar.md") },
    { textDocument = { uri = uri("a.txt") }, edits = { { range = range(0, 0, 3), newText = "bar" } } },
  }
  servers.scripted(ed, { ["textDocument/rename"] = { documentChanges = changes } })
  local function rename(meanwhile)
    local input = { operation = "rename", file_path = "a.txt", line = 1, symbol = "foo", new_name = "bar" }
    world.server:add(t.call("Lsp", input), "Done.")
    ed:send("Go")
    ed:wait_text("│ +bar")
    ed:cmd(meanwhile .. "VibingApprove")
    ed:wait_state("idle")
    return world.server:last():results()[1].text
  end
  t.has(rename("call appendbufline('a.txt', 1, 'mine') | "), "Nothing was changed: a.txt was edited meanwhile")
  t.has(rename(""), "bar.md (created)\nfoo.md (deleted)")
  t.eq({ ed:text(ed:eval("bufnr('a.txt')")), world:read("bar.md"), world:read("foo.md") }, { "bar\nmine", "text\n" })
end)

t.test("a missing, unable, hung or dead server is named in an error", function(world)
  world:write("a.txt", "foo\n")
  world:write("a.py", "foo\n")
  local ed = world:chat()
  servers.scripted(ed, vim.empty_dict())
  ed:lua([[require("vibing.editor.lsp").timeout_ms = 200]])
  t.eq({ lsp(ed, "hover", "a.py", 1, "foo") }, { "No language server is attached to a.py. Use Grep and Edit.", true })
  t.has(lsp(ed, "hover", "none.txt", 1, "foo"), "none.txt does not exist")
  t.has(lsp(ed, "format", "a.txt"), "scripted has no textDocument/formatting")
  t.has(lsp(ed, "hover", "a.txt", 1, "foo"), "scripted has not answered for 0.2 s")
  ed:lua("_G.closed = true")
  t.has(lsp(ed, "hover", "a.txt", 1, "foo"), "scripted has stopped")
end)
