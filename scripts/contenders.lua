-- How a user works this plugin and each peer, behind one interface, so that benchmarks/chat.lua times them all alike.
-- A peer is named on the command line with its folder; nothing is fetched or built here.
local t = require("harness")

local contenders = {}

local function in_editor(world, ed, methods)
  local own = { ed = ed }
  function own.type(text)
    ed:type(text)
  end
  function own.submit()
    ed:keys("<CR>")
  end
  function own.helpers()
    return vim.api.nvim_get_proc_children(ed.pid)
  end
  function own.read(name)
    return t.call("Read", { file_path = world:path(name) })
  end
  return vim.tbl_extend("force", own, methods)
end

local OPTIONS = [[require("vibing").setup({ agent = { default_model = "sonnet", budget = { turn = 1000 } } })]]

function contenders.vibing(world)
  local ed = world:editor()
  return in_editor(world, ed, {
    setup = OPTIONS,
    open = function()
      ed:chat()
    end,
    idle = function()
      return ed:status(0).state == "idle"
    end,
    helpers = function()
      return { ed:relay_pid(), ed:server_pid() }
    end,
  })
end

-- plenary.nvim must be in a folder beside it.
function contenders.codecompanion(world, folder)
  local ed, greeted = world:editor(), false
  ed:lua("vim.opt.runtimepath:prepend({ ... })", folder, vim.fs.dirname(folder) .. "/plenary.nvim")
  ed:cmd("runtime plugin/codecompanion.lua")
  return in_editor(world, ed, {
    setup = [[
      local function anthropic()
        local adapter = require("codecompanion.adapters").extend("anthropic", {})
        local model = adapter.schema.model
        adapter.url, model.default = vim.env.ANTHROPIC_BASE_URL .. "/v1/messages", "claude-sonnet-5-6"
        model.choices = { [model.default] = { opts = {}, meta = { max_tokens = 64000, context_window = 1e6 } } }
        adapter.schema.temperature = nil
        return adapter
      end
      local tools = { read_file = { opts = { require_approval_before = false } } }
      require("codecompanion").setup({
        adapters = { http = { anthropic = anthropic } },
        interactions = { chat = { adapter = "anthropic", tools = tools }, background = { adapter = "anthropic" } },
      })]],
    open = function()
      greeted = false
      ed:cmd("CodeCompanionChat")
    end,
    type = function(text)
      ed:type((greeted and "" or "@{agent} ") .. text)
      greeted = true
    end,
    idle = function()
      return ed:eval([[&modifiable && getline(search('^## ', 'bcnW')) =~# '^## Me']]) == 1
    end,
    read = function(name)
      local input = { filepath = world:path(name), start_line_number_base_zero = 0, end_line_number_base_zero = -1 }
      return t.call("read_file", input)
    end,
  })
end

-- The Claude Code CLI has no editor: each chat is a process, started by its first message.
function contenders.claude(world, program)
  local jobs, job, line, over = {}, nil, nil, true
  local flags = "-p --verbose --input-format stream-json --output-format stream-json --model sonnet --allowedTools Read"
  world:defer(function()
    vim.tbl_map(vim.fn.jobstop, jobs)
  end)
  local function start()
    table.insert(
      jobs,
      vim.fn.jobstart({ program, unpack(vim.split(flags, " ")) }, {
        clear_env = true,
        env = world:environment({ CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1" }),
        cwd = world.project,
        on_stdout = function(_, lines)
          over = over or table.concat(lines):find('"type":"result"', 1, true) ~= nil
        end,
      })
    )
    return jobs[#jobs]
  end
  return in_editor(world, nil, {
    open = function()
      job = nil
    end,
    type = function(text)
      line = vim.json.encode({ type = "user", message = { role = "user", content = text } })
    end,
    submit = function()
      over, job = false, job or start()
      vim.fn.chansend(job, line .. "\n")
    end,
    idle = function()
      return over
    end,
    helpers = function()
      return vim.tbl_map(vim.fn.jobpid, jobs)
    end,
  })
end

return contenders
