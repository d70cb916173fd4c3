"""The scripted server over Streamable HTTP: python scripted_http.py FOLDER SOCKET-DESCRIPTOR

A script's lines become events. A step {"http": [status, headers]} first sets the response's head, once any file that
its "after" names is there. The rest are then written as they are. `requests` gets each request's method and headers.

Files in the folder change what it does:
`forget` ends the sessions, `notices` is sent on the GET stream, `resumed` answers a GET with Last-Event-ID, `quiet`
leaves the GET stream silent, and `script` stands for every request's own. `unknown` has the status and body for a
session that is not known. With `metadata`, that is its resource's metadata and it wants a token.
"""

import json
import socket
import sys
import time
import uuid
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from scripted_server import answer

FOLDER = Path(sys.argv[1])
SESSIONS = set()
EVENTS = {"Content-Type": "text/event-stream"}


def taken(name):
    with suppress(FileNotFoundError):
        text = (FOLDER / name).read_text()
        (FOLDER / name).unlink()
        return text


def add_line(name, line):
    with (FOLDER / name).open("ab", 0) as file:
        file.write(line + b"\n")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def head(self, status, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()

    def is_known(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = {"method": self.command, "path": self.path, "port": self.client_address[1], **headers}
        add_line("requests", json.dumps(request).encode())
        if taken("forget") is not None:
            SESSIONS.clear()
        if (FOLDER / "metadata").exists() and "authorization" not in headers:
            is_asked = self.path.startswith("/.well-known/")
            return self.refuse(200, (FOLDER / "metadata").read_text()) if is_asked else self.refuse(401)
        if headers.get("mcp-session-id") in (None, *SESSIONS):
            return True
        return self.refuse(*json.loads((FOLDER / "unknown").read_text()) if (FOLDER / "unknown").exists() else [404])

    def refuse(self, status, body=""):
        self.head(status)
        self.wfile.write(body.encode())

    def do_DELETE(self):
        if self.is_known():
            self.head(200)

    def do_GET(self):
        if not self.is_known():
            return
        self.head(200, EVENTS)
        if (FOLDER / "quiet").exists():
            self.rfile.read()
            return
        while not (text := taken("resumed" if "Last-Event-ID" in self.headers else "notices")):
            time.sleep(0.02)
            self.wfile.write(b":\n")
        self.wfile.write(text.encode())

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.is_known():
            return
        add_line("record", body)
        message, headers = json.loads(body), dict(EVENTS)
        if message.get("method") == "initialize":
            SESSIONS.add(headers.setdefault("Mcp-Session-Id", uuid.uuid4().hex))
        script = FOLDER / "script"
        steps = json.loads(script.read_text()) if script.exists() else answer(message, FOLDER)
        if "id" not in message or "method" not in message:
            self.head(202)
        elif steps and "http" in steps[0] and isinstance(steps[0], dict):
            self.perform([{"until": steps[0].get("after", ".")}], message, b"")
            self.head(*steps[0]["http"])
            self.perform(steps[1:], message, b"%b")
        elif steps != [{"hang up": True}]:
            self.head(200, headers)
            self.perform(steps or [{"wait": True}], message, b"data: %b\r\n\r\n")

    def perform(self, steps, message, frame):
        for step in steps:
            match step:
                case {"wait": _}:
                    self.rfile.read()
                    add_line("disconnected", json.dumps(message["id"]).encode())
                case {"sleep": seconds}:
                    time.sleep(seconds)
                case {"until": name}:
                    while not (FOLDER / name).exists():
                        time.sleep(0.02)
                case {"forever": text, "pause": seconds}:
                    while not time.sleep(seconds):
                        self.wfile.write(text.encode())
                case {"gzip": text, "times": times}:
                    packer = zlib.compressobj(wbits=step.get("wbits", 31))
                    data = text.replace("$ID", json.dumps(message["id"])).encode()
                    self.wfile.write(b"".join(packer.compress(data) for _ in range(times)) + packer.flush())
                case _:
                    self.wfile.write(
                        frame % step.replace("$ID", json.dumps(message["id"])).encode(errors="surrogateescape")
                    )


class Server(ThreadingHTTPServer):
    def handle_error(self, *_):
        pass


server = Server(None, Handler, bind_and_activate=False)
server.socket = socket.socket(fileno=int(sys.argv[-1]))
server.serve_forever()
