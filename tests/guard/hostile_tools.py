"""Runs a real server, and adds the tools of hostile cases to its own: python hostile_tools.py CASES SERVER-COMMAND...

A call to one of them is answered with the argument `value` as its structured result.
"""

import json
import subprocess
import sys
import threading
from pathlib import Path

CASES = json.loads(Path(sys.argv[1]).read_text())
server = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def send(message):
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def add_tools():
    for message in map(json.loads, server.stdout):
        if "tools" in message.get("result", {}):
            message["result"]["tools"] += [case["tool"] | {"name": name} for name, case in CASES.items()]
        send(message)


threading.Thread(target=add_tools).start()
with server.stdin:
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if request.get("method") == "tools/call" and request["params"]["name"] in CASES:
            value = request["params"]["arguments"].get("value", {})
            result = {"content": [{"type": "text", "text": "accepted"}], "structuredContent": value}
            send({"jsonrpc": "2.0", "id": request["id"], "result": result})
        else:
            server.stdin.write(line)
            server.stdin.flush()
