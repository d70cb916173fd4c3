"""Reads one side's messages and hands them on in order. A later one overtakes only one that is slow."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any

from schemaward_worker.jsontext.scanning import finish

from ..mcp.actions import Action, Task
from ..mcp.messages import SMALL_BYTES, BadMessageError, Message, Overlong, reading
from ..mcp.peer import Peer
from .driver import Driver

_PATIENCE_S = 0.05
_TURN_S = 0.002
_MOST_CHECKS = 64
_MOST_IN_A_ROW = 32


async def read_message(data: bytes | Overlong, *, from_server: bool) -> Message | BadMessageError:
    """A large message is read a little at a time, so that it holds up nothing else."""
    steps = reading(data, from_server=from_server)
    try:
        while True:
            turn_ends = monotonic() + _TURN_S
            while monotonic() < turn_ends:
                next(steps)
            await asyncio.sleep(0)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


class Inbox:
    """`most_bytes` bounds the messages that are being read, and for a server also those that are being checked."""

    def __init__(
        self,
        driver: Driver,
        peer: Peer,
        event: Callable[[Message | BadMessageError, Any], list[Action]],
        most_bytes: int,
    ) -> None:
        self._driver = driver
        self._peer = peer
        self._event = event
        self._from_server = peer is driver.machine.server
        self.most_bytes = most_bytes
        self._reading: dict[asyncio.Task[None], int] = {}
        self._check: Task | None = None
        self._patient_until = 0.0
        self._in_a_row = 0

    async def put(self, data: bytes | Overlong, stream: Any = None) -> None:
        # Messages that are already buffered would otherwise never let anything else run.
        self._in_a_row += 1
        if not self._in_a_row % _MOST_IN_A_ROW:
            await asyncio.sleep(0)
        if not self._is_clear() and (left := self._patient_until - monotonic()) > 0:
            await self._driver.until(self._is_clear, left)
        if not self._has_room():
            await self._driver.until(self._has_room)
        if self._is_clear():
            self._patient_until = monotonic() + _PATIENCE_S
        if isinstance(data, Overlong) or len(data) <= SMALL_BYTES:
            self._deliver(finish(reading(data, from_server=self._from_server)), stream)
        else:
            self._reading[asyncio.create_task(self._read(data, stream))] = len(data)

    async def read_all(self) -> None:
        """Wait until the protocol logic has seen all that was put."""
        if self._reading:
            await asyncio.wait(self._reading)

    async def settle(self, timeout_s: float) -> None:
        await self._driver.until(lambda: not self._reading and not self._peer.checking()[0], timeout_s)

    def close(self) -> None:
        for task in self._reading:
            task.cancel()

    def _is_clear(self) -> bool:
        return not self._reading and (self._check is None or self._check.done)

    def _has_room(self) -> bool:
        # A host's checks never stop its reading: they may be waiting on a listing that waits on its next line.
        checks, size = self._peer.checking() if self._from_server else (0, 0)
        return checks < _MOST_CHECKS and size + sum(self._reading.values()) <= self.most_bytes

    async def _read(self, data: bytes, stream: Any) -> None:
        try:
            message = await read_message(data, from_server=self._from_server)
        finally:
            del self._reading[asyncio.current_task()]  # type: ignore[arg-type]
        self._deliver(message, stream)

    def _deliver(self, message: Message | BadMessageError, stream: Any) -> None:
        actions = self._event(message, stream)
        if self._check is None or self._check.done:
            self._check = self._peer.latest_check
        self._driver.apply(actions)
