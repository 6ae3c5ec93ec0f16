-- What a release has stored must open in every later one, so these fixtures are never regenerated.
local t = require("harness")

local FIXTURES = t.root .. "/tests/fixtures/"

t.test("a capture of version 1 is reported, opens as a chat, and takes its transcript in again", function(world)
  local path = world.state .. "/captured/5b1f0c52-7d0e-4c59-9a53-0d6f3c1e8a24.vibing"
  world:write(path, world:read(FIXTURES .. "capture/v1/session.vibing"))
  local function turns()
    local words = { t.program, "report", "weekly", "--all", "--date=2026-03-10", "--no-model", "--json" }
    return vim.json.decode(world:run(words).stdout).turns
  end
  local first = turns()[1]
  t.eq(
    { first.source, first.project, first.branch, first.stamp, first.prompt, first.dollars },
    { "claude-code", "/home/me/shop", "retry", "2026-03-10 00:30:01 +09:00", "Add a retry\n## Assistant", 0.21 }
  )
  t.eq({ first.files, first.commands }, { { "upload.rs" }, { { line = "make test", failed = true } } })
  t.eq(world:run({ t.program, "capture", "--transcript", FIXTURES .. "capture/v1/transcript.jsonl" }).code, 0)
  t.eq(#turns(), 2)
  local ed = world:editor()
  ed:chat(path)
  ed:cmd("call append(line('$'), ['', '## User <!-- unsent -->', ''])")
  t.eq(vim.list_slice(ed:turn("Go on", "Fine."):texts(), 3), { "ありがとう", "Any time.", "Go on" })
end)

t.test("a chat's JSON of version 1 loads, and goes on", function(world)
  world:write("chat.json", world:read(FIXTURES .. "export/v1/chat.json"))
  local ed = world:editor()
  ed:cmd("VibingChat load chat.json")
  local text = ed:wait_text("Any time.")
  for _, kept in ipairs({ 'title: "Uploads: retry"', "  - uploads", "## User <!-- 2026-03-09 10:05:00 +09:00 -->" }) do
    t.has(text, kept)
  end
  t.has(text, "### Modified Files\n\nupload.rs\n")
  local reply = "⏺ Edit(upload.rs)\n  ⎿  Changed upload.rs\n\nDone.\n## User"
  t.eq(ed:turn("Go on", "Fine."):texts(), { "Add a retry", reply, "ありがとう", "Any time.", "Go on" })
end)
