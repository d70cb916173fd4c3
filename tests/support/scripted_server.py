"""A stdio MCP server that misbehaves on request, and records every line that reaches it.

In the folder that it is given, `pages.json` maps each cursor (null for the first) to the text of its page, or to
null for no answer, and `record` gets the lines. `result`, if it is there, answers every call.

A request's `_meta.script` is the lines to answer with, where $ID stands for its id.
"""

import json
import os
import sys
import time
from pathlib import Path

GREETING = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}}, "logging": {}},
    "serverInfo": {"name": "scripted", "version": "1"},
}


def answer(message, folder):
    params = message.get("params") or {}
    script = params.get("_meta", {}).get("script")
    if script is not None or "method" not in message or "id" not in message:
        return script or []
    if message["method"] == "tools/list":
        member = json.loads((folder / "pages.json").read_text())[json.dumps(params.get("cursor"))]
    elif message["method"] == "tools/call" and (folder / "result").exists():
        member = '"result":' + (folder / "result").read_text()
    else:
        results = {"initialize": GREETING, "tools/call": {"content": [], "structuredContent": {"n": 1}}}
        member = '"result":' + json.dumps(results.get(message["method"], {}))
    return ['{"jsonrpc":"2.0","id":$ID,' + member + "}"] if member else []


def perform(step, request_id, folder):
    out = sys.stdout.buffer
    match step:
        case {"exit": status}:
            sys.exit(status)
        case {"stderr": text}:
            print(text, file=sys.stderr, flush=True)
        case {"sleep": seconds}:
            time.sleep(seconds)
        case {"endless": start}:
            out.write(start.replace("$ID", request_id).encode())
            while True:
                out.write(b"x" * 65536)
        case {"again": line}:
            while True:
                getattr(sys, step.get("to", "stdout")).buffer.write(f"{line}\n".encode() * 1000)
        case {"numbered": name, "times": times}:
            for number in range(times):
                perform((folder / name).read_text().replace("$N", str(number)), request_id, folder)
        case {"unfinished": size}:
            out.write(b"x" * size)
            out.flush()
        case {"touch": name}:
            (folder / name).touch()
        case {"long": start, "bytes": size}:
            perform(start + "x" * size + '"]}}', request_id, folder)
        case {"until": name}:
            while not (folder / name).exists():
                time.sleep(0.01)
        case {"file": name}:
            perform((folder / name).read_text(), request_id, folder)
        case {"environment": name}:
            told = {"jsonrpc": "2.0", "method": "environment", "params": {"value": os.environ.get(name)}}
            perform(json.dumps(told), request_id, folder)
        case _:
            out.write(step.replace("$ID", request_id).encode(errors="surrogateescape") + b"\n")
            out.flush()


def main(folder):
    with (folder / "record").open("ab", 0) as record:
        for line in sys.stdin.buffer:
            record.write(line)
            try:
                message = json.loads(line)
            except ValueError:  # as the SDKs do
                continue
            for step in answer(message, folder):
                perform(step, json.dumps(message.get("id")), folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
