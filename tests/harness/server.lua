-- Drives `vibing-scripted`. crates/vibing-testkit describes the steps that it takes.
local expect = require("harness.expect")

local Server = {}
Server.__index = Server

local Request = {}
Request.__index = Request

local function text_of(content)
  if type(content) == "string" then
    return content
  end
  local texts = {}
  for _, block in ipairs(content or {}) do
    texts[#texts + 1] = block.text
  end
  return table.concat(texts, "\n")
end

-- The whole body, for asking whether something was sent at all.
function Request:json()
  return (vim.json.encode(self.body):gsub("\\/", "/"))
end

-- The text of the last message.
function Request:text()
  return text_of(self.body.messages[#self.body.messages].content)
end

-- Each message's text, without what the editor adds in <editor> tags.
function Request:texts()
  return vim.tbl_map(function(message)
    return vim.trim((text_of(message.content):gsub("<editor .-</editor>", "")))
  end, self.body.messages)
end

-- The tool results in the last message: { text, is_error, content }.
function Request:results()
  local results = {}
  for _, block in ipairs(self.body.messages[#self.body.messages].content) do
    if block.type == "tool_result" then
      table.insert(
        results,
        { text = text_of(block.content), is_error = block.is_error or false, content = block.content }
      )
    end
  end
  return results
end

function Server.start(program)
  local self = setmetatable({ requests = {}, side_requests = {}, replies = {}, violations = {}, answers = {} }, Server)
  local partial = ""
  self.job = vim.fn.jobstart({ program }, {
    clear_env = true,
    on_stdout = function(_, pieces)
      pieces[1] = partial .. pieces[1]
      partial = table.remove(pieces)
      for _, line in ipairs(pieces) do
        self:hear(vim.json.decode(line, { luanil = { object = true } }))
      end
    end,
  })
  expect.wait("the scripted server", function()
    return self.url
  end)
  return self
end

function Server:hear(event)
  self.url = self.url or event.url
  if event.request then
    table.insert(event.request.side and self.side_requests or self.requests, setmetatable(event.request, Request))
  end
  self.replies[#self.replies + 1] = event.replied
  self.violations[#self.violations + 1] = event.violation
  self.answers[#self.answers + 1] = event.ok or event.error
end

function Server:command(command)
  vim.fn.chansend(self.job, vim.json.encode(command) .. "\n")
  expect.eq(
    expect.wait("the scripted server's answer", function()
      return table.remove(self.answers, 1)
    end),
    true
  )
end

function Server:add(...)
  self:command({ add = { ... } })
end

function Server:release()
  self:command({ release = true })
end

function Server:configure(settings)
  self:command({ configure = settings })
end

-- Whether any request so far has held `needle`.
function Server:was_sent(needle)
  self:last()
  return vim.iter(vim.list_extend(vim.list_slice(self.requests), self.side_requests)):any(function(request)
    return request:json():find(needle, 1, true) ~= nil
  end)
end

-- Waits for the nth request that offers tools.
function Server:request(n)
  return expect.wait("request " .. n, function()
    return self.requests[n]
  end)
end

-- The newest request, once all that the server has seen has been heard of.
function Server:last()
  self:configure(vim.empty_dict())
  return self.requests[#self.requests]
end

return Server
