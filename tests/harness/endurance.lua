-- Eight chats and the inline queue, with cancels, dropped streams, visiting clients and kills at seeded random points.
local t = require("harness")

local CHATS = 8
local OPTIONS = { permissions = { allow = { "*" }, deny = {} }, agent = { budget = { turn = 1e6 }, retries = 9 } }

local Run = {}
Run.__index = Run

function Run:script(count)
  local steps = {}
  for _ = 1, count do
    self.steps = self.steps + 1
    local roll, blocks = math.random(), { { thinking = "Step " .. self.steps }, ("Some words.\n"):rep(math.random(8)) }
    if roll < 0.25 then
      local command = ("echo %d >> ran.log; sleep 0.0%d; : %s"):format(self.steps, math.random(5), self.world.folder)
      table.insert(blocks, { tool = "Bash", input = { command = command } })
    elseif roll < 0.4 then
      table.insert(blocks, { tool = "Write", input = { file_path = "out/" .. self.steps, content = "x" } })
    end
    local fault = math.random() < 0.05 and { kind = "drop", after = math.random(2) } or nil
    table.insert(steps, { blocks = blocks, chunk = 24, pace = 0.002, fault = fault })
  end
  self.world.server:add(unpack(steps))
end

function Run:start_editor()
  self.ed, self.bufs = self.world:editor(OPTIONS), {}
  self.ed:cmd("enew | call setline(1, 'text')")
  self.code = self.ed:buf()
  for n = 1, CHATS do
    self.bufs[n] = self.ed:chat(self.paths[n] and self.world:read(self.paths[n]) and self.paths[n])
    self.paths[n] = self.ed:name()
  end
end

-- Returns once the server has taken the message, from when on it must never be lost.
function Run:send(number)
  local ed, n, message = self.ed, math.random(CHATS), ("message-%d;"):format(number)
  ed:cmd("buffer " .. self.bufs[n])
  if math.random() < 0.8 then
    ed:wait_state("idle", 0)
  end
  ed:send(message)
  t.wait(message .. " to be taken", function()
    local taken = not ed:draft():find(message, 1, true)
    if not taken and ed:status(0).state == "idle" then
      ed:keys("<CR>")
    end
    return taken
  end)
  table.insert(self.sent, { chat = n, path = self.paths[n], text = message })
end

function Run:disturb(roll)
  local ed = self.ed
  vim.wait(math.random(0, 20))
  local server = ed:server_pid()
  if roll < 0.1 then
    self.counts.cancels = self.counts.cancels + 1
    ed:keys("<C-\\><C-n>:VibingCancel<CR>")
  elseif roll < 0.3 then
    self.counts.inline = self.counts.inline + 1
    ed:cmd(("buffer %d | 1VibingInline INLINE"):format(self.code))
  elseif roll < 0.3 + self.kills and server then
    self.counts.server_kills = self.counts.server_kills + 1
    vim.uv.kill(server, "sigkill")
    ed:wait_state("idle")
    t.wait("the editor to notice", function()
      return ed:server_pid() ~= server
    end)
  elseif roll < 0.3 + 2 * self.kills and server then
    self.counts.editor_kills = self.counts.editor_kills + 1
    ed:kill()
    self:start_editor()
  elseif roll > 0.85 then
    self:visit(roll)
  end
end

-- A second Neovim or `vibing attach` joins a chat. The one before it quits or is killed.
function Run:visit(roll)
  self.counts.visits = self.counts.visits + 1
  self:end_visit(roll > 0.925)
  local path = self.sent[#self.sent].path
  if not self.world:read(path) then
    return
  elseif self.counts.visits % 3 == 0 then
    local options = { cwd = self.world.project, env = self.world:environment(), clear_env = true }
    self.follower = vim.fn.jobstart({ t.program, "attach", path }, options)
  else
    self.visitor = self.world:editor(OPTIONS)
    self.visitor:chat(path)
  end
end

function Run:end_visit(is_killed)
  if self.visitor then
    self.visitor[is_killed and "kill" or "quit"](self.visitor)
  elseif self.follower then
    vim.fn.jobstop(self.follower)
  end
  self.visitor, self.follower = nil, nil
end

function Run:check()
  local ed, world = self.ed, self.world
  self:end_visit(false)
  for n, buf in ipairs(self.bufs) do
    ed:cmd("buffer " .. buf)
    ed:wait_state("idle", 0)
    ed:send("The end")
    ed:wait_state("idle", 0)
    local text = world:read(self.paths[n])
    for _, message in ipairs(self.sent) do
      t.eq({ message.text, t.count(text, message.text) }, { message.text, message.chat == n and 1 or 0 })
    end
    t.eq(ed:text() .. "\n", world:read(self.paths[n]))
  end
  local ran = {}
  for step in (world:read("ran.log") or ""):gmatch("%d+") do
    t.eq({ step, ran[step] }, { step })
    ran[step] = true
  end
  self.counts.commands = vim.tbl_count(ran)
  local server = ed:server_pid()
  ed:quit()
  t.wait_gone(server)
  t.wait("every child to end", function()
    return not world:run({ "ps", "-A", "-o", "args=" }).stdout:find(": " .. world.folder, 1, true)
  end)
end

-- `kills` is the chance, after each message, that the server is killed, and also that Neovim is. `watch` is called
-- after each message. Returns what was counted.
return function(world, messages, seed, kills, watch)
  math.randomseed(seed)
  -- Drawn first, since how many numbers the script takes depends on timing.
  local rolls = {}
  for number = 1, messages do
    rolls[number] = math.random()
  end
  local counts = { cancels = 0, visits = 0, inline = 0, server_kills = 0, editor_kills = 0 }
  local run = setmetatable({ world = world, kills = kills, steps = 0, paths = {}, sent = {}, counts = counts }, Run)
  world.server:configure({ report_bodies = false })
  world.server:add({
    blocks = { { tool = "ReplaceSelection", input = { text = "text" } } },
    when = "INLINE",
    ["repeat"] = true,
  })
  run:start_editor()
  for number = 1, messages do
    run:script(math.max(#world.server.requests + 100 - run.steps, 1))
    run:send(number)
    run:disturb(rolls[number])
    if watch then
      watch(number, run.ed)
    end
  end
  run:check()
  counts.requests = #world.server.requests
  return counts
end
