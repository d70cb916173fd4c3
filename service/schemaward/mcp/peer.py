"""One side of the proxy: its lines, the requests that it has open, and the checks running on what it sent."""

import asyncio
from collections.abc import Callable, Coroutine
from time import monotonic
from typing import Any

from ..api import replies
from ..transport.lines import Lines, Overlong
from .messages import response
from .pending import Entry, Pending

Check = Coroutine[Any, Any, None]
_PATIENCE_S = 0.1
_MOST_CHECKS = 64


class Peer:
    def __init__(self, lines: Lines, *, trusted: bool) -> None:
        self.lines = lines
        self._trusted = trusted
        self.requests = Pending()
        self.checks: set[asyncio.Task[None]] = set()

    def respond(self, request: Entry, text: str) -> None:
        if self.requests.close(request):
            self.lines.send(text)

    def reply(self, request: Entry, reply: Any) -> None:
        if self.requests.close(request):
            self.tell(response(request.id, reply))

    def tell(self, text: str) -> None:
        """Send a line of our own. A server that provokes these and reads none must not fill our memory."""
        if self._trusted or not self.lines.backed_up:
            self.lines.send(text)

    async def answering(self, request: Entry, check: Check) -> None:
        """Run a check, and refuse `request` if that raises."""
        try:
            await check
        except Exception:
            self.reply(request, replies.error(replies.INTERNAL_ERROR, "Schemaward could not check this exchange"))
            raise

    async def pump(self, handle: Callable[[bytes | Overlong], Check | None], onward: Lines) -> None:
        """Handle each line in order until the input ends. Later lines overtake a check only when it is slow."""
        latest: asyncio.Task[None] | None = None
        patient_until = 0.0
        async for line in self.lines:
            if latest and not latest.done() and (left := patient_until - monotonic()) > 0:
                await asyncio.wait([latest], timeout=left)
            # Not for the host, whose calls may be waiting on a listing that waits on its next line.
            while not self._trusted and len(self.checks) >= _MOST_CHECKS:
                await asyncio.wait(self.checks, return_when=asyncio.FIRST_COMPLETED)
            if check := handle(line):
                task = asyncio.create_task(check)
                self.checks.add(task)
                task.add_done_callback(self.checks.discard)
                if not latest or latest.done():
                    latest, patient_until = task, monotonic() + _PATIENCE_S
            if onward.backed_up:
                await onward.drain()

    async def settle(self, timeout_s: float) -> None:
        if self.checks:
            await asyncio.wait(self.checks, timeout=timeout_s)
