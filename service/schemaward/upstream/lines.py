"""Newline-delimited messages over a pair of pipes, with a cap on what one line may hold."""

import asyncio
import codecs
import contextlib
import os
import re
import shutil
import stat
import threading
from collections.abc import AsyncIterator
from pathlib import Path
from typing import IO

from ..config.settings import Limits
from ..mcp.messages import END_BYTES, Overlong

_ENVELOPE_BYTES = 1 << 16
_is_blank = re.compile(rb"[ \t\r%b]*" % codecs.BOM_UTF8).fullmatch
# A line this many times over the cap is taken never to end.
_ENDLESS = 8


class EndlessLineError(Exception):
    pass


def longest_line(limits: Limits) -> int:
    return max(limits.list_bytes, limits.result_bytes, limits.arguments_bytes) + _ENVELOPE_BYTES


class Lines:
    def __init__(
        self, reader: asyncio.StreamReader, incoming: asyncio.BaseTransport, writer: asyncio.StreamWriter, cap: int
    ) -> None:
        self._incoming = incoming
        self._reader = reader
        self._writer = writer
        self.cap = cap
        writer.transport.set_write_buffer_limits(cap)

    async def __aiter__(self) -> AsyncIterator[bytes | Overlong]:
        line, dropped = bytearray(), 0
        while data := await self._read():
            *ended, rest = data.split(b"\n")
            for whole in ended:
                if line:
                    line += whole
                    whole, line = bytes(line), bytearray()
                if dropped or len(whole) > self.cap:
                    yield Overlong(whole[:END_BYTES], whole[-END_BYTES:], self.cap)
                elif not _is_blank(whole):
                    yield whole
                dropped = 0
            whole = b""  # a large line is not kept while the next is awaited
            line += rest
            if dropped or len(line) > self.cap:
                dropped += len(line) - 2 * END_BYTES
                del line[END_BYTES:-END_BYTES]
                if dropped > _ENDLESS * self.cap:
                    raise EndlessLineError
        if not dropped and not _is_blank(line):
            yield bytes(line)

    @property
    def backed_up(self) -> bool:
        return not self._writer.is_closing() and self._writer.transport.get_write_buffer_size() > self.cap

    def send(self, text: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.writelines((text, b"\n"))

    async def drain(self) -> None:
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
            return await self._reader.read(1 << 20)
        except OSError:
            return b""


async def open_lines(incoming: IO[bytes], outgoing: IO[bytes], cap: int) -> Lines:
    loop = asyncio.get_running_loop()
    reader = asyncio.StreamReader(1 << 20)
    source, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), incoming)
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), outgoing
    )
    return Lines(reader, source, asyncio.StreamWriter(transport, protocol, None, loop), cap)


@contextlib.asynccontextmanager
async def standard_streams(cap: int) -> AsyncIterator[Lines]:
    (incoming, _), (outgoing, copier) = _pollable(0, "rb"), _pollable(1, "wb")
    # Nothing else may touch the host's messages, as a browser that is opened for a login would.
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    lines = await open_lines(incoming, outgoing, cap)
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
