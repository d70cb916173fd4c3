"""Ways for one server or caller to flood a gateway, beside a neighbour who only makes calls."""

import json
import subprocess
import sys
from contextlib import contextmanager

from .gateway import Gateway, HttpHost, raw_post, table
from .host import SCRIPTED, result_line
from .tokens import Tokens

_SESSIONS, _POSTERS = 32, 100
# Each thread sends its request again and again, and reads whatever comes back.
_POSTING = """
import socket, sys, threading
request, port = sys.stdin.buffer.read(), int(sys.argv[1])
def post():
    while True:
        try:
            with socket.create_connection(("127.0.0.1", port)) as connection:
                connection.sendall(request)
                connection.recv(1 << 16)
        except ConnectionRefusedError:
            return
        except OSError:
            pass
for _ in range(int(sys.argv[2])):
    threading.Thread(target=post).start()
print(flush=True)
"""


@contextmanager
def crowded_gateway(folder):
    """`s` is the neighbour's server, `noisy` is another, and `guarded` wants a token."""
    command, tokens = [*SCRIPTED, folder], Tokens(folder)
    more = (
        table("servers.noisy", command=command) + table("servers.guarded", command=command) + tokens.access("guarded")
    )
    with Gateway({"command": command}, more) as ward:
        yield ward, tokens


@contextmanager
def _from_servers(ward, step):
    hosts = [HttpHost(ward.url.replace("/s/", "/noisy/")).greet() for _ in range(_SESSIONS)]
    for host in hosts:
        host.ask("ping", [result_line({}), step])
    try:
        yield
    finally:
        for host in hosts:
            host.http("DELETE").all()


def notifications(ward, _):
    return _from_servers(ward, {"again": json.dumps({"jsonrpc": "2.0", "method": "notifications/x"})})


def standard_error(ward, _):
    return _from_servers(ward, {"again": "a line of its log", "to": "stderr"})


@contextmanager
def brackets(ward, tokens):
    body = b'{"jsonrpc":"2.0","id":1,"method":"x","params":%b%b}' % (b"[" * (1 << 19), b"]" * (1 << 19))
    request = raw_post(ward.url.replace("/s/", "/guarded/"), body, f"Authorization: Bearer {tokens.of('a', '')}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _POSTING, str(ward.port), str(_POSTERS)], **pipes) as posters:
        with posters.stdin:
            posters.stdin.write(request)
        posters.stdout.readline()
        try:
            yield
        finally:
            posters.kill()


FLOODS = {
    "32 sessions of one server flood notifications": notifications,
    "32 sessions of one server flood standard error": standard_error,
    "a token with no scope posts 100 bodies of brackets": brackets,
}
