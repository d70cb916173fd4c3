"""A small MCP server that writes down how it was started, and all that reaches it: server.py FOLDER NAME [WORD...]

Over HTTP, the first step of a request's path is the NAME.
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [{"name": "count", "description": "Counts." + os.environ.get("MORE", ""), "inputSchema": COUNT}]


def note(folder, name, **what):
    with Path(folder, f"{name}.jsonl").open("a") as file:
        file.write(json.dumps(what) + "\n")


def answer(message):
    params = message.get("params") or {}
    results = {
        "initialize": {
            "protocolVersion": params.get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "counter", "version": "1"},
        },
        "tools/list": {"tools": TOOLS},
        "tools/call": {"content": [{"type": "text", "text": "counted"}]},
        "ping": {},
    }
    if "id" not in message or "method" not in message:
        return None
    if message["method"] not in results:
        return {"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "Method not found"}}
    return {"jsonrpc": "2.0", "id": message["id"], "result": results[message["method"]]}


class Handler(BaseHTTPRequestHandler):
    """Its server has the `folder`. It also plays a forward proxy, whose requests have a whole URL as their path."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(405)

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        name = self.path.partition("?")[0].split("/")[-2]
        note(self.server.folder, name, message=message, path=self.path, headers=headers)
        body = json.dumps(response).encode() if (response := answer(message)) else b""
        self.send_response(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main(folder, name, *words):
    note(folder, name, words=words, env=dict(os.environ), cwd=str(Path.cwd()))
    for line in sys.stdin:
        note(folder, name, message=(message := json.loads(line)))
        if "--exit-at-discover" in words and message.get("method") == "server/discover":
            sys.exit("unknown request")
        if response := answer(message):
            print(json.dumps(response), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
