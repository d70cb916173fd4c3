"""Newline-delimited messages over a pair of pipes, with a cap on what one line may hold."""

import asyncio
import codecs
import contextlib
import os
import re
import shutil
import socket
import stat
import threading
from collections.abc import AsyncIterator
from pathlib import Path
from time import monotonic
from typing import IO

from ..config.settings import Limits
from ..protocol.messages import END_BYTES, ORDINARY_BYTES
from ..shares.account import Account
from ..shares.memory import NO_ROOM, Holding
from .upstream import Incoming, weight

_ENVELOPE_BYTES = 1 << 16
_is_blank = re.compile(rb"[ \t\r%b]*" % codecs.BOM_UTF8).fullmatch
# A line this many times over the cap is taken never to end.
_ENDLESS = 8
_READ_BYTES = 1 << 16
# A launcher buffers for its host, so a service that did too would let stalled hosts fill everyone's memory.
_MOST_UNWRITTEN_TO_A_SOCKET = 1 << 18
# More lines than this in one read are a backlog, which is read in turns.
_FREE_LINES = 2


class EndlessLineError(Exception):
    pass


def longest_line(limits: Limits) -> int:
    return max(limits.list_bytes, limits.result_bytes, limits.arguments_bytes) + _ENVELOPE_BYTES


class _Line:
    """The line that has begun. Of one that is refused, only the two ends are kept."""

    _text: bytearray
    _size: int
    _holding: Holding

    def __init__(self, account: Account) -> None:
        self._account = account
        self._clear()

    def whole(self, part: bytes) -> Incoming | None:
        """An ordinary line that came in one piece needs no copy."""
        if self._size or len(part) > ORDINARY_BYTES or part[:1] != b"{" or not self._holding.resize(weight(len(part))):
            return None
        incoming, self._holding = Incoming(part, self._holding, ""), self._account.holding()
        return incoming

    def add(self, part: bytes, cap: int) -> None:
        self._size += len(part)
        if self._size > _ENDLESS * cap and self._text:
            raise EndlessLineError
        if self._size > cap:
            self.refusal = f"the line is over {cap} bytes (limits.result_bytes)"
        elif not self.refusal and not self._holding.resize(weight(self._size)):
            self.refusal = NO_ROOM
        self._text += part
        if self.refusal:
            self._text = self._text[:END_BYTES] + self._text[max(len(self._text) - END_BYTES, END_BYTES) :]
            self._holding.force(0)

    def ends_a_message(self) -> bool:
        """A blank line is none, and is forgotten."""
        if self.refusal or not _is_blank(self._text):
            return True
        self._clear()
        return False

    def take(self) -> Incoming:
        incoming = Incoming(bytes(self._text), self._holding, self.refusal)
        self._clear()
        return incoming

    def _clear(self) -> None:
        self._text, self._size, self._holding, self.refusal = bytearray(), 0, self._account.holding(), ""


class _Writing(asyncio.StreamReaderProtocol):
    """What waits to be written is charged until the pipe has taken it all."""

    def __init__(self, holding: Holding, reader: asyncio.StreamReader | None = None) -> None:
        super().__init__(reader or asyncio.StreamReader())
        self.holding = holding

    def resume_writing(self) -> None:
        self.holding.force(0)
        super().resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self.holding.force(0)
        super().connection_lost(exc)


class Lines:
    """`account` is charged for what it holds. With `of_server`, the peer is a server."""

    def __init__(
        self,
        reader: asyncio.StreamReader,
        incoming: asyncio.BaseTransport,
        writer: asyncio.StreamWriter,
        unwritten: Holding,
        cap: int,
        account: Account,
        *,
        of_server: bool,
        slack: int | None = None,
    ) -> None:
        self._slack = slack
        self._reader, self._incoming = reader, incoming
        self._writer, self._unwritten = writer, unwritten
        self.cap = cap
        self._account, self._of_server = account, of_server
        writer.transport.set_write_buffer_limits(0)

    async def __aiter__(self) -> AsyncIterator[Incoming]:
        account, line, turn_ends = self._account, _Line(self._account), 0.0
        while data := await self._read():
            parts = data.split(b"\n")
            is_backlog = len(parts) > _FREE_LINES + 1 or len(data) >= _READ_BYTES // 2
            if not is_backlog and not self._of_server:
                account.turns.note(account.name(of_server=False))
            for left, part in zip(range(len(parts) - 1, -1, -1), parts, strict=True):
                if is_backlog and monotonic() > turn_ends:
                    turn_ends = await account.turn(of_server=self._of_server)
                if left and len(part) <= self.cap and (whole := line.whole(part)):
                    yield whole
                    continue
                if part:
                    line.add(part, self.cap)
                if left and line.ends_a_message():
                    yield line.take()
        if not line.refusal and line.ends_a_message():
            yield line.take()

    @property
    def backed_up(self) -> bool:
        return self.unwritten > self.cap

    @property
    def unwritten(self) -> int:
        return 0 if self._writer.is_closing() else self._writer.transport.get_write_buffer_size()

    def send(self, text: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.writelines((text, b"\n"))
            self._unwritten.force(self._writer.transport.get_write_buffer_size())

    async def drain(self) -> None:
        """Wait if more is unread than the slack, or else than a line's limit."""
        if self._unwritten.size > (most := self._slack or self.cap) and self.unwritten > most:
            with contextlib.suppress(OSError):
                await self._writer.drain()

    def close(self) -> None:
        """Close the sending side, once what was sent has been taken."""
        self._writer.close()

    def abort(self) -> None:
        self._incoming.close()
        self._writer.transport.abort()

    async def closed(self) -> None:
        with contextlib.suppress(OSError):
            await self._writer.wait_closed()

    async def _read(self) -> bytes:
        try:
            return await self._reader.read(_READ_BYTES)
        except OSError:
            return b""


def loops_copy(pipe: IO[bytes]) -> IO[bytes]:
    """A descriptor for uvloop alone. It closes both the descriptor and the object, so the object must not own it."""
    return os.fdopen(os.dup(pipe.fileno()), pipe.mode, 0, closefd=False)


async def open_lines(incoming: IO[bytes], outgoing: IO[bytes], cap: int, account: Account, *, of_server: bool) -> Lines:
    """It closes both pipes, and works on copies of them."""
    loop, reader, unwritten = asyncio.get_running_loop(), asyncio.StreamReader(_READ_BYTES), account.holding()
    with incoming, outgoing:
        source, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), loops_copy(incoming))
        try:
            transport, protocol = await loop.connect_write_pipe(lambda: _Writing(unwritten), loops_copy(outgoing))
        except BaseException:
            source.close()
            raise
    writer = asyncio.StreamWriter(transport, protocol, None, loop)
    return Lines(reader, source, writer, unwritten, cap, account, of_server=of_server)


async def socket_lines(sock: socket.socket, already_read: bytes, cap: int, account: Account) -> Lines:
    loop, reader, unwritten = asyncio.get_running_loop(), asyncio.StreamReader(_READ_BYTES), account.holding()
    reader.feed_data(already_read)
    transport, protocol = await loop.create_unix_connection(lambda: _Writing(unwritten, reader), sock=sock)
    writer = asyncio.StreamWriter(transport, protocol, None, loop)
    return Lines(reader, transport, writer, unwritten, cap, account, of_server=False, slack=_MOST_UNWRITTEN_TO_A_SOCKET)


@contextlib.asynccontextmanager
async def standard_streams(cap: int, account: Account) -> AsyncIterator[Lines]:
    (incoming, _), (outgoing, copier) = _pollable(0, "rb"), _pollable(1, "wb")
    # Nothing else may touch the host's messages, as a browser that is opened for a login would.
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    lines = await open_lines(incoming, outgoing, cap, account, of_server=False)
    try:
        yield lines
    finally:
        lines.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(lines.closed(), 5)
        if copier:
            copier.join(5)


def _pollable(descriptor: int, mode: str) -> tuple[IO[bytes], threading.Thread | None]:
    """An event loop cannot wait on a file, and would leave a terminal non-blocking, so a thread copies those."""
    stream = os.fdopen(os.dup(descriptor), mode, 0)
    kind = os.fstat(descriptor).st_mode
    if stat.S_ISFIFO(kind) or stat.S_ISSOCK(kind):
        return stream, None
    near, far = (os.fdopen(end, end_mode, 0) for end, end_mode in zip(os.pipe(), ("rb", "wb"), strict=True))
    copier = threading.Thread(target=_copy, args=(stream, far) if mode == "rb" else (near, stream), daemon=True)
    copier.start()
    return near if mode == "rb" else far, copier


def _copy(source: IO[bytes], target: IO[bytes]) -> None:
    with contextlib.suppress(OSError), source, target:
        shutil.copyfileobj(source, target)
