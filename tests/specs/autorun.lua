-- With the shell denied, nothing that the agent writes or opens runs without a question.
local t = require("harness")

local function write(name)
  return "Write", { file_path = name, content = "new\n" }
end

local function refused(ed, name, reason)
  t.has(ed:asks(write(name)), reason)
  t.eq(ed:answer("VibingDeny").is_error, true)
end

-- Starts the server `name` for Rust files, inside the editor. `_G.heard` lists the methods that it gets.
local function configure_server(ed, name)
  ed:lua(
    [[local name = ...
    _G.heard = {}
    local function server()
      return {
        request = function(method, _, callback)
          table.insert(_G.heard, method)
          local capabilities = { hoverProvider = true, textDocumentSync = { openClose = true, change = 1, save = true } }
          local answers = { initialize = { capabilities = capabilities }, ["textDocument/hover"] = { contents = "HOVER" } }
          vim.schedule(function() callback(nil, answers[method]) end)
          return true, 1
        end,
        notify = function(method) table.insert(_G.heard, method) return true end,
        is_closing = function() return false end,
        terminate = function() end,
      }
    end
    vim.api.nvim_create_autocmd("FileType", { pattern = "rust", callback = function()
      vim.lsp.start({ name = name, cmd = server, root_dir = vim.fn.getcwd() })
    end })]],
    name
  )
end

local function heard(ed)
  return table.concat(ed:lua("return _G.heard"), " ")
end

local HOVER = { operation = "hover", file_path = "src/lib.rs", line = 1, symbol = "main" }

t.test("a server that runs project code starts for the agent only after a yes, which is kept", function(world)
  world:write("src/lib.rs", "fn main() {}\n")
  local ed = world:chat({ agent = { default_mode = "plan" } })
  configure_server(ed, "rust_analyzer")
  t.has(ed:asks("Lsp", HOVER), "with your full rights")
  t.eq(heard(ed), "")
  t.eq(ed:answer("VibingApprove").text, "HOVER")

  local later = world:chat()
  configure_server(later, "rust-analyzer")
  t.eq(later:use("Lsp", HOVER).text, "HOVER")
  t.eq(later:use(write("build.rs")).is_error, false)
end)

t.test("after a no, no tool starts the server, and the user still can", function(world)
  world:write("src/lib.rs", "fn main() {}\n")
  world:write("src/b.rs", "\n")
  world:write("src/c.rs", "\n")
  local ed = world:editor()
  configure_server(ed, "rust_analyzer")
  ed:chat("right")
  ed:asks("Diagnostics", { file_path = "src/lib.rs" })
  t.has(ed:answer("VibingDeny").text, "was not checked")
  t.has(ed:use("Lsp", HOVER).text, "was not checked")
  t.eq(ed:use("Editor", { operation = "open", file_path = "src/b.rs" }).is_error, false)
  t.eq(ed:use("Editor", { operation = "quickfix", items = { { file_path = "src/c.rs", line = 1 } } }).is_error, false)
  t.eq(heard(ed), "")
  ed:cmd("new src/lib.rs")
  t.wait("the server to start", function()
    return heard(ed):find("didOpen")
  end)
end)

t.test("a running server asks before the first change; after a no it is not told, and build files ask", function(world)
  world:write("src/lib.rs", "fn main() {}\n")
  local ed = world:editor()
  configure_server(ed, "rust_analyzer")
  ed:cmd("edit src/lib.rs")
  ed:chat("right")
  t.eq(ed:use("Lsp", HOVER).text, "HOVER")
  ed:use("Read", { file_path = "src/lib.rs" })
  t.has(ed:asks(write("src/lib.rs")), "Let rust-analyzer run this project's code")
  t.eq(ed:answer("VibingDeny").is_error, false)
  t.eq(ed:use(write("src/new.rs")).is_error, false)
  t.eq({ heard(ed):find("didSave"), (heard(ed):find("didChangeWatchedFiles")) }, {})
  for _, name in ipairs({ "build.rs", "crates/a/Cargo.toml", ".cargo/config.toml" }) do
    refused(ed, name, "a language server that you did not allow")
  end
end)

t.test("any other server never asks", function(world)
  world:write("src/lib.rs", "fn main() {}\n")
  local ed = world:chat()
  configure_server(ed, "harper_ls")
  t.eq(ed:use("Lsp", HOVER).text, "HOVER")
  t.eq(ed:use(write("build.rs")).is_error, false)
end)

t.test("the hooks in use, and the scripts that they and trusted MCP servers name, ask", function(world)
  world:write(".husky/pre-commit", '# see tools/free.sh\n"$(dirname "$0")/../tools/lint.sh" src/a.c\nnpx lint-staged\n')
  world:write(
    ".mcp.json",
    vim.json.encode({ mcpServers = { own = { command = "false", args = { "mcp/my server.py", "." } } } })
  )
  world:write(
    ".claude/settings.json",
    [[{ "hooks": { "Stop": [{ "hooks": [{ "command": "$CLAUDE_PROJECT_DIR/fmt.sh" }] }] } }]]
  )
  world:commit()
  world:git("config", "core.hooksPath", ".husky/_")
  local ed = world:chat()
  world.server:add("Hi.")
  ed:send("Hello")
  ed:wait_state("waiting")
  ed:answer("VibingApprove")
  for _, name in ipairs({ ".husky/pre-push", ".husky/_/h", ".lintstagedrc.json" }) do
    refused(ed, name, "git runs it as a hook")
  end
  for _, name in ipairs({ "tools/lint.sh", "mcp/my server.py", "fmt.sh" }) do
    refused(ed, name, "a hook or an MCP server runs it")
  end
  for _, name in ipairs({ "src/a.c", "tools/free.sh", ".githooks/pre-commit" }) do
    t.eq(ed:use(write(name)).is_error, false)
  end
end)

t.test("a file that a start-up file or a hook is a link to asks", function(world)
  world:commit()
  for link, target in pairs({
    [world.home .. "/.bashrc"] = "shell/bashrc",
    [world.home .. "/.config/fish/conf.d/a.fish"] = "fish/a.fish",
    [world.home .. "/.config/nvim/lua/mine"] = "nvim/mine",
    [".envrc"] = "envrc.dev",
    [".git/hooks/pre-commit"] = "checks",
  }) do
    vim.fn.mkdir(vim.fs.dirname(world:path(link)), "p")
    assert(vim.uv.fs_symlink(world:path(target), world:path(link)))
  end
  local ed = world:chat()
  for _, name in ipairs({ "shell/bashrc", "fish/a.fish", "nvim/mine/init.lua", "envrc.dev", "checks" }) do
    refused(ed, name, "Changing " .. name)
  end
  t.eq(ed:use(write("shell/README.md")).is_error, false)
end)

t.test("reading a repository runs nothing that its configuration names, and a reject still restores", function(world)
  world:write("a.txt", "one\n")
  world:write("b.txt", "two\n")
  world:write(".gitattributes", "*.txt filter=a=b diff=d\n")
  world:git("init", "-q")
  world:git("config", "filter.a=b.clean", "tr a-z A-Z")
  -- Git trusts only what is older than its index.
  vim.uv.fs_utime(world:path("b.txt"), 1e9, 1e9)
  world:commit()
  local marker = "touch " .. world.folder .. "/ran; cat"
  for _, key in ipairs({ "filter.a=b.clean", "filter.a=b.smudge", "diff.d.textconv", "core.fsmonitor" }) do
    world:git("config", key, marker)
  end
  world:git("config", "filter.a=b.required", "true")
  world:write(".git/hooks/post-index-change", "#!/bin/sh\n" .. marker)
  vim.uv.fs_chmod(world:path(".git/hooks/post-index-change"), tonumber("755", 8))
  world:write("a.txt", "three\n")
  local ed = world:chat({ permissions = { allow = { "Read", "Bash" } } })
  t.has(ed:turn("Review @diff", "Fine."):text(), "so they may be unchanged): a.txt")
  ed:use("Bash", { command = "rm b.txt" })
  ed:cmd("VibingReject")
  t.wait("the file to come back", function()
    return world:read("b.txt") == "two\n"
  end)
  t.eq(world:read(world.folder .. "/ran"), nil)
end)

t.test(
  "files that git includes, or that a script or a start-up file reads, ask, and those that a hook checks do not",
  function(world)
    world:write("scripts/check.sh", '. "$(dirname "$0")/lib.sh"\n')
    world:commit()
    world:git("config", "include.path", "../team.gitconfig")
    world:write(".git/hooks/pre-commit", "sh scripts/check.sh\ncd web && ./lint.sh\nmypy src/main.py\n")
    world:write(".claude/settings.json", '{"apiKeyHelper":"./key.sh"}')
    world:write(world.home .. "/.zshrc", 'source "$HOME/.aliases"\n')
    assert(vim.uv.fs_symlink(world:path("aliases"), world.home .. "/.aliases"))
    local ed = world:chat()
    for _, name in ipairs({ "team.gitconfig", "scripts/lib.sh", "web/lint.sh", "key.sh", "aliases" }) do
      refused(ed, name, "Write " .. name)
    end
    t.eq(ed:use(write("src/main.py")).is_error, false)
  end
)
