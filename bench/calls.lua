-- wrk's script: stateless calls, of which only those that succeed are counted. Arguments: the tool's name, the body.
local threads = {}
succeeded = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(arguments)
  wrk.method, wrk.body = "POST", arguments[2]
  wrk.headers["Content-Type"] = "application/json"
  wrk.headers["Accept"] = "application/json, text/event-stream"
  wrk.headers["MCP-Protocol-Version"] = "2026-07-28"
  wrk.headers["Mcp-Method"] = "tools/call"
  wrk.headers["Mcp-Name"] = arguments[1]
end

function response(status, _, body)
  if status == 200 and body:find("structuredContent", 1, true) then succeeded = succeeded + 1 end
end

function done(summary)
  print("succeeded", threads[1]:get("succeeded"), summary.requests, summary.duration / 1e6)
end
