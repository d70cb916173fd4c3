"""A server that a launcher started. The service has its pipes, and the launcher signals it and says how it ended."""

import asyncio
import os
import select
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from schemaward_inspect.text import shown

from ...shares.account import Account
from ...upstream.bridge import BridgedServer
from ...upstream.lines import Lines, open_lines
from ...upstream.server_process import ServerProcess
from .channel import Channel
from .opening import HandoverError, Hello


class _LaunchedServer(ServerProcess):
    def __init__(self, lines: Lines, exited: asyncio.Future[int], channel: Channel, hello: Hello) -> None:
        super().__init__(lines, exited, lambda number: channel.send(b"signal", number=number))
        self._channel, self._may_tear = channel, hello.ends_line
        if hello.ends_line:
            lines.send(b"")

    def _send(self, line: bytes) -> None:
        """A pipe takes a short line whole. If we die amid any other, the next service must first end that line."""
        if (may_tear := len(line) >= select.PIPE_BUF or self._lines.unwritten > 0) != self._may_tear:
            self._may_tear = may_tear
            self._channel.send(b"writing", may_tear=may_tear)
        super()._send(line)

    async def stop(self, grace_s: float) -> bool:
        self._channel.send(b"close")  # the launcher keeps the pipe too, for the next service
        return await super().stop(grace_s)


class _LaunchedBridge(BridgedServer, _LaunchedServer):
    pass


@asynccontextmanager
async def piped(pipes: list[int], hello: Hello, channel: Channel, account: Account) -> AsyncIterator[ServerProcess]:
    """The pipes are the server's output, its input, and one that brings its exit status and account. It takes two."""
    if [stat.S_ISFIFO(os.fstat(each).st_mode) for each in pipes] != [True] * 3:
        raise HandoverError("a launcher hands over three pipes")
    loop = asyncio.get_running_loop()
    exited: asyncio.Future[int] = loop.create_future()
    incoming, outgoing, ending = os.fdopen(pipes.pop(0), "rb", 0), os.fdopen(pipes.pop(0), "wb", 0), pipes[0]

    def note_exit() -> None:
        loop.remove_reader(ending)
        if not (status := os.read(ending, select.PIPE_BUF)):
            lines.abort()  # the launcher has given us up, and the pipes may be another session's by now
        server.account = lambda: shown(status[1:].decode(errors="replace"), select.PIPE_BUF)
        exited.set_result(status[0] if status else 1)

    lines = await open_lines(incoming, outgoing, channel.lines.cap, account, of_server=True)
    server = (_LaunchedBridge if hello.is_bridged else _LaunchedServer)(lines, exited, channel, hello)
    os.set_blocking(ending, False)
    loop.add_reader(ending, note_exit)
    try:
        yield server
    finally:
        loop.remove_reader(ending)
        lines.abort()
