local chats = require("past_chats")
local t = require("harness")

local WORK = chats.text({
  {
    "2026-03-09 10:00:00",
    "Add a retry to the upload",
    table.concat({
      "⏺ Bash(cargo test)\n  ⎿  TOOL OUTPUT\n⏺ Bash(git push)\n  ⎿  ✗ refused",
      "I chose backoff because the server throttles. It works.",
      "### Modified Files\n\nsrc/upload.rs",
      "◇ 1.0k in (0% cached) · 10 out · $0.25",
    }, "\n\n"),
  },
  { "2026-03-09 11:30:00", "Document it, with API_TOKEN=abc123def456" },
}, "branch: retry\ntags: [uploads]")

local function run(world, words, opts)
  return world:run(vim.list_extend({ t.program }, vim.split(words, " ")), opts)
end

local function facts(world, words, opts)
  local result = run(world, "report " .. words .. " --no-model", opts)
  t.eq({ result.code, result.stderr }, { 0, "" })
  return result.stdout
end

local function answer(items, title)
  return { side = true, blocks = { "```json\n" .. vim.json.encode({ title = title, items = items }) .. "\n```" } }
end

local function requests(world)
  world.server:last()
  return world.server.side_requests
end

t.test("the facts are a report, with no model and with no credentials", function(world)
  local project = world.home .. "/shop"
  world:write(project .. "/.vibing/chat/a.vibing", WORK)
  local report = facts(world, "daily --date 2026-03-09", { cwd = project })
  t.eq(
    report:gsub("generated_at: [%d-]+ [%d:]+", "generated_at: NOW"),
    [[
---
type: daily-summary
vibing.report: 1
date: 2026-03-09
generated_at: NOW
total_messages: 2
total_files: 1
tags:
  - vibing
  - daily-summary
source_files:
  - "~/shop/.vibing/chat/a.vibing"
---

# Daily summary, 2026-03-09

## shop

2 turns · 1 changed file · 2 commands · $0.25 · on `retry`

### What I Did

- 10:00 Add a retry to the upload [1]
  - Changed: `src/upload.rs`
  - Ran: `cargo test`
  - Failed or refused: `git push`
- 11:30 Document it, with API_TOKEN=\[masked\] [2]

### Decisions

- I chose backoff because the server throttles. [1]

[1]: <~/shop/.vibing/chat/a.vibing#L11> "2026-03-09 10:00:00"
[2]: <~/shop/.vibing/chat/a.vibing#L30> "2026-03-09 11:30:00"
]]
  )
  local bare =
    run(world, "report daily --date 2026-03-09 --json", { cwd = project, env = { ANTHROPIC_API_KEY = false } })
  t.has(bare.stderr, "no credentials")
  t.eq(vim.json.decode(bare.stdout).turns[1].files, { "src/upload.rs" })
  t.eq(#requests(world), 0)
end)

t.test("a message belongs to its day on the user's clock, and a chat splits at midnight", function(world)
  world:write(
    ".vibing/chat/a.vibing",
    chats.text({
      { "2026-03-09 14:59:59 +00:00", "Before midnight" },
      { "2026-03-09 15:30:00 +00:00", "After midnight" },
      { "2026-03-10 23:59:00", "With no offset" },
      { "2026-03-09 08:00:00 -08:00", "From far west" },
    })
  )
  local function day(date, zone)
    local report = vim.json.decode(facts(world, "daily --json --date " .. date, { env = { TZ = zone } }))
    return vim.tbl_map(function(item)
      return item.text
    end, report.groups[1].sections[1].items)
  end
  t.eq(day("2026-03-09", "Asia/Tokyo"), { "23:59 Before midnight" })
  t.eq(day("2026-03-10", "Asia/Tokyo"), { "00:30 After midnight", "01:00 From far west", "23:59 With no offset" })
  t.eq(day("2026-03-09", "UTC"), { "14:59 Before midnight", "15:30 After midnight", "16:00 From far west" })
end)

t.test("a bad date is refused, and an empty day makes no request and no file", function(world)
  world:write(".vibing/chat/a.vibing", WORK)
  local bad = run(world, "report daily --date 2026-02-30")
  t.eq({ bad.code, bad.stdout }, { 1, "" })
  t.has(bad.stderr, "`2026-02-30` is no date")
  local ed = world:editor()
  ed:cmd("VibingDailySummary 2026-02-30")
  ed:wait_message("`2026-02-30` is no date")
  ed:cmd("VibingReport yearly")
  ed:wait_message("standup")
  ed:cmd("VibingDailySummary 2026-03-08")
  ed:wait_message("No work is recorded for 2026-03-08")
  t.eq({ #requests(world), vim.fn.isdirectory(world:path(".vibing/daily")) }, { 0, 0 })
end)

t.test("overlapping folders, links and forks count a turn once, and what is broken is named", function(world)
  local work = world.home .. "/work"
  world:write(work .. "/a/api/.vibing/chat/a.vibing", WORK)
  world:write(work .. "/a/api/.vibing/chat/fork.vibing", WORK)
  world:write(work .. "/b/api/.vibing/chat/b.md", chats.one("In the other api"))
  world:write(work .. "/b/api/.vibing/chat/broken.vibing", chats.one("With broken frontmatter", "tags: [a"))
  world:write(".vibing/chat/here.vibing", chats.one("Outside the folders"))
  assert(vim.uv.fs_symlink(work .. "/a", work .. "/again"))
  assert(vim.uv.fs_symlink(work, work .. "/b/loop"))
  assert(vim.uv.fs_symlink("nowhere", work .. "/gone.vibing"))
  local result = run(world, "report daily --no-model --date 2026-03-09 --dir ~/work --dir ~/work/a --dir ~/none")
  t.eq(result.code, 0)
  t.has(result.stdout, "total_messages: 4\n")
  t.has(result.stdout, "## a/api\n\n2 turns")
  t.has(result.stdout, "## b/api\n")
  t.lacks(result.stdout, "Outside")
  for _, name in ipairs({ "b/loop", "gone.vibing", "broken.vibing", "/none" }) do
    t.has(result.stderr, name)
  end
end)

t.test("the model's items stay only if they cite a real turn, and stay text", function(world)
  world:write(".vibing/chat/a.vibing", WORK)
  world.server:add(answer({
    { section = "What I Did", text = "Added `retry` [9] <b>\n# now", cites = { "T1", "T7", "T1" } },
    { section = "What I Did", text = "Invented", cites = { "T3" } },
    { section = "Notes", text = "Uncited" },
    { section = "Challenges & Solutions", text = "Throttled", solution = "Backoff", cites = { "T2", "T1" } },
    { section = "Next Actions", text = "Push", cites = { "T1" } },
  }))
  local ed = world:editor({ language = "ja", daily_summary = { save_dir = "~/days" } })
  ed:cmd("VibingDailySummary 2026-03-09")
  local report = ed:wait_text("# Daily summary")
  t.eq(ed:name(), world.home .. "/days/2026-03-09.md")
  t.eq(
    report:match("### What.*Push %[1%]"),
    "### What I Did\n\n- Added `retry` \\[9\\] \\<b\\> \\# now [1]\n\n"
      .. "### Challenges & Solutions\n\n- **Problem:** Throttled [2] [1]\n  - **Solution:** Backoff\n\n"
      .. "### Next Actions\n\n- [ ] Push [1]"
  )
  ed:wait_message("dropped 2 of the model's items")
  local sent = requests(world)[1]:text()
  t.has(sent, "Japanese")
  t.has(sent, "because the server throttles")
  t.lacks(sent, "TOOL OUTPUT")
  t.lacks(sent, "abc123def456")
end)

t.test("a failed run keeps the summary, and a later one is saved beside it", function(world)
  world:write(".vibing/chat/a.vibing", WORK)
  world:write(".vibing/daily/2026-03-09.md", "Mine\n")
  local ed = world:editor()
  world.server:add({ side = true, status = 400, message = "Out of credit" }, { side = true, blocks = { "Sorry." } })
  for _, problem in ipairs({ "Out of credit", "not the JSON" }) do
    ed:cmd("VibingDailySummary 2026-03-09")
    ed:wait_message(problem)
  end
  for _ = 1, 2 do
    ed:cmd("enew | VibingReport daily --date 2026-03-09 --no-model")
    ed:wait_text("# Daily summary")
  end
  t.eq(vim.fn.readdir(world:path(".vibing/daily")), { ".gitignore", "2026-03-09.md", "2026-03-09_2.md" })
  t.eq(world:read(".vibing/daily/2026-03-09.md"), "Mine\n")
end)

t.test("a report that comes while the user is typing takes no focus", function(world)
  world:write(".vibing/chat/a.vibing", WORK)
  local held = answer({ { section = "Notes", text = "Late", cites = { "T1" } } })
  world.server:add(vim.tbl_extend("force", held, { fault = { kind = "stall", after = 1 } }))
  local ed = world:editor()
  ed:cmd("VibingDailySummary 2026-03-09")
  t.wait("the request", function()
    return world.server.side_requests[1]
  end)
  t.eq(ed:status().state, "running")
  ed:type("Mine")
  world.server:release()
  ed:wait_message("Saved .vibing/daily/2026-03-09.md")
  t.eq({ ed:text(), ed:status().state }, { "Mine", "idle" })
  world:git("init", "-q")
  t.lacks(world:git("status", "--porcelain", "-uall"), "daily")
end)

t.test("a cancel stops a report, saves nothing, and leaves the next one alone", function(world)
  world:write(".vibing/chat/a.vibing", WORK)
  local prose = answer({ { section = "Notes", text = "Second try", cites = { "T1" } } })
  world.server:add(vim.tbl_extend("force", prose, { fault = { kind = "stall", after = 1 } }), prose)
  local ed = world:editor()
  ed:cmd("VibingDailySummary 2026-03-09")
  t.wait("the request", function()
    return world.server.side_requests[1]
  end)
  ed:cmd("VibingCancel")
  ed:wait_message("The report was cancelled")
  t.eq({ ed:status().state, vim.fn.isdirectory(world:path(".vibing/daily")) }, { "idle", 0 })
  ed:cmd("VibingDailySummary 2026-03-09")
  ed:wait_text("- Second try [1]")
end)

t.test("at the day's budget the facts are the report, also when it is reached on the way", function(world)
  local turns = {}
  for n = 1, 120 do
    turns[n] = { ("2026-03-09 %02d:%02d:00"):format(n / 60, n % 60), "Task " .. n, ("word "):rep(400) }
  end
  world:write(".vibing/chat/a.vibing", chats.text(turns))
  world:write(world.home .. "/.config/vibing/config.yaml", "agent: { budget: { day: 0.000001 } }")
  local part = answer({ { section = "Notes", text = "Part", cites = { "T1" } } })
  world.server:add(part, part)
  for _ = 1, 2 do
    local result = run(world, "report daily --date 2026-03-09")
    t.has(result.stdout, "- 02:00 Task 120 [120]")
    t.has(result.stderr, "agent.budget.day")
    t.eq(#requests(world), 2)
  end
end)

t.test("a chat whose lines end in CR alone is reported and found like any other", function(world)
  local function results(text)
    world:write("old/chat.md", text)
    local report = facts(world, "daily --date 2026-03-09 --dir old"):gsub("generated_at: [^\n]+", "")
    return { report, run(world, "search backoff --dir old").stdout }
  end
  t.eq(results((WORK:gsub("\n", "\r"))), results(WORK))
end)

t.test("all projects are grouped, and gf opens the turn after it has moved", function(world)
  local chat = world.home .. "/work/shop/.vibing/chat/a b.vibing"
  world:write(chat, WORK)
  world:write(world.home .. "/work/blog/.vibing/chat/b.vibing", chats.one("Write a post"))
  local inline = world.home .. "/.local/share/nvim/vibing/inline/2026-03/"
  world:write(inline .. "1.vibing", chats.one("Inline fix", "source: inline\nproject: " .. world.home .. "/work/blog"))
  world:write(inline .. "2.vibing", chats.one("Elsewhere", "source: inline\nproject: /elsewhere"))
  local ed = world:editor({ daily_summary = { search_dirs = { "~/work" } } }, { env = { ANTHROPIC_API_KEY = false } })
  ed:cmd("VibingDailySummaryAll 2026-03-09")
  local report, path = ed:wait_text("## shop"), ed:name()
  t.has(report, "## blog\n\n2 turns")
  t.lacks(report, "Elsewhere")
  os.remove(chat)
  world:write(vim.fs.dirname(chat) .. "/renamed.vibing", (WORK:gsub("branch:", "title: Retry\nbranch:")))
  ed = world:editor()
  ed:cmd("edit " .. path)
  ed:keys("/Document it<CR>gf")
  ed:wait_text("## Assistant")
  t.eq(
    { vim.fs.basename(ed:name()), ed:eval("getline('.')") },
    { "renamed.vibing", "## User <!-- 2026-03-09 11:30:00 -->" }
  )
  ed:keys("<C-o>")
  ed:wait_text("## shop")
end)

t.test("a chat in the user's folder counts for the project that it was started in", function(world)
  local ed = world:chat({ chat = { save_location_type = "user", auto_title = false } })
  ed:turn("Sent just now", "Done.")
  t.has(facts(world, "standup"), "Sent just now")
  t.has(facts(world, "standup", { cwd = world.folder .. "/tmp" }), "No work is recorded")
  t.has(facts(world, "standup --all", { cwd = world.folder .. "/tmp" }), "## project\n")
end)

t.test("digests cover their days, by project, day or tag", function(world)
  world:write(".vibing/chat/a.vibing", WORK)
  local turns =
    { { "2026-03-06 09:00:00", "Friday" }, { "2026-03-15 09:00:00", "Sunday" }, { "2026-04-01 09:00:00", "April" } }
  world:write(".vibing/chat/b.vibing", chats.text(turns))
  local function titles(words)
    local report = vim.json.decode(facts(world, words .. " --date 2026-03-09 --json"))
    return vim.tbl_map(function(group)
      return ("%s %d"):format(group.title, #group.turns)
    end, report.groups)
  end
  t.eq(titles("standup"), { "project 3" })
  t.eq(titles("weekly --by day"), { "2026-03-09, Monday 2", "2026-03-15, Sunday 1" })
  t.eq(titles("monthly --by tag"), { "untagged 2", "uploads 2" })
end)

t.test("a long month is written in parts and joined, with progress", function(world)
  local turns = {}
  for n = 1, 120 do
    turns[n] = { ("2026-03-09 %02d:%02d:00"):format(n / 60, n % 60), "Task " .. n, ("word "):rep(400) }
  end
  world:write(".vibing/chat/a.vibing", chats.text(turns))
  local joined = answer({ { section = "Highlights", text = "Joined", cites = { "T1", "T120" } } })
  local part = answer({ { section = "Highlights", text = "Part", cites = { "T1" } } })
  world.server:add(vim.tbl_extend("force", joined, { when = "Join them" }), part, part)
  local ed = world:editor()
  ed:cmd("VibingReport monthly --date 2026-03-01")
  ed:wait_text("- Joined [1] [2]")
  t.has(ed:messages(), "part 3 of 3")
end)

t.test("a pull request comes from the branch's chats and diff, without what is denied", function(world)
  world:write("src/upload.rs", "old\n")
  world:commit()
  world:git("branch", "-M", "main")
  world:git("checkout", "-qb", "retry")
  world:write("src/upload.rs", "with backoff\n")
  world:write("private.txt", "NOT FOR THE MODEL\n")
  world:git("add", "-A")
  world:git("commit", "-qm", "Retry uploads")
  world:git("commit", "-q", "--allow-empty", "-m", "Drop API_TOKEN=abc123def456")
  world:write(".vibing/chat/a.vibing", WORK)
  world:write(".vibing/chat/b.vibing", chats.one("A retry elsewhere", "branch: main"))
  local plain = facts(world, "pr")
  t.has(plain, "`retry` into `main`")
  t.has(plain, "` Retry uploads\n")
  t.has(plain, "- `src/upload.rs` +1 −1 [2]")
  t.has(run(world, "report pr --base none").stderr, "--base")
  world.server:add(
    answer({ { section = "Summary", text = "Uploads retry.", cites = { "F2", "T1" } } }, "Retry uploads")
  )
  local ed = world:editor({ permissions = { deny = { "Read(private.txt)" } } })
  ed:cmd("VibingReport pr")
  t.has(ed:wait_text("# Retry uploads\n"), "## Summary\n\nUploads retry. [1] [2]")
  local sent = requests(world)[1]:text()
  t.has(sent, "+with backoff")
  t.lacks(sent, "NOT FOR THE MODEL")
  t.lacks(sent, "elsewhere")
  t.lacks(sent, "abc123def456")
  ed:keys("/Uploads retry<CR>gf")
  ed:wait_text("with backoff")
end)

t.test("a document is about some words, and may have a diagram", function(world)
  world:write(".vibing/chat/a.vibing", WORK)
  world:write(".vibing/chat/b.vibing", chats.one("Unrelated", "working_dir: backoff"))
  local diagram = { language = "mermaid", text = "graph LR\n  client --> server" }
  for kind, section in pairs({ adr = "Decision", design = "Architecture", readme = "Usage", api = "Reference" }) do
    world.server:add(answer({ { section = section, text = "Back off.", cites = { "T1" }, code = diagram } }))
    local report = run(world, "report " .. kind .. " --about BACKOFF").stdout
    t.has(report, ("## %s\n\nBack off. [1]\n\n```mermaid\ngraph LR\n  client --> server\n```\n"):format(section))
    t.has(report, "total_messages: 2\n")
  end
end)

t.test("a search gives the matching turn in a form that Neovim opens", function(world)
  world:write(".vibing/chat/a.vibing", WORK)
  world:write(world.home .. "/old/b.vibing", chats.one("Another throttle"))
  local line = ":11: [2026-03-09 10:00] I chose backoff because the server throttles. It works.\n"
  t.eq(run(world, "search BACKOFF throttle").stdout, world:path(".vibing/chat/a.vibing") .. line)
  t.eq(t.count(run(world, "search throttle --dir ~/old").stdout, "\n"), 1)
  t.has(run(world, "search absent").stderr, "no chat holds")
  local ed = world:editor()
  ed:cmd(("cexpr system([%s, 'search', 'document'])"):format(vim.fn.string(t.program)))
  t.eq(ed:eval("getline('.')"), "## User <!-- 2026-03-09 11:30:00 -->")
end)

t.test("other agents get reports, searches, resources and prompts with no Neovim", function(world)
  world:write(".vibing/chat/a.vibing", WORK)
  world:write(".vibing/chat/b.vibing", chats.text({ { os.date("!%Y-%m-%d %H:%M:%S +00:00"), "今日の work" } }))
  local client = require("mcp_client")(world)
  local function call(name, arguments)
    return client:ask("callTool", { name = name, arguments = arguments }).content[1].text
  end
  local function read(uri)
    return client:ask("readResource", { uri = uri }).contents[1].text
  end
  t.has(call("Report", { kind = "weekly", date = "2026-03-10" }), "Add a retry to the upload [1]")
  t.has(call("Report", { kind = "daily", date = "2026-02-30" }), "is no date")
  t.has(call("SearchChats", { words = "backoff" }), "a.vibing:11: ")
  t.has(call("SearchChats", { words = "document" }), "API_TOKEN=[masked]")
  t.has(read(client:ask("listResources").resources[1].uri), "今日の work")
  t.eq(client:ask("listResourceTemplates").resourceTemplates[1].uriTemplate, "vibing://search{?words}")
  t.has(read("vibing://search?words=%E4%BB%8A%E6%97%A5%20work"), "b.vibing:")
  local prompts = client:ask("listPrompts").prompts
  t.eq(#prompts, 2)
  for _, prompt in ipairs(prompts) do
    local got = client:ask("getPrompt", { name = prompt.name, arguments = { date = "2026-03-09" } })
    t.has(got.messages[1].content.text, "Add a retry")
  end
  t.eq(#requests(world), 0)
end)
