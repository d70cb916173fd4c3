"""The requests that one side has open. A response that fits none of them goes nowhere."""

import asyncio
import itertools
import secrets
from collections.abc import Hashable, Mapping
from time import monotonic
from typing import Any, NamedTuple, Protocol, final

from ..api.answers import Decision
from ..api.callers import Caller
from ..protocol.headers import name_in
from ..protocol.messages import META, BadMessageError, Id, Message, id_of, short_string
from ..telemetry.labels import CallOutcome

_MOST_OPEN = 4096
_MOST_ABANDONED = 4096


class Stream(Hashable, Protocol):
    """The HTTP exchange that a request came by, and that what belongs to it goes back by."""

    @property
    def caller(self) -> Caller | None: ...

    @property
    def headers(self) -> Mapping[str, str]: ...


class Lost(NamedTuple):
    """Why a request will get no response. `ran` is None if nobody can tell whether it was acted on."""

    reason: str
    ran: bool | None


class RefusalError(Exception):
    """Ends a handler. `reply` is the gate's decision, or a `result` or `error` member of our own."""

    def __init__(self, reply: Any) -> None:
        self.reply = reply


@final
class Request:
    """`id` is None for one of our own. `wire_id` is the id that the other side knows it by, once it has been sent."""

    __slots__ = (
        *("caller", "decision", "headers", "holding", "id", "key", "method", "name", "outcome", "progress_token"),
        *("response", "revision", "stream", "task", "wants_logs", "was_turned_away", "wire_id"),
        *("began", "line_id", "traceparent", "was_confirmed"),
    )

    def __init__(self, request_id: Id | None, method: str, stream: Stream | None = None) -> None:
        self.id = request_id
        self.method = method
        self.stream = stream
        self.caller = stream.caller if stream else None
        self.key: Hashable = request_id
        self.holding: object = None
        self.wire_id: Id | None = None
        self.response: asyncio.Future[Message | Lost] | None = None
        self.task: asyncio.Task[Any] | None = None
        self.wants_logs = self.was_turned_away = self.was_confirmed = False
        self.revision: str | None = None
        self.progress_token: Id | None = None
        # The tool, prompt, resource or task that it names.
        self.name: str | None = None
        # The gate's word on a call's arguments, and the headers that go with it to a remote server.
        self.decision: Decision | None = None
        self.headers: dict[str, str] | None = None
        # For its trail. With no outcome at its end, it was cancelled.
        self.began = monotonic()
        self.outcome: CallOutcome | None = None
        self.line_id: str | None = None
        self.traceparent: str | None = None

    @classmethod
    def of(cls, message: Message, stream: Stream | None) -> "Request":
        request = cls(message.id, message.method, stream)
        request.name, request.holding = name_in(message), message.holding
        if meta := message.meta:
            request.revision, request.progress_token = message.revision, id_of(meta.get("progressToken"))
            request.wants_logs = f"{META}logLevel" in meta
            request.traceparent = short_string(meta.get("traceparent"))
        return request


class Requests:
    """With `multiplexed`, they come from many clients, whose ids may clash: each is known by its stream."""

    def __init__(self, *, multiplexed: bool, renumbers: bool) -> None:
        # With `renumbers`, no request travels under its sender's own id.
        self.multiplexed, self.renumbers = multiplexed, multiplexed or renumbers
        self.open: dict[Hashable, Request] = {}
        self.sent: dict[Id | None, Request] = {}
        # Ids that may yet get a late response, which must never pass for that of a later request.
        self._abandoned: dict[Id | None, Request | None] = {}
        # Those among many clients' requests that were given up, and that the other side may still send logs about.
        self.still_logging: set[Id | None] = set()
        self._new_id = map(f"schemaward-{secrets.token_hex(4)}-{{}}".format, itertools.count(1)).__next__

    def add(self, request: Request) -> None:
        if self.multiplexed:
            request.key = request.stream
        if request.key in self.open:
            raise BadMessageError("this id belongs to a request that is still open")
        if len(self.open) >= _MOST_OPEN:
            raise BadMessageError(f"more than {_MOST_OPEN} requests are open")
        self.open[request.key] = request

    def send(self, request: Request) -> Id:
        """Choose its id on the wire: the sender's own, unless that could be mistaken."""
        wire_id = request.id
        if wire_id is None or self.renumbers or wire_id in self.sent or wire_id in self._abandoned:
            wire_id = self._new_id()
        request.wire_id = wire_id
        self.sent[wire_id] = request
        return wire_id

    def answer(self, wire_id: Id | None) -> Request | None:
        """The request that this response is the first and only one to."""
        self.still_logging.discard(wire_id)
        if wire_id not in self.sent and wire_id not in self._abandoned:
            wire_id = _in_other_type(wire_id)
        if request := self.sent.pop(wire_id, None):
            return request
        ended = self._abandoned.pop(wire_id, None)
        if ended and ended.key not in self.open:
            self.open[ended.key] = ended
            return ended
        return None

    def is_open(self, request: Request) -> bool:
        return self.open.get(request.key) is request

    def is_awaited(self, request: Request) -> bool:
        return self.sent.get(request.wire_id) is request

    def abandon(self, request: Request, *, may_close: bool = False) -> None:
        """Stop waiting for a response. With `may_close`, one still passes while its id has not been used again."""
        del self.sent[request.wire_id]
        if self.multiplexed and request.wants_logs and not request.caller:
            if len(self.still_logging) >= _MOST_ABANDONED:
                self.still_logging.pop()
            self.still_logging.add(request.wire_id)
        if may_close or request.wire_id == request.id:
            self._abandoned[request.wire_id] = request if may_close else None
        if len(self._abandoned) > _MOST_ABANDONED:
            self._abandoned.clear()
            self.renumbers = True


def _in_other_type(wire_id: Id | None) -> Id | None:
    """Some servers echo 1 as "1"."""
    if isinstance(wire_id, str):
        return int(wire_id) if wire_id.isascii() and wire_id.removeprefix("-").isdigit() else None
    return None if wire_id is None else str(wire_id)
