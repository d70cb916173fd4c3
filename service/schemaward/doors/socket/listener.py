"""Accepts connections on one socket, bounds their number, and drops those that stall."""

import asyncio
import socket
from collections.abc import Callable
from functools import partial
from time import monotonic

from .connection import Connection, Site

# The kernel cuts this to its own maximum. A small one refuses a burst of connections outright.
BACKLOG = 65_535
_SWEEP_S = 0.25
_LAST_BYTES_S = 2


class Listener:
    """`handed_over` counts the descriptors of the sessions that its connections have become."""

    def __init__(
        self, site: Site, sock: socket.socket, most_connections: int, handed_over: Callable[[], int] = int
    ) -> None:
        self._handed_over = handed_over
        self._site = site
        self._socket = sock
        self._most = most_connections
        self._connections: set[Connection] = set()
        self._has_opened = False
        self._evictable: dict[Connection, None] = {}

    async def start(self) -> None:
        loop = asyncio.get_running_loop()
        create = loop.create_unix_server if self._socket.family == socket.AF_UNIX else loop.create_server
        accept = partial(Connection, self._site, self._opened, self._ended)
        self._server = await create(accept, sock=self._socket, backlog=BACKLOG)
        self._sweeper = asyncio.create_task(self._sweep())

    async def stop(self) -> None:
        """Take no more connections, and finish the calls in flight."""
        self._server.close()
        while self._connections:
            for connection in list(self._connections):
                connection.finish(monotonic() + _LAST_BYTES_S)
            await asyncio.sleep(0.01)
        self._sweeper.cancel()

    def was_used(self) -> bool:
        """Since this was last asked."""
        was, self._has_opened = self._has_opened, False
        return was or bool(self._connections or self._handed_over())

    def _opened(self, connection: Connection) -> None:
        self._has_opened = True
        self._connections.add(connection)
        self._evictable[connection] = None
        if len(self._evictable) + self._handed_over() > self._most:
            # Descriptors must stay free for new workers. The oldest connection that is owed nothing makes way.
            oldest = next(each for each in self._evictable if not each.deciding)
            del self._evictable[oldest]
            oldest.abort()

    def _ended(self, connection: Connection) -> None:
        self._connections.discard(connection)
        self._evictable.pop(connection, None)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_S)
            now = monotonic()
            for connection in [each for each in self._connections if each.is_overdue(now)]:
                connection.abort()
