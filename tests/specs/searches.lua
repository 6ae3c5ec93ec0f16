-- Searches and attachments find what is there, and say what they leave out.
local t = require("harness")

t.test("ignore files above the project hide nothing, and those inside it do", function(world)
  local function found(folder)
    local ed = world:chat(nil, { cwd = folder })
    return ed:use("Grep", { pattern = "PELICAN" }).text .. ed:use("Glob", { pattern = "**/*.py" }).text
  end
  world:write(world.folder .. "/.gitignore", "*\n")
  world:write("app/src/a.py", "PELICAN")
  world:write("app/src/made.py", "PELICAN")
  world:write(".gitignore", "/app/src/made.py\n")
  t.eq(found(world.project), "app/src/a.py\napp/src/a.py")
  world:commit()
  t.eq(found(world:path("app")), "src/a.py\nsrc/a.py")

  -- A repository of dotfiles, with a project below it that is not a repository.
  world:git("init", "-q", world.home)
  world:write(world.home .. "/.gitignore", "*\n!*/\n!.zshrc\n")
  world:write(world.home .. "/code/b.py", "PELICAN")
  t.eq(found(world.home .. "/code"), "b.py\nb.py")
end)

t.test("a search names the secret files that it left out, whatever they hold", function(world)
  world:write(".env", "DATABASE_URL=x\n")
  world:write("config/secrets.yaml", "a: b\n")
  world:write(".gitignore", ".env\n")
  local ed = world:chat()
  local missing = ed:use("Grep", { pattern = "NOWHERE" }).text
  t.has(missing, "reading one asks the user: .env, config/secrets.yaml]")
  t.eq(ed:use("Grep", { pattern = "DATABASE_URL" }).text, missing)
  t.has(ed:use("Glob", { pattern = ".env*" }).text, "asks the user: .env]")
  t.eq(ed:use("Grep", { pattern = "NOWHERE", glob = "*.rs" }).text, "No matches found.")
end)

t.test("@diff has new files, also before the first commit, and names what it leaves out", function(world)
  world:git("init", "-q")
  world:write("staged.py", "STAGED\n")
  world:git("add", "staged.py")
  world:write("src/new [1].py", "FRESH\n")
  world:write("logo.bin", "\0\1")
  world:write("prod.env", "CANARY\n")
  local text = world:chat():turn("Review @diffを", "Fine."):text()
  for _, needle in ipairs({ "+STAGED", "+++ b/src/new [1].py", "+FRESH", "too large): logo.bin", "asking): prod.env" }) do
    t.has(text, needle)
  end
  t.lacks(text, "CANARY")
end)

t.test("a mention ends where its file's name does, next to Japanese and with any kind of space", function(world)
  local wide, narrow = "\227\128\128", "\226\128\175"
  world:write("a.txt", "FIRST\nSECOND\n")
  world:write("資料/仕様書.md", "SPEC\n")
  world:write("仕様" .. wide .. "改訂.md", "REVISED\n")
  world:write("Shot 10.00" .. narrow .. "AM.txt", "SHOT\n")
  local ed = world:chat()
  for message, expected in pairs({
    ["@file:a.txtと@file:資料/仕様書.mdを比べて"] = { "FIRST", "SPEC" },
    ["「@file:a.txt:L2」の意味は？"] = { ">\nSECOND\n<" },
    ["@file:a.txt" .. wide .. "を見て"] = { "FIRST" },
    ["@file:資料を見て"] = { "資料/仕様書.md" },
    ["@file:仕様" .. wide .. "改訂.mdは"] = { "REVISED" },
    ['See @file:"Shot 10.00 AM.txt"'] = { "SHOT" },
  }) do
    local text = ed:turn(message, "Fine."):text()
    for _, needle in ipairs(expected) do
      t.has(text, needle)
    end
  end
  ed:send("/context 仕様" .. wide .. "改訂.md")
  ed:wait_text("Context: ")
  t.has(ed:turn("Go", "Fine."):text(), "REVISED")
  ed:send("@file:資料/無い.mdを見て")
  ed:wait_text("there is no such file")
end)

t.test(
  "@diff covers the whole repository from a subfolder, and names the changes that git does not show",
  function(world)
    for _, name in ipairs({ "top.py", "pkg/a.py", "staged.py", "open.py", "mod/m.py", "conf/prod.yml" }) do
      world:write(name, "old\n")
    end
    world:write(".gitmodules", '[submodule "mod"]\n\tpath = mod\n')
    world:write(".gitattributes", "conf/* filter=code\n")
    for _, step in ipairs({ { "init", "-q" }, { "add", "-A" }, { "commit", "-qm", "Start" } }) do
      world:git("-C", "mod", unpack(step))
    end
    world:git("init", "-q")
    world:git("config", "filter.code.clean", "base64")
    world:commit()
    world:write("staged.py", "new\n")
    world:git("add", "staged.py")
    for name, text in pairs({
      ["top.py"] = "ABOVE",
      ["staged.py"] = "old",
      ["mod/m.py"] = "x",
      ["conf/prod.yml"] = "CANARY",
    }) do
      world:write(name, text .. "\n")
    end
    local ed = world:editor(nil, { cwd = world:path("pkg") })
    ed:cmd("edit ../open.py | call setline(1, 'typed')")
    ed:chat("right")
    local request = ed:turn("@diff", "Seen."):json()
    for _, needle in ipairs({
      "+ABOVE",
      "back since): staged.py",
      "saved yet): open.py",
      "(submodules): mod",
      "prod.yml",
    }) do
      t.has(request, needle)
    end
    t.lacks(request, "CANARY")
  end
)

t.test("Grep takes globs as Glob does, and finds a tracked file that an ignore rule names", function(world)
  world:write("src/json/a.py", "PELICAN")
  world:write("lib/core.py", "HERON")
  world:commit()
  world:write(".gitignore", "lib/\n")
  local ed = world:chat()
  for _, input in ipairs({
    { path = "src", glob = "json/*.py" },
    { glob = "./src/json/*.py" },
    { glob = "*.tsx,*.{py,rs}" },
  }) do
    t.eq(ed:use("Grep", vim.tbl_extend("error", input, { pattern = "PELICAN" })).text, "src/json/a.py\n")
  end
  t.eq(ed:use("Grep", { pattern = "HERON" }).text, "lib/core.py\n")
end)

t.test("a yes to the search of a folder that a rule asks for gives its matches", function(world)
  world:write("b/one.txt", "PELICAN")
  local ed = world:chat({ permissions = { ask = { "Read(b/**)" } } })
  t.lacks(ed:use("Grep", { pattern = "PELICAN" }).text, "one.txt")
  ed:asks("Grep", { pattern = "PELICAN", path = "b" })
  t.has(ed:answer("VibingApprove").text, "b/one.txt")
end)

t.test(
  "a mention is found in bold, after a number and with other accents, and a missing file is not its folder",
  function(world)
    world:write("a.py", "one\nTWO\nTHREE\nfour\n")
    world:write("か\227\130\153.md", "DECOMPOSED")
    world:write("docs/設計/a.md", "x")
    local ed = world:chat()
    for message, needle in pairs({
      ["**@file:a.py**"] = "four",
      ["1.@file:a.py:L2〜L3を"] = [[>\nTWO\nTHREE\n<]],
      ["@file:が.md"] = "DECOMPOSED",
    }) do
      t.has(vim.json.encode(ed:turn(message, "Ok.").body.messages):sub(-400), needle)
    end
    ed:turn("@file:docs/設計書.mdを見て")
    t.has(ed:text(), "there is no such file")
  end
)
