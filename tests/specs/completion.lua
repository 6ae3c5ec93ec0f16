local t = require("harness")

local function menu(ed)
  return ed:eval("pumvisible() ? map(complete_info(['items']).items, 'v:val.word') : []")
end

local function wait_menu(ed, first)
  return t.wait(first .. " at the top of the menu", function()
    local words = menu(ed)
    return words[1] == first and words
  end)
end

-- Types a fresh draft, and waits for the menu.
local function offered(ed, keys, first)
  ed:keys("<Esc>GS" .. keys)
  return wait_menu(ed, first)
end

t.test("slash commands are offered as they are typed, and nothing is inserted until one is chosen", function(world)
  world:write(".claude/commands/review.md", "---\ndescription: Review it\n---\nReview $ARGUMENTS\n")
  local ed = world:chat()
  ed:lua([[require("vibing").register_skill({ name = "rename", handler = print })]])
  t.eq(offered(ed, "/re", "/retry"), { "/retry", "/reset", "/rename", "/review" })
  t.eq({ ed:draft(), ed:eval("&g:completeopt"):find("noselect") }, { "/re" })
  ed:keys("v")
  wait_menu(ed, "/review")
  ed:keys("<C-n><C-y>")
  t.eq(ed:draft(), "/review")
  t.eq(offered(ed, "/mode ", "code"), { "code", "plan", "explore", "auto" })
  offered(ed, "/model op", "opus")
  ed:keys("<CR>next")
  t.eq(ed:draft(), "/model op\nnext")
end)

t.test("mentions and paths are offered, without what git ignores", function(world)
  for _, name in ipairs({ "src/main.rs", "src/domain/user.rs", "my notes.txt", "build/main.o", "日本語.md" }) do
    world:write(name, "")
  end
  world:write(".gitignore", "build\n")
  world:write(".claude/agents/tester.md", "Runs the tests\n")
  local ed = world:chat()
  t.eq(
    offered(ed, "See @", "@file:"),
    { "@file:", "@agent:", "@buffer", "@selection", "@terminal", "@diagnostics", "@quickfix", "@diff" }
  )
  t.eq(
    offered(ed, "@MAIN", "@file:src/main.rs"),
    { "@file:src/main.rs", "@file:src/domain/", "@file:src/domain/user.rs" }
  )
  offered(ed, "@file:sdu", "@file:src/domain/user.rs")
  offered(ed, "@notes", '@file:"my notes.txt"')
  offered(ed, "@file:./build/", "@file:./build/main.o")
  offered(ed, "@agent:", "@agent:tester")
  t.eq(offered(ed, "/cwd sr", "src/"), { "src/", "src/domain/" })
  offered(ed, "これ@日本", "@file:日本語.md")
  ed:keys("<C-n>")
  t.eq(ed:draft(), "これ@file:日本語.md")
end)

t.test("a file that is created later is offered too", function(world)
  local ed = world:chat()
  offered(ed, "@q", "@quickfix")
  world:write("quota.txt", "")
  t.wait("the new file", function()
    ed:keys("<Esc>GS@quo")
    vim.wait(100)
    return menu(ed)[1] == "@file:quota.txt"
  end)
end)

t.test("frontmatter keys and values are offered, also on CTRL-X CTRL-O", function(world)
  local ed = world:chat()
  ed:keys("ggzo/^mode:<CR>wwC")
  wait_menu(ed, "code")
  ed:keys("code<Esc>oeff")
  wait_menu(ed, "effort:")
  ed:keys("<C-n> x")
  wait_menu(ed, "xhigh")
  ed:keys("<C-e><C-x><C-o>")
  wait_menu(ed, "xhigh")
  ed:keys("<Esc>/- Skill<CR>wCWeb")
  t.eq(wait_menu(ed, "WebFetch"), { "WebFetch", "WebSearch" })
end)

t.test("the source of completion plugins replaces what was typed, and offers nothing in prose", function(world)
  local ed = world:chat()
  local function items(text)
    ed:keys("<Esc>GS" .. text)
    ed:lua(
      [[_G.got = nil
      require("vibing.completion.blink").new():get_completions({}, function(response) _G.got = response.items end)]]
    )
    return t.wait("the items", function()
      return ed:lua("return _G.got")
    end)
  end
  local edit = items("é @qui")[1].textEdit
  t.eq({ edit.newText, edit.range.start.character, edit.range["end"].character }, { "@quickfix", 3, 7 })
  t.eq(items("mail me@diff"), {})
  t.eq(items("text<CR>/re"), {})
end)

t.test(":VibingSlashCommands begins the draft with the command that is picked", function(world)
  local ed = world:chat()
  ed:lua([[vim.ui.select = function(items, opts, choose)
    choose(vim.iter(items):find(function(item) return opts.format_item(item):find("^/tag") end))
  end]])
  ed:cmd("VibingSlashCommands")
  ed:wait_text("/tag")
  ed:keys("aurgent<Esc><CR>")
  ed:wait_text("Tags: urgent")
  ed:cmd("VibingCopyUnsentUserHeader")
  t.eq(ed:eval('@"'), "## User <!-- unsent -->")
end)
