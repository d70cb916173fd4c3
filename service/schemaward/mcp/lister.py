"""Greets a server only to list its tools, as a host of either protocol era would."""

from ..api.calls import STATELESS
from ..api.errors import ServerError
from ..config.settings import Limits
from .actions import Action, Task, ToHost, ToServer
from .messages import (
    META,
    METHOD_NOT_FOUND,
    BadMessageError,
    Message,
    Params,
    encoded,
    error_response,
    notification,
    response,
    short_string,
)
from .own_requests import ErrorResponseError, OwnRequests
from .pages import LISTING_S, gather_pages
from .peer import Peer
from .pending import Request
from .tasks import Flow, Signal, Tasks

_INITIALIZED = "notifications/initialized"
# Servers keep some tools for hosts that have these.
_CAPABILITIES = {"roots": {"listChanged": True}, "sampling": {"tools": {}}, "elicitation": {"form": {}, "url": {}}}
_RESULTS: dict[str | None, object] = {
    "ping": {},
    "roots/list": {"roots": []},
    "elicitation/create": {"action": "decline"},
}


class Lister:
    """It takes the relay's events from the server's side. `outcome` becomes the pages, or why there are none."""

    def __init__(self, limits: Limits, version: str) -> None:
        self._tasks = tasks = Tasks()
        self.server, self._pending = Peer(tasks, ToServer), Peer(tasks, ToHost).requests
        self._own = OwnRequests(tasks, self._pending, self.server)
        self._limits = limits
        self._info = {"name": "schemaward", "version": version}
        self.outcome: bytes | ServerError | None = None

    def start(self) -> list[Action]:
        self._tasks.start(self._list())
        return self._tasks.run()

    def from_server(self, message: Message | BadMessageError, origin: Request | None = None) -> list[Action]:
        wire_id = origin.wire_id if origin and message.id is None else message.id
        if isinstance(message, BadMessageError):
            if message.kind == "response":
                reason = f"the server's response was refused: {message.reason}"
                for each in list(self._pending.sent) if message.overlong else [wire_id]:
                    self._settle(each, reason)
        elif message.kind == "response":
            self._settle(wire_id, message)
        elif message.kind == "request":
            refusal = error_response(message.id, METHOD_NOT_FOUND, "this client only lists tools")
            result = _RESULTS.get(message.method)
            self.server.tell(refusal if result is None else response(message.id, {"result": result}), provoked=True)
        return self._tasks.run()

    def resume(self, task: Task, answer: object = None) -> list[Action]:
        return self._tasks.resume(task, answer)

    def failed(self, request: Request, reason: str, *, ran: bool | None) -> list[Action]:
        self._settle(request.wire_id, reason)
        return self._tasks.run()

    def server_ended(self, reason: str, *, for_good: bool) -> list[Action]:
        self._own.ended = reason
        for wire_id in list(self._pending.sent):
            self._settle(wire_id, reason)
        return self._tasks.run()

    def server_renewed(self, unsent: ToServer | None) -> list[Action]:
        return []

    def close(self) -> list[Action]:
        self._tasks.cancel_all()
        return self._tasks.run()

    def _settle(self, wire_id: str | float | None, outcome: Message | str) -> None:
        if request := self._pending.answer(wire_id):
            self._own.settle(request, outcome)

    def _list(self) -> Flow[None]:
        try:
            params, revision = yield from self._greet()
            self.outcome = (yield from gather_pages(self._tasks, self._own, params, revision, self._limits)).text
        except ServerError as error:
            self.outcome = error

    def _greet(self) -> Flow[tuple[Params, str | None]]:
        """The params and revision that a listing needs. A server that has no handshake is of 2026-07-28 or later."""
        greeting = {
            "protocolVersion": b'"2025-11-25"',
            "capabilities": encoded(_CAPABILITIES),
            "clientInfo": encoded(self._info),
        }
        answered, too_late = Signal(), f"the server did not answer initialize within {LISTING_S} s"
        timer = self._tasks.later(LISTING_S, lambda: self._tasks.fire(answered, too_late))
        try:
            result = yield from self._own.ask("initialize", greeting, None, answered)
            self.server.revision = short_string(result.get("protocolVersion")) if isinstance(result, dict) else None
        except ErrorResponseError:
            meta = {
                f"{META}protocolVersion": STATELESS,
                f"{META}clientCapabilities": _CAPABILITIES,
                f"{META}clientInfo": self._info,
            }
            return {"_meta": encoded(meta)}, STATELESS
        finally:
            self._tasks.cancel(timer)
        self.server.tell(notification(_INITIALIZED), None, _INITIALIZED)
        return {}, None
