"""A real `schemaward serve --listen`, and a bare host that speaks HTTP to it."""

import http.client
import itertools
import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

from .host import Host
from .schemas import ECOSYSTEM, NODE_22, ROOT
from .service import Service, body_of, eventually

FIXTURE = [sys.executable, ROOT / "tests/conformance/fixture_server.py"]
TASKS_SERVER = [NODE_22, ECOSYSTEM / "tasks_server.mjs"]
META = "io.modelcontextprotocol/"
STATELESS = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": {}}
GREETING = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bare", "version": "1"}}


def table(name, **keys):
    return f"[{name}]\n" + "".join(f"{key} = {json.dumps(value, default=str)}\n" for key, value in keys.items())


@contextmanager
def http_server(command, **popen):
    """Runs a server on a loopback socket that it inherits, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as sock:
        sock.listen(4096)
        process = subprocess.Popen([*command, str(sock.fileno())], pass_fds=[sock.fileno()], **popen)
        url = f"http://127.0.0.1:{sock.getsockname()[1]}/mcp"
    with process:
        try:
            yield url
        finally:
            process.kill()


class Gateway(Service):
    """It serves one server, `s`, whose table has `keys`. `first` precedes all tables, and `more` follows."""

    def __init__(self, keys, more="", *, first="", listen=None, port=0, flags=(), **options):
        self.settings = (
            first + table("listen", **{"anonymous": True} | (listen or {})) + table("servers.s", **keys) + more
        )
        super().__init__(self.settings, ["--listen", f"127.0.0.1:{port}", *flags], **options)
        self.port = self.events("ready")[0]["listen_port"]
        self.url = f"http://127.0.0.1:{self.port}/s/mcp"


def raw_post(url, message, *headers):
    address, body = urlsplit(url), body_of(message)
    head = [f"POST {address.path} HTTP/1.1", f"Host: {address.netloc}", "Content-Type: application/json", *headers]
    return "\r\n".join([*head, f"Content-Length: {len(body)}", "", ""]).encode() + body


def slow_call(ward, name, meanwhile, *headers):
    """The status of a stateless call whose last byte is sent only after `meanwhile` has returned."""
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "_meta": STATELESS}}
    mirrored = ("MCP-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", f"Mcp-Name: {name}")
    data = raw_post(ward.url, call, *mirrored, *headers)
    with socket.create_connection(("127.0.0.1", urlsplit(ward.url).port)) as connection:
        connection.sendall(data[:-1])
        eventually(lambda: ward.metric("streams") == 1)
        meanwhile()
        connection.sendall(data[-1:])
        return int(connection.recv(12)[9:])


class Reply:
    """An HTTP response, read one message at a time."""

    def __init__(self, connection):
        self.connection, self._response = connection, connection.getresponse()
        self.status, self.headers = self._response.status, self._response.headers

    def __iter__(self):
        if self.headers.get_content_type() != "text/event-stream":
            yield from map(json.loads, filter(None, [self._response.read()]))
            return
        yield from (json.loads(line[5:]) for line in self._response if line.startswith(b"data:") and line[5:].strip())

    def close(self):
        self._response.close()
        self.connection.close()

    def all(self):
        try:
            return list(self)
        finally:
            self.close()

    def last(self):
        return self.all()[-1]


class HttpHost:
    """In a session unless it is `stateless`. It has the methods of `Host` that the one set of cases needs."""

    def __init__(self, url, folder=None, *, stateless=False, token=None, connect=http.client.HTTPConnection):
        self._url, self._connect = urlsplit(url), connect
        self.folder, self.stateless, self.token = folder, stateless, token
        self.session = None
        self._ids = itertools.count(1)

    def http(self, method, body=None, headers=None, target=None):
        connection = self._connect(self._url.netloc, timeout=60)
        usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        usual |= {"Mcp-Session-Id": self.session, "Authorization": self.token and f"Bearer {self.token}"}
        sent = {name: value for name, value in (usual | (headers or {})).items() if value is not None}
        connection.request(method, target or self._url.path, body and body_of(body), sent)
        return Reply(connection)

    def greet(self):
        reply = self.post("initialize", **GREETING)
        self.session = reply.headers["Mcp-Session-Id"]
        assert "result" in reply.last()
        assert self.http("POST", {"jsonrpc": "2.0", "method": "notifications/initialized"}).all() == []
        return self

    def post(self, method, script=None, headers=None, **params):
        meta = (
            (STATELESS if self.stateless else {})
            | ({} if script is None else {"script": script})
            | params.pop("_meta", {})
        )
        mirrored = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": params.get("name")}
        request_id = 1 if self.stateless else next(self._ids)
        message = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params | {"_meta": meta}}
        return self.http("POST", message, (mirrored if self.stateless else {}) | (headers or {}))

    def ask(self, method, script=None, **params):
        return self.post(method, script, **params).last()

    def send(self, message):
        self._last = self.http("POST", message).last()

    def response(self, request_id):
        return self._last

    call, listed, record, arrived = Host.call, Host.listed, Host.record, Host.arrived
