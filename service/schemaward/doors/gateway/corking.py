"""Sends a response's head and its body in one write, which uvicorn sends in two. That wakes the host once."""

import asyncio
from typing import Any


class Corked:
    """It stands for one response's transport, and keeps the first write until the second."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.writelines((self._head, data))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
