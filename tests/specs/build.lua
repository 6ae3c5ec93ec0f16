local t = require("harness")

-- A copy of the build script, with `cargo` standing for the given lines.
local function checkout(world, cargo)
  for _, name in ipairs({ "build.sh", "scripts/tools.sh" }) do
    world:write(name, world:read(t.root .. "/" .. name))
  end
  world:write("tools/cargo", "#!/bin/sh\nset -e\n" .. cargo)
  vim.fn.setfperm(world:path("tools/cargo"), "rwx------")
  world.env.PATH = world:path("tools") .. ":" .. world.env.PATH
end

t.test("a build that fails says why, and keeps the old program", function(world)
  checkout(world, "echo 'error: no linker' >&2; exit 101")
  world:write("bin/vibing", "old")
  world:write("target/release/vibing", "stale")
  local run = world:run({ "bash", "build.sh" })
  t.eq({ run.code, world:read("bin/vibing") }, { 101, "old" })
  t.has(run.stderr, "error: no linker")
end)

t.test("a build finishes though the plugin manager stops waiting for it", function(world)
  checkout(
    world,
    [[touch begun
    until [ -e go ]; do sleep 0.05; done
    seq 100000 >&2
    mkdir -p target/release && printf new > target/release/vibing]]
  )
  local job = vim.fn.jobstart({ "bash", "build.sh" }, { cwd = world.project, clear_env = true, env = world.env })
  t.wait("cargo", function()
    return world:read("begun")
  end)
  vim.uv.kill(vim.fn.jobpid(job), "sigterm")
  vim.fn.chanclose(job, "stderr")
  vim.fn.chanclose(job, "stdout")
  world:write("go", "")
  t.wait("the program", function()
    return world:read("bin/vibing") == "new"
  end)
end)
