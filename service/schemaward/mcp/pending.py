"""The requests that await a response, in each direction. A response with no entry here goes nowhere. No I/O."""

import asyncio
from collections.abc import Mapping

from schemaward_worker.jsontext.outline import Outline

from .forms import Asked
from .messages import BadMessageError, Id

_MOST_OPEN = 4096


class Entry:
    """`sent` is false while the request is being checked, and `answered` true while its response is."""

    __slots__ = ("answered", "asked", "digest", "has_form", "id", "method", "params", "sent", "timer", "tool")

    def __init__(self, request_id: Id, method: str, params: Mapping[str, Outline]) -> None:
        self.id = request_id
        self.method = method
        self.params = params
        self.sent = self.answered = self.has_form = False
        self.tool = ""
        self.digest: str | None = None
        self.asked: Asked = {}
        self.timer: asyncio.TimerHandle | None = None


class Pending:
    def __init__(self) -> None:
        self.entries: dict[Id | None, Entry] = {}

    def open(self, request_id: Id, method: str, params: Mapping[str, Outline]) -> Entry:
        if request_id in self.entries:
            raise BadMessageError("this id belongs to a request that is still open")
        if len(self.entries) >= _MOST_OPEN:
            raise BadMessageError(f"more than {_MOST_OPEN} requests are open")
        entry = self.entries[request_id] = Entry(request_id, method, params)
        return entry

    def answer(self, request_id: Id | None) -> Entry | None:
        """The request that this response is the first and only one to."""
        entry = self.entries.get(request_id)
        if entry is None or not entry.sent or entry.answered:
            return None
        entry.answered = True
        if entry.timer:
            entry.timer.cancel()
        return entry

    def is_open(self, entry: Entry) -> bool:
        return self.entries.get(entry.id) is entry

    def close(self, entry: Entry) -> bool:
        """False if it was closed already, as by a cancellation."""
        if not self.is_open(entry):
            return False
        del self.entries[entry.id]
        if entry.timer:
            entry.timer.cancel()
        return True
