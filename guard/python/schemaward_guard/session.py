"""Passes messages between a client, the service and a transport, and answers what is open if the service goes.

It decides nothing. Only what the service sends is passed on, never the object that was sent to it.
"""

import json
import logging
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import anyio
from mcp.shared.message import SessionMessage

from . import messages
from .link import Frame, Link, Service
from .mailbox import Mailbox
from .messages import Id, member

_LOG = logging.getLogger("schemaward_guard")
_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING}
_LISTEN = "subscriptions/listen"
_SERVICE_ENDED, _SERVER_ENDED = "the Schemaward service ended", "the server has ended"
# Beyond these the server is not read, so that a flood waits in its pipe and not in the host's memory.
_MOST_FOR_HOST, _MOST_FOR_SERVER, _MOST_UNSENT_BYTES = 64, 8192, 1 << 20
_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError)


class Event(NamedTuple):
    """`code` is a finding's, such as `not_approved`, or a verdict, such as `invalid`. `tool` is the server's text."""

    kind: Literal["missing", "frozen", "refused"]
    tool: str | None
    code: str
    digest: str | None


@dataclass
class _Outgoing:
    """A request or notification of the host's, with what the SDK tells its transport beside it."""

    method: str
    frame: Frame
    metadata: Any
    context: Context
    has_left: bool = False
    was_repeated: bool = False
    # What the transport put on its error response, from which the SDK chooses the exception to raise.
    error_metadata: Any = None


class Session:
    def __init__(self, service: Service, link: Link, on_event: Callable[[Event], object] | None) -> None:
        self._service, self._on_event = service, on_event
        self._link: Link | None = link
        self.to_host = Mailbox[SessionMessage | Exception]()
        self._to_server = Mailbox[SessionMessage]()
        # The host's open requests, by its ids and by the server's, and its last notifications.
        self._open: dict[Id, _Outgoing] = {}
        self._sent: dict[Id, _Outgoing] = {}
        self._notices: dict[str, _Outgoing] = {}
        # Over HTTP, a server's request comes in the context of the call whose stream carried it.
        self._asked_by_server: dict[Id, Context | None] = {}
        # The ids by which the host knows the requests that it has yet to answer.
        self._asked_of_host: set[Id] = set()
        # Frames that wait for the next link, each with its id if it is a request of the host's.
        self._held: list[tuple[Frame, Id | None]] = []
        self._wants_link = anyio.Event()
        self._is_leaving = self._is_unreachable = self._server_has_ended = self._has_ended = False

    def close(self) -> None:
        for each in (self._link, self.to_host, self._to_server):
            if each:
                each.close()

    def from_host(self, item: SessionMessage) -> None:
        if self._has_ended:
            raise anyio.BrokenResourceError
        frame = Frame("host", {}, messages.encoded(item))
        method, its_id = member(item, "method"), member(item, "id")
        if method and its_id is None:
            self._notices[method] = _Outgoing(method, frame, item.metadata, copy_context())
            if (cancelled := messages.cancelled_id(item)) is not None:
                self._open.pop(cancelled, None)
        elif method:
            self._open[its_id] = _Outgoing(method, frame, item.metadata, copy_context())
        self._is_unreachable = False
        self._submit(frame, its_id if method else None)

    async def read_server(self, stream: AsyncIterable[SessionMessage | Exception]) -> None:
        with suppress(*_CLOSED):
            async for item in stream:
                if isinstance(item, Exception):
                    self.to_host.put(item)
                else:
                    self._from_server(item, getattr(stream, "last_context", None))
                while self._is_backed_up():
                    await anyio.sleep(0.005)
        self._server_has_ended = True
        self._submit(Frame("end", {}))

    async def write_server(self, stream: Any) -> None:
        async with stream:
            async for item in self._to_server:
                # mcp 2 runs its HTTP client, with the host's auth and tracing hooks, in the sender's context.
                context = self._to_server.last_context or Context()
                tokens = [variable.set(value) for variable, value in context.items()]
                try:
                    await stream.send(item)
                except _CLOSED:
                    if member(item, "method") and (its_id := member(item, "id")) is not None:
                        self._submit(Frame("failed", {"id": its_id, "reason": _SERVER_ENDED, "ran": False}))
                finally:
                    for token in tokens:
                        token.var.reset(token)

    async def run(self) -> None:
        """Follows one link after another, until the session ends."""
        while not self._has_ended:
            if self._link:
                await self._follow(self._link)
            elif self._server_has_ended:
                self._end(_SERVER_ENDED)
            elif self._held:
                await self._connect()
            else:
                self._wants_link = anyio.Event()
                await self._wants_link.wait()

    def _from_server(self, item: SessionMessage, context: Context | None) -> None:
        method, its_id = member(item, "method"), member(item, "id")
        if method is None:
            if request := self._sent.pop(its_id, None):
                request.error_metadata = item.metadata
        elif its_id is not None:
            self._asked_by_server[its_id] = context
        elif (cancelled := messages.cancelled_id(item)) is not None:
            self._asked_by_server.pop(cancelled, None)
        if self._is_unreachable or self._has_ended:
            self._fail_servers_requests(_SERVICE_ENDED)
        else:
            self._submit(Frame("server", {}, messages.encoded(item)))

    def _is_backed_up(self) -> bool:
        return (
            len(self.to_host.items) > _MOST_FOR_HOST
            or len(self._to_server.items) > _MOST_FOR_SERVER
            or (self._link.backlog > _MOST_UNSENT_BYTES if self._link else bool(self._held))
        )

    def _submit(self, frame: Frame, request_id: Id | None = None) -> None:
        if self._link and not (self._is_leaving and request_id is not None):
            self._link.write(frame)
        else:
            self._held.append((frame, request_id))
            self._wants_link.set()

    async def _connect(self) -> None:
        try:
            self._link = await self._service.connect()
        except ConnectionError as error:
            self._is_unreachable = True
            self._fail_all(str(error))
        else:
            held, self._held = self._held, []
            for frame, request_id in held:
                if request_id is None or request_id in self._open:
                    self._link.write(frame)

    async def _follow(self, link: Link) -> None:
        async def watch() -> None:
            await link.until_frozen()
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(watch)
            tasks.start_soon(link.keep_writing)
            with suppress(OSError):
                await link.read(self._from_service)
            tasks.cancel_scope.cancel()
        link.close()
        self._link, self._is_leaving = None, False
        self._sent.clear()
        while self._asked_of_host:
            self.to_host.put(messages.cancellation(self._asked_of_host.pop(), _SERVICE_ENDED))
        self._fail_servers_requests(_SERVICE_ENDED)
        # A request that never reached the transport cannot have run, so the next service gets it, once.
        held = {request_id for _, request_id in self._held}
        again = []
        for request_id, request in list(self._open.items()):
            if request_id in held:
                continue
            if request.has_left or request.was_repeated:
                self._fail(request_id, _SERVICE_ENDED)
            else:
                request.was_repeated = True
                again.append((request.frame, request_id))
        self._held[:0] = again

    def _is_idle(self) -> bool:
        held = {request_id for _, request_id in self._held}
        return all(each in held or request.method == _LISTEN for each, request in self._open.items())

    def _from_service(self, frame: Frame) -> bool:
        """Returns whether the link is still wanted."""
        header = frame.header
        match frame.kind:
            case "host":
                request = self._open.pop(header["id"], None) if "id" in header else None
                if "asks" in header:
                    self._asked_of_host.add(header["asks"])
                if frame.message:
                    self._deliver(frame, request)
            case "settled":
                self._asked_of_host.discard(header["asks"])
            case "server":
                self._give_server(frame)
            case "state":
                self._service.hello["resume"] = header["resume"]
            case "log":
                _LOG.log(_LEVELS.get(header["level"], logging.INFO), "%s", json.dumps(header))
            case "event" if self._on_event:
                try:
                    self._on_event(Event(*(header[key] for key in Event._fields)))
                except Exception:
                    _LOG.exception("on_event failed")
            case "leaving":
                self._is_leaving = True
            case "end":
                if not self._server_has_ended:
                    _LOG.error("the Schemaward service ended the session: %s", header.get("reason"))
                self._end(header.get("reason") or _SERVER_ENDED)
        return not self._has_ended and not (self._is_leaving and self._is_idle())

    def _deliver(self, frame: Frame, request: _Outgoing | None) -> None:
        try:
            item = messages.decoded(frame.message)
        except ValueError as error:  # the SDK refuses some JSON, such as half of a surrogate pair
            reason = "the SDK cannot read the response"
            return self.to_host.put(messages.error(frame.header["id"], reason) if request else error)
        if request and member(item, "error"):
            item.metadata = request.error_metadata
        return self.to_host.put(item, None if request else self._context_of(frame, item))

    def _context_of(self, frame: Frame, item: SessionMessage) -> Context | None:
        if (progressed := messages.progressed_id(item)) is not None and progressed in self._open:
            return self._open[progressed].context
        return self._asked_by_server.get(frame.header.get("for", member(item, "id")))

    def _give_server(self, frame: Frame) -> None:
        header, item = frame.header, messages.decoded_for_server(frame.message)
        if "id" in header:
            origin = self._open.get(header["for"]) if "for" in header else None
            if origin:
                self._sent[header["id"]] = origin
                origin.has_left |= not header.get("own")
            elif not header.get("own"):  # the host has cancelled it meanwhile
                return
        elif method := member(item, "method"):
            origin = self._notices.pop(method, None)
            if "cancels" in header:
                self._sent.pop(header["cancels"], None)
        else:
            origin = None
            self._asked_by_server.pop(member(item, "id"), None)
        item.metadata = messages.metadata_for(header, origin and origin.metadata)
        self._to_server.put(item, origin.context if origin else None)

    def _fail(self, request_id: Id, reason: str) -> None:
        request = self._open.pop(request_id)
        if request.method == "tools/call":
            outcome = "may have run, so the call was not repeated" if request.has_left else "did not run"
            reason = f"The tool {outcome}: {reason}"
        self.to_host.put(messages.error(request_id, reason))

    def _fail_servers_requests(self, reason: str) -> None:
        while self._asked_by_server:
            self._to_server.put(messages.error(self._asked_by_server.popitem()[0], reason))

    def _fail_all(self, reason: str) -> None:
        self._held.clear()
        self._fail_servers_requests(reason)
        for request_id in list(self._open):
            self._fail(request_id, reason)

    def _end(self, reason: str) -> None:
        self._has_ended = True
        self._fail_all(reason)
        self.to_host.end()
