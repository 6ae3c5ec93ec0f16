local bench = require("bench")
local servers = require("language_servers")
local t = require("harness")

local STEPS = 21

-- The steps of one turn that repeats a call, each from the end of a reply to the request that carries the result.
local function steps(ed, name, input)
  local server, calls = ed.world.server, {}
  server:configure({ report_bodies = false })
  local requests, replies = #server.requests, #server.replies
  for n = 1, STEPS do
    calls[n] = t.call(name, input)
  end
  server:add(unpack(calls))
  server:add("Done.")
  bench.keep_going(ed)
  ed:send("Go")
  t.wait("the turn", function()
    vim.wait(200)
    return server.replies[replies + STEPS + 1]
  end)
  ed:wait_state("idle", 0)
  server:configure({ report_bodies = true })
  t.eq(select(2, servers.use(ed, name, input)), false)
  return vim.tbl_map(function(n)
    return (server.requests[requests + n + 1].arrived - server.replies[replies + n].ended) * 1000
  end, vim.fn.range(1, STEPS))
end

for _, count in ipairs({ 30, 300 }) do
  t.test(("a language server in %d files"):format(count), function(world)
    local ed = world:chat({ chat = { auto_title = false } })
    servers.clangd(ed, servers.c_project(world, count - 2))
    local function query(operation, new_name)
      return { operation = operation, file_path = "f1.c", line = 3, symbol = "add", new_name = new_name }
    end
    servers.use(ed, "Lsp", query("references"))
    ed:lua([[
      vim.api.nvim_create_autocmd("LspRequest", { callback = function(event)
        local now = vim.uv.hrtime() / 1e6
        if event.data.request.type == "pending" then _G.began = now else table.insert(_G.took, now - _G.began) end
      end })]])
    for _, operation in ipairs({ "definition", "references" }) do
      ed:lua("_G.took = {}")
      local whole, own = steps(ed, "Lsp", query(operation)), ed:lua("return _G.took")
      local over = bench.median(STEPS, function(n)
        return whole[n] - own[n]
      end)
      bench.report(("An Lsp step, %s in %d files, over clangd's own time"):format(operation, count), over)
    end
    if count == 30 then
      local stall = bench.watch_stalls(ed)
      t.eq(select(2, servers.use(ed, "Lsp", query("rename", "sum"))), false)
      bench.report("Longest editor stall during a rename in 30 files", stall())
    end
  end)
end
