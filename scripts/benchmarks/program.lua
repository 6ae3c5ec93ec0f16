-- The commands that need no editor, from start to end, and the tools as an MCP client calls them.
local bench = require("bench")
local connect = require("mcp_client")
local stand_ins = require("stand_ins")
local t = require("harness")

local function timed(work)
  return bench.median(11, function()
    return bench.time(work)
  end)
end

for _, steps in ipairs({ 10, 100 }) do
  t.test(("ask with %d steps"):format(steps), function(world)
    world.server:configure({ report_bodies = false })
    world:write("a.txt", ("a line of text of about forty bytes long\n"):rep(50))
    local took = bench.median(7, function()
      for step = 1, steps do
        world.server:add(t.call("Read", { file_path = "a.txt", limit = 50 + step }))
      end
      world.server:add("Done.")
      return bench.time(function()
        t.has(world:run({ t.program, "ask", "Read it" }).stdout, "Done.")
      end)
    end)
    bench.report(("`vibing ask`, with %d Read steps"):format(steps), took)
  end)
end

for _, items in ipairs({ 50, 500 }) do
  t.test(("publish %d items"):format(items), function(world)
    world:write("report.md", "# The day\n\n" .. ("- Made the **upload** retry, in `upload.lua`\n"):rep(items))
    local notion = stand_ins.start(world, "notion")
    local settings = { url = notion.url, token_env = "TOKEN", parent = ("ab"):rep(16) }
    world:write(world.home .. "/.config/vibing/config.yaml", vim.json.encode({ publish = { notion = settings } }))
    local took = timed(function()
      t.eq(world:run({ t.program, "publish", "notion", "report.md" }, { env = { TOKEN = notion.token } }).code, 0)
    end)
    bench.report(("`vibing publish notion`, with %d items"):format(items), took)
  end)
end

for _, files in ipairs({ 200, 2000 }) do
  t.test(("the socket, in %d files"):format(files), function(world)
    for n = 1, files do
      world:write(("d%d/f%d.txt"):format(n / 20, n), ("line %d\n"):format(n):rep(files / 2))
    end
    world:chat({ mcp = { enabled = true } })
    local client = connect(world)
    for _, call in ipairs({
      { "Read", { file_path = "d0/f7.txt" }, "line 7" },
      { "Grep", { pattern = "^line 7$" }, "f7.txt" },
      { "Glob", { pattern = "**/f7.*" }, "f7.txt" },
    }) do
      local took = timed(function()
        t.has(client:call(call[1], call[2]), call[3])
      end)
      bench.report(("%s through `vibing mcp`, in %d files of %d lines"):format(call[1], files, files / 2), took)
    end
    local listed = timed(function()
      t.has(world:run({ t.program, "sessions" }).stdout, "idle")
    end)
    bench.report("`vibing sessions`", listed)
  end)
end
