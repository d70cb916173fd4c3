"""Finds a Schemaward service, and exchanges the handover protocol's frames with it."""

import asyncio
import json
import math
import os
import socket
import subprocess
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import anyio

_UPGRADE = b"GET /v1/relay HTTP/1.1\r\nHost: schemaward\r\nConnection: Upgrade\r\nUpgrade: schemaward-relay/1\r\n\r\n"
_START = ("schemaward", "serve", "--shared", "--detach")
_OPEN_S, _START_S = 8, 60
_MOST_MISSED_BEATS = 4
_READ_BYTES = 1 << 16


class Frame(NamedTuple):
    kind: str
    header: Mapping[str, Any]
    message: bytes = b""


class Link:
    """One connection. A write never waits, so no cancellation can cut a frame in two."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(False)
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self._unsent = bytearray()
        self._has_unsent = anyio.Event()
        self._beat_s, self._missed_beats = math.inf, 0

    @property
    def backlog(self) -> int:
        return len(self._unsent)

    async def open(self, path: str, hello: Frame) -> None:
        # A full queue of connections is the only thing that a Unix socket waits for, and it cannot be polled.
        while True:
            with suppress(BlockingIOError):
                self._socket.connect(path)
                break
            await anyio.sleep(0.01)
        self._socket.sendall(_UPGRADE)
        status = (await self._line()).strip()
        if not status.startswith(b"HTTP/1.1 101"):
            raise ConnectionError(f"it is too old, full or stopping: it answered {status[:80]!r}")
        while (await self._line()).strip():
            pass
        self.write(hello)
        await self._flush()
        while (answer := _frame(await self._line())).kind != "ready":
            if answer.kind == "end":
                raise _RefusedError(answer.header.get("reason"))
        self._beat_s = answer.header.get("beat_s", math.inf)

    async def until_frozen(self) -> None:
        """It counts beats and not time, so that a host which was itself held up does not blame the service."""
        while self._missed_beats <= _MOST_MISSED_BEATS:
            await anyio.sleep(self._beat_s)
            self._missed_beats += 1

    def write(self, frame: Frame) -> None:
        header = json.dumps(frame.header, separators=(",", ":")) if frame.header else ""
        was_idle = not self._unsent
        self._unsent += b"%b\t%b\t%b\n" % (frame.kind.encode(), header.encode(), frame.message)
        if was_idle:
            self._send()
        if self._unsent:
            self._has_unsent.set()

    async def keep_writing(self) -> None:
        while True:
            await self._has_unsent.wait()
            await self._flush()
            self._has_unsent = anyio.Event()

    async def _flush(self) -> None:
        while self._unsent:
            await anyio.wait_writable(self._socket)
            self._send()

    async def read(self, take: Callable[[Frame], bool]) -> None:
        """Gives each frame to `take`, until that returns False. Raises OSError once the service has gone."""

        def take_all() -> bool:
            while self._lines:
                if not take(_frame(self._lines.popleft())):
                    return False
            return True

        def read_more() -> bool:
            self._receive()
            return take_all()

        if take_all():
            await _while_readable(self._socket, read_more)

    def close(self) -> None:
        self._socket.close()

    def _send(self) -> None:
        try:
            del self._unsent[: self._socket.send(self._unsent, socket.MSG_NOSIGNAL)]
        except BlockingIOError:
            pass
        except OSError:  # the reader reports it, after all that the service did send
            self._unsent.clear()

    async def _line(self) -> bytes:
        while not self._lines:
            await anyio.wait_readable(self._socket)
            self._receive()
        return self._lines.popleft()

    def _receive(self) -> None:
        if not (data := self._socket.recv(_READ_BYTES)):
            raise ConnectionError("it closed the connection")
        self._missed_beats = 0
        *whole, rest = data.split(b"\n")
        if whole:
            whole[0] = bytes(self._partial) + whole[0]
            self._partial.clear()
            self._lines += whole
        self._partial += rest


def _frame(line: bytes) -> Frame:
    kind, header, message = line.split(b"\t", 2)
    return Frame(kind.decode(), json.loads(header.decode()) if header else {}, message)


async def _while_readable(sock: socket.socket, read: Callable[[], bool]) -> None:
    """Calls `read` whenever there is data, until it returns False. On asyncio that needs no task to be woken."""
    try:
        task = asyncio.current_task()
    except RuntimeError:
        task = None
    if task is None:
        while True:
            await anyio.wait_readable(sock)
            if not read():
                return
    loop = task.get_loop()
    done: asyncio.Future[None] = loop.create_future()

    def on_readable() -> None:
        try:
            if not done.done() and not read():
                done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    loop.add_reader(sock, on_readable)
    try:
        await done
    finally:
        loop.remove_reader(sock)


class _RefusedError(ConnectionError):
    """The service is there, and will not take this session."""


class Service:
    def __init__(self, name: str, path: str | os.PathLike[str] | None, token: str | None) -> None:
        self._path = None if path is None else str(Path(path).expanduser().absolute())
        self.hello = {"name": name} | ({} if token is None else {"token": token})

    async def connect(self) -> Link:
        """Raises ConnectionError, which says why."""
        if self._path is not None:
            return await self._open(self._path)
        try:
            return await self._open(str(Path.home() / ".schemaward/shared.sock"))
        except ConnectionRefusedError:
            return await self._open(await _start_shared())

    async def _open(self, path: str) -> Link:
        link = Link()
        try:
            try:
                with anyio.fail_after(_OPEN_S):
                    await link.open(path, Frame("hello", self.hello))
            except BaseException:
                link.close()
                raise
        except _RefusedError as error:
            raise ConnectionError(f"the Schemaward service refused the session: {error}") from None
        except OSError as error:
            why = error.strerror or str(error) or f"no answer within {_OPEN_S} s"
            raise ConnectionRefusedError(f"the Schemaward service at {path} cannot be reached: {why}") from None
        return link


async def _start_shared() -> str:
    """The path of its socket."""
    try:
        with anyio.fail_after(_START_S):
            ran = await anyio.run_process(_START, stdin=subprocess.DEVNULL, check=False)
    except FileNotFoundError:
        why = "`schemaward` is not on PATH. Install it, or name a running service with `socket`"
    except OSError as error:
        why = error.strerror or f"it was not ready within {_START_S} s"
    else:
        if ran.returncode == 0:
            return os.fsdecode(ran.stdout.removesuffix(b"\n"))
        why = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise ConnectionError(f"the shared Schemaward service cannot be started: {why}")
