"""Reads one side's messages and hands them on in order. A later one overtakes only one that is slow."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from time import monotonic
from typing import Any

from schemaward_worker.jsontext.scanning import finish

from ..protocol.messages import ORDINARY_BYTES, BadMessageError, Message, overlong, reading
from ..shares.account import Account
from ..shares.memory import NO_ROOM
from ..upstream.upstream import Incoming

_PATIENCE_S = 0.05
_MOST_CHECKS = 64


def is_ordinary(incoming: Incoming) -> bool:
    """Such a message needs no turn."""
    return len(incoming.data) <= ORDINARY_BYTES


async def read_message(incoming: Incoming, account: Account, *, from_server: bool) -> Message | BadMessageError:
    if incoming.refusal:
        return overlong(incoming.data, incoming.refusal, lacks_memory=incoming.refusal == NO_ROOM)
    steps = reading(incoming.data, from_server=from_server)
    message = finish(steps) if is_ordinary(incoming) else await account.in_turns(steps, of_server=from_server)
    if isinstance(message, BadMessageError):
        return message.with_traceback(None)  # which would keep the text, uncounted
    message.holding = incoming.holding
    return message


class Inbox:
    """It knows which messages are in hand: being read, or being checked."""

    def __init__(self, account: Account, spawn: Callable[[Coroutine[Any, Any, None]], object], *, from_server: bool):
        self._account, self._spawn, self._from_server = account, spawn, from_server
        self._in_hand: dict[object, int] = {}
        self._size = self._reading = 0
        self._patient_until = 0.0
        self._waiters: list[asyncio.Future[None]] = []

    async def put(self, incoming: Incoming, deliver: Callable[[Message | BadMessageError], object], cap: int) -> None:
        if self._in_hand:
            await asyncio.sleep(0)  # what needs no check has then gone ahead
            await self._until(lambda: not self._in_hand, self._patient_until - monotonic())
            # A host's checks never stop its reading: they may be waiting on a listing that waits on its next line.
            if self._from_server:
                await self._until(lambda: len(self._in_hand) < _MOST_CHECKS and self._size <= cap)
            else:
                await self._until(lambda: self._reading <= cap)
        if is_ordinary(incoming):
            deliver(await read_message(incoming, self._account, from_server=self._from_server))
            return
        self._reading += len(incoming.data)
        self.begin(token := object(), len(incoming.data))
        self._spawn(self._read(incoming, deliver, token))

    def begin(self, token: object, size: int) -> None:
        if not self._in_hand:
            self._patient_until = monotonic() + _PATIENCE_S
        self._size += size - self._in_hand.get(token, 0)
        self._in_hand[token] = size

    def end(self, token: object) -> None:
        if (size := self._in_hand.pop(token, None)) is not None:
            self._size -= size
            while self._waiters:
                if not (waiter := self._waiters.pop()).done():
                    waiter.set_result(None)

    async def read_all(self) -> None:
        await self._until(lambda: not self._reading)

    async def settle(self, timeout_s: float) -> None:
        await self._until(lambda: not self._in_hand, timeout_s)

    async def _read(
        self, incoming: Incoming, deliver: Callable[[Message | BadMessageError], object], token: object
    ) -> None:
        try:
            deliver(await read_message(incoming, self._account, from_server=self._from_server))
        finally:
            self._reading -= len(incoming.data)
            self.end(token)

    async def _until(self, condition: Callable[[], bool], timeout_s: float | None = None) -> None:
        if condition() or (timeout_s is not None and timeout_s <= 0):
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    self._waiters.append(waiter := asyncio.get_running_loop().create_future())
                    await waiter
