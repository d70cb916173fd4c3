"""A bare MCP host that speaks raw lines to `schemaward proxy`, with the scripted server behind it."""

import contextlib
import itertools
import json
import queue
import re
import subprocess
import sys
import threading
from pathlib import Path

from .service import SCHEMAWARD, body_of

SCRIPTED = [sys.executable, str(Path(__file__).with_name("scripted_server.py"))]
SCRIPTED_HTTP = [sys.executable, str(Path(__file__).with_name("scripted_http.py"))]


def result_line(result):
    """A line of a script."""
    return '{"jsonrpc":"2.0","id":$ID,"result":' + (result if isinstance(result, str) else json.dumps(result)) + "}"


def write_pages(folder, *pages):
    """Each page is a list of tools."""
    cursors = [None, *(f"page{number}" for number in range(1, len(pages))), None]
    results = [
        {"tools": page} | ({"nextCursor": cursor} if cursor else {})
        for page, cursor in zip(pages, cursors[1:], strict=True)
    ]
    write_members(
        folder, {cursor: '"result":' + json.dumps(page) for cursor, page in zip(cursors, results, strict=False)}
    )


def write_members(folder, by_cursor):
    (folder / "pages.new").write_text(json.dumps({json.dumps(cursor): text for cursor, text in by_cursor.items()}))
    (folder / "pages.new").replace(folder / "pages.json")


class Host:
    def __init__(self, folder, *flags, command=None, **popen):
        self.folder = folder
        self._ids = itertools.count(1)
        self._lines = queue.Queue()
        self.others = []
        with (folder / "stderr").open("w") as errors:
            is_remote = "--url" in flags or "--url-env" in flags
            command = command or [*SCHEMAWARD, "proxy", *flags, *([] if is_remote else ["--", *SCRIPTED, folder])]
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, **popen
            )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                self._lines.put(line)
        self._lines.put(b"null")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert "internal_error" not in self.stderr()
        assert not re.search('File ".*/schemaward/', self.stderr()), "a traceback"

    def close(self):
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        return self.process.wait(60)

    def send(self, message):
        self.process.stdin.write(body_of(message) + b"\n")
        self.process.stdin.flush()

    def line(self):
        return self._lines.get(timeout=60)

    def next(self):
        """The next message, or None when the proxy's output has ended."""
        return json.loads(self.line())

    def begin(self, method, script=None, **params):
        request_id = next(self._ids)
        if script is not None:
            params["_meta"] = params.get("_meta", {}) | {"script": script}
        self.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id

    def response(self, request_id):
        """Whatever comes first is kept in `others`."""
        while "method" in (message := self.next()) or message["id"] != request_id:
            self.others.append(message)
        return message

    def ask(self, method, script=None, **params):
        return self.response(self.begin(method, script, **params))

    def call(self, name, arguments, script=None, **params):
        return self.ask("tools/call", script, name=name, arguments=arguments, **params)

    def listed(self):
        return [tool["name"] for tool in self.ask("tools/list")["result"]["tools"]]

    def record(self):
        """The lines that have reached the server, once all that was sent before has had its turn."""
        self.ask("ping")
        return [line for line in (self.folder / "record").read_bytes().splitlines() if b'"method": "ping"' not in line]

    def arrived(self, method="tools/call"):
        return [message for message in map(json.loads, self.record()) if message.get("method") == method]

    def stderr(self):
        return (self.folder / "stderr").read_text()
