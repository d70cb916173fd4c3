"""A queue that reads like one of anyio's memory streams, without their extra turn of the event loop for each item."""

from collections import deque
from contextvars import Context
from typing import Generic, TypeVar

import anyio

Item = TypeVar("Item")


class Mailbox(Generic[Item]):
    def __init__(self) -> None:
        self.items: deque[tuple[Item, Context | None]] = deque()
        # mcp 2 looks here for the context in which to handle the item that it has just received.
        self.last_context: Context | None = None
        self._changed: anyio.Event | None = None
        self._has_ended = False

    def put(self, item: Item, context: Context | None = None) -> None:
        """After the end, the item is dropped."""
        if not self._has_ended:
            self.items.append((item, context))
            self._wake()

    def end(self) -> None:
        """The reader still gets what has been put."""
        self._has_ended = True
        self._wake()

    def close(self) -> None:
        self.items.clear()
        self.end()

    async def receive(self) -> Item:
        while not self.items:
            if self._has_ended:
                raise anyio.EndOfStream
            self._changed = self._changed or anyio.Event()
            await self._changed.wait()
        item, self.last_context = self.items.popleft()
        return item

    async def aclose(self) -> None:
        self.close()

    def __aiter__(self) -> "Mailbox[Item]":
        return self

    async def __anext__(self) -> Item:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    async def __aenter__(self) -> "Mailbox[Item]":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def _wake(self) -> None:
        if self._changed:
            self._changed.set()
            self._changed = None
