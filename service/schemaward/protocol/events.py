"""Cuts an event stream into events, with a cap on what one may hold. No I/O."""

import re
from typing import NamedTuple

from ..api.errors import ServerError

_LINE_END = re.compile(rb"\r\n|\r|\n")
_LONGEST_ID = 1024


class Event(NamedTuple):
    kind: bytes
    data: bytes


class EventReader:
    """`last_id` and `retry_s` outlast one connection, as they are for the next."""

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self.last_id: str | None = None
        self.retry_s: float | None = None
        self.reconnect()

    def reconnect(self) -> None:
        self._line, self._data, self._kind, self._id = bytearray(), bytearray(), b"", self.last_id
        self._after_cr = False

    @property
    def size(self) -> int:
        """The bytes of the event that has begun."""
        return len(self._line) + len(self._data)

    def feed(self, chunk: bytes) -> list[Event]:
        *ended, rest = _LINE_END.split(chunk.removeprefix(b"\n") if self._after_cr else chunk)
        self._after_cr = chunk.endswith(b"\r")
        events = []
        for line in ended:
            if self._line:
                self._line += line
                line, self._line = bytes(self._line), bytearray()
            if line:
                self._field(line)
                continue
            self.last_id = self._id
            if self._data.strip():
                events.append(Event(self._kind or b"message", bytes(self._data[:-1])))
            self._data, self._kind = bytearray(), b""
        self._line += rest
        if max((len(each.data) for each in events), default=0) > self._cap or self.size > self._cap:
            raise ServerError(f"an event is over {self._cap} bytes (limits.result_bytes)")
        return events

    def _field(self, line: bytes) -> None:
        name, _, value = line.removeprefix(b"\xef\xbb\xbf").partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            self._data += value
            self._data += b"\n"
        elif name == b"event":
            self._kind = value[:64]
        elif name == b"id":  # it goes back in a header
            self._id = (
                value.decode() if len(value) <= _LONGEST_ID and re.fullmatch(rb"[!-~]([ -~]*[!-~])?", value) else None
            )
        elif name == b"retry" and value.isdigit():
            self.retry_s = int(value[:9]) / 1000
