"""Answers an upgrade, and reads the `hello` with any descriptors that come beside it."""

import asyncio
import json
import os
import socket
from typing import Any, NamedTuple

import msgspec

from ...api.errors import SchemawardError
from ...api.handover import LAUNCHER, PROTOCOL
from ...api.names import LABEL_RULE, is_label
from ...shares.memory import NO_ROOM, Holding

_SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %b\r\n\r\n" % PROTOCOL
_LONGEST_HELLO, _READ_BYTES, _MOST_DESCRIPTORS = 4 << 20, 1 << 16, 3


class HandoverError(SchemawardError):
    """The handover is refused."""


class Remote(msgspec.Struct):
    """All that says how a launcher would reach its server."""

    options: dict[str, Any]
    environment: dict[str, str]
    folder: str
    settings_file: str
    logins_folder: str


class Hello(msgspec.Struct):
    name: str
    token: str | None = None
    resume: str | None = None
    # A launcher gives its version, and either `remote` or its child's pipes. That child may be a bridge to HTTP.
    launcher: int | None = None
    remote: Remote | None = None
    is_bridged: bool = False
    # What the last service left undone: half a line to the server, and the server's requests that were open.
    ends_line: bool = False
    unanswered: list[str | int | float] = []


class Opening(NamedTuple):
    hello: Hello
    pipes: list[int]
    # What came after the hello.
    rest: bytes


async def read_opening(sock: socket.socket, holding: Holding, pipes: list[int]) -> Opening:
    """Descriptors are added to `pipes`, whose owner closes them. Raises HandoverError or OSError."""
    await asyncio.get_running_loop().sock_sendall(sock, _SWITCHING)
    received, data = bytearray(), b""
    while b"\n" not in data:
        await _readable(sock)
        data, descriptors, _, _ = socket.recv_fds(sock, _READ_BYTES, _MOST_DESCRIPTORS)
        for each in descriptors:
            os.set_inheritable(each, False)
        pipes += descriptors
        received += data
        if not data or len(received) > _LONGEST_HELLO or len(pipes) > _MOST_DESCRIPTORS:
            raise HandoverError(f"the first frame must be a hello of at most {_LONGEST_HELLO} bytes")
        if not holding.resize(len(received)):
            raise HandoverError(NO_ROOM)
    line, _, rest = bytes(received).partition(b"\n")
    return Opening(_hello_in(line), pipes, rest)


def _hello_in(line: bytes) -> Hello:
    kind, _, header = line.partition(b"\t")
    if kind != b"hello":
        raise HandoverError("the first frame must be a hello")
    try:
        hello = msgspec.convert(json.loads(header.partition(b"\t")[0]), Hello)  # an id may hold a lone surrogate
    except (ValueError, RecursionError) as error:
        raise HandoverError(f"the hello cannot be read: {error}") from None
    if not is_label(hello.name):
        raise HandoverError(LABEL_RULE)
    if hello.launcher not in (None, LAUNCHER):
        raise HandoverError("the proxy is of another release than the service; restart it")
    return hello


async def _readable(sock: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sock.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sock.fileno())
