"""Times a call in each HTTP direction beside the usual bridges."""

import json
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from httptools import HttpResponseParser
from tqdm import tqdm

from tests.support.gateway import GREETING, Gateway, HttpHost, table
from tests.support.host import SCRIPTED, write_pages
from tests.support.issuer import Issuer
from tests.support.schemas import COUNTED, NODE_22, ROOT, tool
from tests.support.service import SCHEMAWARD, eventually

from .figures import Figure
from .load import side_by_side
from .workloads import SMALL_SCHEMA, SMALL_VALUE

BRIDGES = ROOT / "bench/node_modules/.bin"
_PARAMS = {"name": "small", "arguments": SMALL_VALUE}
_CALL = (
    json.dumps({"jsonrpc": "2.0", "id": 0, "method": "tools/call", "params": _PARAMS})
    .replace('"id": 0', '"id": %d')
    .encode()
)


class Caller:
    """Calls in one session on one kept connection, with as little work of its own as will do."""

    def __init__(self, url, token=None):
        host = HttpHost(url, token=token).greet()
        host.listed()
        _, _, address, path = url.split("/", 3)
        headers = [f"POST /{path} HTTP/1.1", f"Host: {address}", f"Mcp-Session-Id: {host.session}"]
        headers += ["Content-Type: application/json", "Accept: application/json, text/event-stream"]
        self._head = "\r\n".join([*headers, *([f"Authorization: Bearer {token}"] if token else []), ""]).encode()
        self._address, self._id, self._socket = address.split(":"), 100, None

    def on_body(self, chunk):
        self._body += chunk

    def on_message_complete(self):
        self._done = True

    def __call__(self):
        if self._socket is None:
            self._socket, self._parser = socket.create_connection(self._address), HttpResponseParser(self)
        self._id, self._body, self._done = self._id + 1, b"", False
        body = _CALL % self._id
        self._socket.sendall(b"%bContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body))
        while not self._done:
            self._parser.feed_data(self._socket.recv(1 << 16) or b"closed")
        if b"structuredContent" not in self._body:
            raise RuntimeError(f"an honest call was refused: {self._body}")


def _stdio_caller(stack, folder, *command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = stack.enter_context(
        subprocess.Popen(command, **pipes, env={"HOME": str(folder), "PATH": os.environ["PATH"]})
    )
    stack.callback(process.terminate)
    ids = iter(range(1, 10**9))

    def send(line):
        process.stdin.write(line + b"\n")
        process.stdin.flush()

    def one_call():
        send(_CALL % next(ids))
        if b"structuredContent" not in process.stdout.readline():
            raise RuntimeError("an honest call was refused")

    send(json.dumps({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": GREETING}).encode())
    process.stdout.readline()
    send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')
    return one_call


def _mcp_proxy(stack, command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [NODE_22, BRIDGES / "mcp-proxy", "--host", "127.0.0.1", "--port", str(port), "--", *command]
    stack.callback(
        stack.enter_context(subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)).terminate
    )

    def connected():
        with suppress(ConnectionError):
            return Caller(f"http://127.0.0.1:{port}/mcp")

    return eventually(connected)


def calls(folder):
    command = [*SCRIPTED, folder]
    with ExitStack() as stack:
        issuer = stack.enter_context(Issuer(folder))
        guarded = table("servers.g", command=command) + table(
            "servers.g.access", issuer=issuer.url, tool_scopes=["read"]
        )
        ward = stack.enter_context(Gateway({"command": command}, guarded))
        with_access = ward.url.replace("/s/", "/g/")
        works = {"ours": Caller(ward.url), "access": Caller(with_access, issuer.token(with_access, "read"))}
        works["mcp-proxy"] = _mcp_proxy(stack, command)
        ms = side_by_side("listener", works, 20, 100)
        works = {
            "url": _stdio_caller(stack, folder, *SCHEMAWARD, "proxy", "--url", ward.url),
            "mcp-remote": _stdio_caller(stack, folder, NODE_22, BRIDGES / "mcp-remote", ward.url, "--allow-http"),
        }
        ms = {name: each * 1e3 for name, each in (ms | side_by_side("proxy --url", works, 20, 100)).items()}
    return [
        Figure(
            "A call through the listener to a stdio server", "mcp-proxy", ms["ours"], ms["mcp-proxy"], "ms", at_most=0.5
        ),
        Figure("The same with `access` and a known token", "without", ms["access"], ms["ours"], "ms", at_most=1.25),
        Figure("A call through `proxy --url`", "mcp-remote", ms["url"], ms["mcp-remote"], "ms", at_most=1),
    ]


def run():
    if not BRIDGES.exists():
        tqdm.write("The gateway benchmarks are skipped: Node's packages are not installed.")
        return []
    with tempfile.TemporaryDirectory() as name:
        write_pages(folder := Path(name), [tool("small", SMALL_SCHEMA, COUNTED)])
        return calls(folder)
