-- Real test runners in the sandbox, with default options, as an ordinary user whose toolchains are in their home folder.
local t = require("harness")

local NOBODY = "65534"

local PROJECTS = {
  rust = {
    from = vim.env.RUST_SYSROOT,
    to = ".rustup/toolchains/stable",
    files = {
      ["Cargo.toml"] = '[package]\nname = "a"\nedition = "2021"\n',
      ["src/lib.rs"] = '#[test]\nfn writes() { std::fs::write(std::env::temp_dir().join("a"), "a").unwrap() }\n',
    },
    command = "cargo test",
    expected = "1 passed",
  },
  python = {
    from = t.root .. "/.tools/python",
    to = "pythons/3",
    -- Only the virtual environment leads to this one.
    is_on_path = false,
    setup = "~/pythons/3/bin/python -m venv --without-pip --system-site-packages .venv",
    files = { ["test_a.py"] = "def test_writes(tmp_path):\n    (tmp_path / 'a').write_text('a')\n" },
    command = ".venv/bin/python -m pytest",
    expected = "1 passed",
  },
  node = {
    from = t.root .. "/.tools/node",
    to = ".nvm/versions/node/v1",
    files = {
      ["package.json"] = '{ "scripts": { "test": "node --test" } }',
      ["a.test.js"] = [[require("node:test")("serves", async () => {
        const server = require("node:http").createServer((_, reply) => reply.end()).listen(0).unref()
        await fetch(`http://127.0.0.1:${server.address().port}`, { headers: { connection: "close" } })
      })]],
    },
    command = "npm test",
    expected = "pass 1",
  },
  go = {
    from = t.root .. "/.tools/go/go",
    to = "tools/go",
    files = {
      ["go.mod"] = "module a\n\ngo 1.21\n",
      ["a_test.go"] = 'package a\n\nimport "testing"\n\nfunc TestTemp(t *testing.T) { t.TempDir() }\n',
    },
    command = "go env GOPROXY | grep -q https && go test ./...",
    expected = "ok ",
  },
}

for name, project in pairs(PROJECTS) do
  t.test("the tests of a " .. name .. " project run with no approval", function(world)
    for file, text in pairs(project.files) do
      world:write(file, text)
    end
    world:write(".gitignore", "target/\n.venv/\n__pycache__/\n")
    world:commit()
    local user, toolchain = {}, world.home .. "/" .. project.to
    vim.fn.mkdir(vim.fs.dirname(toolchain), "p")
    if vim.uv.getuid() == 0 then
      world:run({ "chown", "-R", NOBODY .. ":" .. NOBODY, world.folder })
      user = { "setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups" }
    end
    local copy = 'cp -al "$0" "$1" 2>/dev/null || { rm -rf "$1"; cp -a "$0" "$1"; }'
    for from, to in pairs({ [project.from] = toolchain, [t.program] = world.folder .. "/vibing" }) do
      t.eq(world:start({ "sh", "-c", copy, from, to }):wait(300000).stderr, "")
    end
    local path = (project.is_on_path == false and "" or toolchain .. "/bin:") .. "/usr/bin:/bin"
    local function run(...)
      return world:start(vim.list_extend({ unpack(user) }, { ... }), { env = { PATH = path } }):wait(180000)
    end
    world:defer(function()
      run(world.folder .. "/vibing", "stop")
    end)
    t.eq(run("sh", "-c", project.setup or ":").stderr, "")

    local call = t.call("Bash", { command = project.command })
    world.server:add(call, call, t.call("Bash", { command = "touch " .. toolchain .. "/x ~/x" }), "Done.")
    t.eq(run(world.folder .. "/vibing", "ask", "Run the tests").stdout, "Done.\n")
    for _, request in ipairs({ 2, 3 }) do
      local result = world.server:request(request):results()[1]
      t.has(result.text, project.expected)
      t.lacks(result.text, "Sandbox:")
    end
    t.has(world.server:request(4):results()[1].text, "Read-only file system")
  end)
end
