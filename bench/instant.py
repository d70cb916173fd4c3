"""Two bare ASGI programs on uvicorn: python instant.py [URL] SOCKET-DESCRIPTOR

Without a URL it is a stateless MCP server that answers at once. With one it forwards each request there with aiohttp,
which is the least that a gateway on this stack can do.
"""

import json
import os
import socket
import sys

import aiohttp
import uvicorn

_FORWARDED = (b"content-type", b"accept", b"mcp-protocol-version", b"mcp-method", b"mcp-name")
_CALLED = {"resultType": "complete", "content": [{"type": "text", "text": '{"n":1}'}], "structuredContent": {"n": 1}}
_clients = []


async def _serve(_, body):
    request = json.loads(body)
    result = json.loads(os.environ["LISTING"]) if request["method"] == "tools/list" else _CALLED
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode()


async def _forward(scope, body):
    if not _clients:
        _clients.append(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
    headers = {name.decode(): value.decode() for name, value in scope["headers"] if name in _FORWARDED}
    async with _clients[0].post(sys.argv[1], data=body, headers=headers) as response:
        return await response.read()


async def app(scope, receive, send):
    body, more = b"", True
    while more:
        event = await receive()
        body, more = body + event.get("body", b""), event.get("more_body")
    answer = await (_forward if len(sys.argv) > 2 else _serve)(scope, body)
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(answer))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": answer})


if __name__ == "__main__":
    quiet = {"log_level": "critical", "access_log": False, "server_header": False, "date_header": False}
    config = uvicorn.Config(app, lifespan="off", ws="none", proxy_headers=False, backlog=4096, **quiet)
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[-1]))])
