local t = require("harness")

local function system(request)
  return vim.json.encode(request.body.system):gsub("\\/", "/")
end

local function refused(world, ed, message, words)
  local before = #world.server.requests
  ed:turn(message)
  t.has(ed:text(), words)
  t.eq({ ed:draft(), #world.server.requests }, { message, before })
  ed:cmd([[?^## User?+1,$ delete]])
end

t.test("files, ranges and folders are attached, unsaved text included", function(world)
  world:write("a.txt", "one\ntwo\nthree\n")
  world:write("b c.txt", "on disk\n")
  world:write("src/inside.rs", "")
  local ed = world:editor()
  ed:cmd("edit b\\ c.txt | call setline(1, 'unsaved')")
  ed:chat()
  local text = ed:turn('See @file:a.txt:L2-L2, @file:"b c.txt" and @file:src.', "Seen."):text()
  t.has(text, ">\ntwo\n<")
  t.has(text, "unsaved")
  t.has(text, "inside.rs")
end)

t.test("a mention that cannot be attached stops the send, and keeps the draft", function(world)
  world:write("big.txt", string.rep("x\n", 400000))
  world:write("a.txt", "one\n")
  local ed = world:chat()
  refused(world, ed, "See @file:none.txt", "no such file")
  refused(world, ed, "See @file:big.txt", "the limit is 512 KB")
  refused(world, ed, "See @file:a.txt:L5-L9", "no such lines")
  refused(world, ed, "Use @agent:nobody", "no such agent")
  refused(world, ed, "/nonsense now", "Unknown command /nonsense")
  t.eq(ed:turn("/etc/hosts is wrong", "Is it?"):texts(), { "/etc/hosts is wrong" })
end)

t.test("the context list is shown in the draft, in the order that the option says", function(world)
  world:write("a.txt", "alpha\nbeta\n")
  world:write("b.txt", "gamma\n")
  for position, list in pairs({ append = "@file:a.txt:L2-L2, @file:b.txt", prepend = "@file:b.txt, @file:a.txt:L2-L2" }) do
    local ed = world:editor({ chat = { context_position = position } })
    ed:cmd("edit a.txt | 2VibingContext")
    ed:chat()
    ed:type("Half typed")
    ed:will_pick("b.txt")
    ed:keys("<C-a>")
    ed:wait_text("Context: " .. list .. "\n\nHalf typed")
    local request = ed:turn("", "Seen.")
    t.has(request:text(), ">\nbeta\n<")
    t.has(request:text(), "gamma")
    t.lacks(request:text(), "Context:")
    t.eq(ed:draft(), "")
  end
end)

t.test("the context list can be cleared, and takes oil.nvim entries", function(world)
  world:write("a.txt", "alpha\n")
  local ed = world:editor()
  local chat = ed:chat("right")
  ed:turn("/context a.txt")
  ed:turn("/clear")
  t.eq(ed:draft(), "")
  ed:lua([[
    package.loaded.oil = {
      get_current_dir = function() return vim.fn.getcwd() .. "/" end,
      get_entry_on_line = function() return { name = "a.txt" } end,
    }
    vim.cmd("wincmd p | set filetype=oil | VibingContext")]])
  ed:wait_text("Context: @file:a.txt", chat)
  ed:cmd("VibingClearContext")
  ed:wait_text("Nothing is attached", chat)
  t.eq(ed:draft(chat), "")
end)

t.test("the quickfix list, the diagnostics and the diff can be mentioned, under the read rules", function(world)
  world:write("a.txt", "old\n")
  world:write("hidden.txt", "old\n")
  world:commit()
  world:write("a.txt", "changed\n")
  world:write("hidden.txt", "CANARY1\n")
  local ed = world:editor({ permissions = { deny = { "Read(hidden.txt)" } } })
  ed:lua([[
    for name, text in pairs({ ["a.txt"] = "is wrong", ["hidden.txt"] = "CANARY1" }) do
      vim.cmd.edit(name)
      vim.fn.setqflist({ { filename = name, lnum = 1, text = "build " .. text } }, "a")
      vim.diagnostic.set(vim.api.nvim_create_namespace("t"), 0, { { lnum = 0, col = 0, message = "type " .. text } })
    end]])
  ed:chat()
  local request = ed:turn("Fix @quickfix @diagnostics @diff", "Yes.")
  t.has(request:text(), "a.txt:1: build is wrong")
  t.has(request:text(), "a.txt:1: error: type is wrong")
  t.has(request:text(), "+changed")
  t.lacks(request:json(), "CANARY1")
  t.lacks(request:text():match("Open files[^\n]*"), "hidden.txt")
end)

t.test("open files are named unless auto_context is off", function(world)
  for auto, expected in pairs({ [true] = 1, [false] = 0 }) do
    local ed = world:editor({ chat = { auto_context = auto } })
    ed:cmd("edit open.txt")
    ed:chat()
    t.eq(t.count(ed:turn("Hello", "Hi."):json(), "open.txt"), expected)
  end
end)

t.test("instruction files are loaded with their imports, and the user sees that", function(world)
  world:write(world.home .. "/.claude/CLAUDE.md", "USER RULE")
  world:write(world.home .. "/private.txt", "CANARY1")
  world:write("CLAUDE.md", "\239\187\191PROJECT RULE\r\n@docs/more.md, @~/private.txt `@docs/code.md` @nobody\r\n")
  world:write("docs/more.md", "IMPORTED RULE")
  world:write("docs/code.md", "NOT IMPORTED")
  world:write("AGENTS.md", "NOT BESIDE CLAUDE")
  world:write(".claude/rules/always.md", "STANDING RULE")
  world:write(".claude/rules/rust.md", "---\npaths: ['**/*.rs']\n---\nRUST RULE")
  world:write(".vibing/system-prompt.md", "OWN PROMPT")
  world:write("src/CLAUDE.md", "FOLDER RULE")
  world:write("src/a.rs", "fn a() {}\n")
  local ed = world:chat()
  local request = ed:turn("Go", t.call("Read", { file_path = "src/a.rs" }), "Done.")
  for _, rule in ipairs({ "USER RULE", "PROJECT RULE", "IMPORTED RULE", "STANDING RULE", "OWN PROMPT" }) do
    t.has(system(request), rule)
  end
  for _, absent in ipairs({ "CANARY1", "NOT ", "RUST RULE" }) do
    t.lacks(world.server.requests[1]:json(), absent)
  end
  t.has(request:text(), "FOLDER RULE")
  t.has(request:text(), "RUST RULE")
  t.has(ed:text():match("◇ Attached [^\n]*"), " CLAUDE.md")
end)

t.test("AGENTS.md serves where there is no CLAUDE.md", function(world)
  world:write("AGENTS.md", "AGENTS RULE")
  t.has(system(world:chat():turn("Go", "Done.")), "AGENTS RULE")
end)

t.test("an import cycle or a broken skill stops one send, and says why", function(world)
  world:write("CLAUDE.md", "@a.md")
  world:write("a.md", "@CLAUDE.md")
  local ed = world:chat()
  refused(world, ed, "Hello", "cycle: CLAUDE.md → a.md → CLAUDE.md")
  world:write(".claude/skills/bad/SKILL.md", "---\nname: [oops\n---\nBody")
  refused(world, ed, "Hello", "SKILL.md is broken")
  refused(world, ed, "/bad", "SKILL.md is broken")
  t.eq(ed:turn("Hello", "Hi."):texts(), { "Hello" })
end)

t.test("commands expand with their arguments, and the model can load skills", function(world)
  world:write(
    ".claude/commands/review.md",
    "---\r\nargument-hint: [file] [why]\r\ndescription: Use when: asked\r\n---\r\nReview $0 for $1 ($ARGUMENTS) at $5."
  )
  world:write(".claude/skills/deploy/SKILL.md", "---\ndescription: How we ship\n---\nSHIP LIKE THIS")
  world:write(".claude/skills/manual/SKILL.md", "---\ndisable-model-invocation: true\n---\nBY HAND")
  local ed = world:chat()
  local request = ed:turn(
    "/review a.rs speed",
    { blocks = { { tool = "Skill", input = { skill = "deploy" } }, { tool = "Skill", input = { skill = "manual" } } } },
    "Done."
  )
  t.eq(request:texts()[1], "Review a.rs for speed (a.rs speed) at $5.")
  t.has(system(request), "deploy: How we ship")
  t.has(request:results()[1].text, "SHIP LIKE THIS")
  t.lacks(request:json(), "BY HAND")
  t.has(ed:text(), "\n/review a.rs speed\n")
end)

t.test("the language comes from the options, and the frontmatter beats it", function(world)
  local ed = world:chat({ language = { default = "de", chat = "ja" } })
  t.has(ed:turn("Hello", "Hi."):text(), "Reply in Japanese")
  ed:cmd("call append(1, 'language: fr')")
  t.has(ed:turn("Hello", "Hi."):text(), "Reply in French")
end)

t.test("notes are recalled in later chats for as long as they hold", function(world)
  local ed = world:chat({ permissions = { allow = { "Memory" } } })
  local function note(input)
    return { tool = "Memory", input = input }
  end
  local saved = ed:turn("Remember", {
    blocks = {
      note({ operation = "save", text = "FOR GOOD" }),
      note({ operation = "save", text = "THIS CHAT", scope = "chat" }),
      note({ operation = "save", text = "TWO DAYS", scope = "days", days = 2 }),
      note({ operation = "save", text = "A MISTAKE" }),
      note({ operation = "forget", text = "MISTAKE" }),
    },
  }, "Noted.")
  local path = saved:results()[1].text
  world:write(path, world:read(path) .. "- LONG AGO <!-- until 2020-01-01 -->\r\n- BY THE USER")
  ed:chat()
  local recalled = system(ed:turn("Hello", "Hi."))
  t.has(recalled, "- FOR GOOD\\n- TWO DAYS\\n- BY THE USER")
end)

t.test("a file that may not be read cannot be attached", function(world)
  world:write(".env", "CANARY1\n")
  local ed = world:chat({ permissions = { deny = { "Read(.env)" } } })
  ed:turn("/context .env")
  ed:turn("What is in it?")
  t.has(ed:text():match("%*%*Error:[^\n]*"), "Read(.env)")
  t.eq(world.server:last(), nil)
end)

t.test("the model is steered to the language servers unless that is turned off", function(world)
  for wanted, expected in pairs({ [true] = 1, [false] = 0 }) do
    local request = world:chat({ agent = { prioritize_vibing_lsp = wanted } }):turn("Hello", "Hi.")
    t.eq(t.count(system(request), "use the Lsp tool"), expected)
  end
end)
