"""A server that a launcher started. The service has its pipes, and the launcher signals it and says how it ended."""

import asyncio
import os
import stat
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ...shares.account import Account
from ...upstream.lines import Lines, open_lines
from ...upstream.server_process import ServerProcess
from .channel import Channel
from .opening import HandoverError


class _LaunchedServer(ServerProcess):
    def __init__(self, lines: Lines, exited: asyncio.Future[int], channel: Channel) -> None:
        super().__init__(lines, exited, lambda number: channel.send(b"signal", number=number))
        self._channel = channel

    async def stop(self, grace_s: float) -> bool:
        self._channel.send(b"close")  # the launcher keeps the pipe too, for the next service
        return await super().stop(grace_s)


@asynccontextmanager
async def piped(pipes: list[int], channel: Channel, account: Account) -> AsyncIterator[ServerProcess]:
    """The pipes are the server's output, its input, and one that brings its exit status as a byte. It takes two."""
    if [stat.S_ISFIFO(os.fstat(each).st_mode) for each in pipes] != [True] * 3:
        raise HandoverError("a launcher hands over three pipes")
    loop = asyncio.get_running_loop()
    exited: asyncio.Future[int] = loop.create_future()
    incoming, outgoing, ending = os.fdopen(pipes.pop(0), "rb", 0), os.fdopen(pipes.pop(0), "wb", 0), pipes[0]

    def note_exit() -> None:
        loop.remove_reader(ending)
        try:
            exited.set_result((os.read(ending, 1) or b"\x01")[0])
        except OSError:
            exited.set_result(1)

    lines = await open_lines(incoming, outgoing, channel.lines.cap, account, of_server=True)
    os.set_blocking(ending, False)
    loop.add_reader(ending, note_exit)
    try:
        yield _LaunchedServer(lines, exited, channel)
    finally:
        loop.remove_reader(ending)
        lines.abort()
