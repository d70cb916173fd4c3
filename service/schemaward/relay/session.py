"""One host and one server, as one group of tasks. It owns its open requests and all that they hold.

Each request is a coroutine from its arrival to its response. Whatever goes wrong in any of them ends this session
alone, and every request that is still open is answered.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from schemaward_worker.jsontext.outline import edited

from ..api import replies
from ..api.callers import Caller
from ..api.calls import STATELESS, Asker, server_of
from ..gate.gate import Gate
from ..protocol import capabilities, revisions
from ..protocol.messages import (
    INVALID_REQUEST,
    LIST_CHANGED,
    LISTEN,
    METHOD_NOT_FOUND,
    BadMessageError,
    Id,
    Message,
    Params,
    error_response,
    inside,
)
from ..protocol.stray import StrayOutput
from ..shares.account import Account
from ..telemetry.log import Logger
from ..upstream.upstream import Incoming, Outgoing, Upstream
from . import methods, trail
from .context import Door
from .handlers.prompts import announce_approved
from .inbox import Inbox, read_message
from .notices import Notices
from .peer import Host, Peer, Server, lost_reply
from .records import Records
from .requests import Lost, RefusalError, Request, Requests, Stream
from .tool_list import ToolList

T = TypeVar("T")


class Session:
    def __init__(self, label: str, gate: Gate, account: Account, upstream: Upstream, door: Door) -> None:
        self.label, self.gate, self.account, self.door = label, gate, account, door
        self.limits, self.multiplexed, self.run = gate.pool.limits, door.multiplexed, door.run
        self.log: Logger = partial(door.log, server=server_of(label))
        self._own_records = Records()
        self.records = door.records or self._own_records
        hosts = Requests(multiplexed=door.multiplexed, renumbers=door.renumbers)
        servers = Requests(multiplexed=False, renumbers=door.renumbers)
        self.host = Host(Inbox(account, self.spawn, from_server=False), hosts, self._end_trail, door.to_host)
        self.server = Server(
            Inbox(account, self.spawn, from_server=True), servers, door.on_settled, upstream, self.host
        )
        self.notices = Notices(self.host, self.server)
        self.tools = ToolList(
            self, self.host, self.notices, door.shared_listing, door.on_event, logs_refusals=door.has_own_log
        )
        self.held_prompts: list[str] = []
        # In a session that began elsewhere, a host that cannot is asked once for each call, and says so.
        self.host_shows_forms = door.renumbers
        # The revision that the host speaks, and whose latest request was.
        self.revision = revisions.DEFAULT
        self.caller: Caller | None = None
        # A session that is resumed has heard its server before.
        self.has_failed, self.has_heard_server = False, door.renumbers
        self._stray = StrayOutput()
        self._group: asyncio.TaskGroup | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[asyncio.Task[bool]]:
        """Yields the task that reads the server. A failure anywhere cuts the block short, and sets `has_failed`."""
        try:
            with self.gate.watching(self.label, self._gate_changed):
                async with asyncio.TaskGroup() as self._group:
                    reading = self._group.create_task(self.server.upstream.run(self))
                    await asyncio.sleep(0)
                    yield reading
                    self.answer_all("the session has ended")
                    raise _EndedError  # which cancels all that is left
        except* _EndedError:
            pass
        except* Exception as errors:
            self.has_failed = True
            self.log("error", "internal_error", message="a session failed", error=_described(errors))
        finally:
            self._group = None
            self.answer_all("Schemaward failed, and has ended this session")
            self._own_records.clear()

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """For the block of `running`, which the session outlasts."""
        assert self._group
        return self._group.create_task(work)

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any] | None:
        try:
            return self._group.create_task(work) if self._group else work.close()
        except RuntimeError:  # the group is shutting down
            return work.close()

    def asker(self, caller: Caller | None = None) -> Asker:
        return Asker(self.label, self.door.token, caller or self.caller, self.revision, self.door.named_view)

    async def from_host(self, incoming: Incoming) -> None:
        """Take the next message of a host that has one stream."""
        await self.host.inbox.put(incoming, self.take, self.server.upstream.cap)

    def take(self, message: Message | BadMessageError, stream: Stream | None = None) -> Request | None:
        """Act on a host's message. Returns the request that it opened, if any."""
        try:
            if isinstance(message, BadMessageError):
                self._bad_from_host(message, stream)
            elif message.kind == "response":
                self._settle(self.host, message, message.id)
            else:
                return self._host_request(message, stream)
        except BadMessageError as error:
            assert isinstance(message, Message)
            self._bad_from_host(error.about(message), stream)
        except Exception as error:  # a door may call this from a task of its own
            self.spawn(_raise(error))
        return None

    def agree(self, revision: str) -> None:
        """`initialize` has been answered."""
        self.notices.in_session = True
        self.server.revision = self.revision = revision

    def abandon(self, request: Request) -> None:
        """Nobody can get its response any more."""
        if self.host.requests.is_open(request):
            if self.host.requests.is_awaited(request):
                self.host.give_up(request, "the client disconnected")
            self.host.close(request)

    async def from_server(self, incoming: Incoming) -> None:
        await self.server.inbox.put(incoming, self._take_from_server, self.server.upstream.cap)
        if self.door.host_is_ready:
            await self.door.host_is_ready()

    async def from_exchange(self, incoming: Incoming, origin: Outgoing) -> None:
        message = await read_message(incoming, self.account, from_server=True)
        self._take_from_server(message, self.host.requests.sent.get(origin.id))
        if isinstance(message, Message) and message.kind != "response":
            await (self.door.host_is_ready() if self.door.host_is_ready else asyncio.sleep(0))

    async def flush(self) -> None:
        await self.server.inbox.read_all()

    def failed(self, wire_id: Id | None, reason: str, ran: bool | None) -> None:
        self.host.fail(wire_id, Lost(reason, ran))

    def server_lost(self, reason: str, *, for_good: bool = False) -> None:
        self.server.ended = reason if for_good else None
        for wire_id in list(self.host.requests.sent):
            self.failed(wire_id, reason, None)
        self.host.requests.still_logging.clear()
        if for_good:  # its tools have not changed for other replicas
            self._close_servers_requests()
            self.tools.expire()
        else:
            self.server_renewed()

    def server_renewed(self) -> None:
        self.run = self.run and secrets.token_hex(8)
        self._close_servers_requests()
        self.tools.server_changed(list_soon=False)

    def _close_servers_requests(self) -> None:
        for request in list(self.server.requests.open.values()):
            self.server.close(request)

    def _end_trail(self, request: Request) -> None:
        trail.end(self.gate, self.asker(request.caller), request)

    def _gate_changed(self) -> None:
        self.tools.gate_changed()
        if self.held_prompts:
            self.spawn(announce_approved(self))

    def _host_request(self, message: Message, stream: Stream | None) -> Request | None:
        if message.method == "initialize" and self.multiplexed:
            raise BadMessageError(f"{STATELESS} has no initialize", METHOD_NOT_FOUND)
        handler = methods.for_host(message)
        if message.kind == "notification":
            self.notices.from_host(message, stream)
            return None
        request = Request.of(message, stream)
        self.host.has_asked.set()
        if request.revision and not self.notices.in_session:
            self.server.revision = self.revision = request.revision
        self._open(self.host, request, message, handler)
        if request.caller and request.method in trail.AUDITED:
            trail.admit(self.gate, self.asker(request.caller), request)
        return request

    def _take_from_server(self, message: Message | BadMessageError, origin: Request | None = None) -> None:
        if isinstance(message, BadMessageError):
            return self._bad_from_server(message, origin)
        self._stray.inside_message, self.has_heard_server = False, True
        try:
            if message.kind != "response":
                return self._server_request(message, origin)
            # An error on a request's own stream is about that request, whatever id it has.
            is_its_own = origin and message.is_error and message.id not in self.host.requests.sent
            return self._settle(self.server, message, origin.wire_id if origin and is_its_own else message.id)
        except BadMessageError as error:
            return self._bad_from_server(error.about(message), origin)

    def _server_request(self, message: Message, origin: Request | None) -> None:
        handler = methods.for_server(message)
        if message.kind == "notification":
            if check := methods.SERVER_NOTICES.get(message.method):
                self.server.inbox.begin(message, message.size)
                self.spawn(self._check_notice(check, message, origin))
                return None
            if message.method == LIST_CHANGED:
                self.tools.server_changed(list_soon=True)
            return self.notices.from_server(message, origin)
        if self.multiplexed:
            raise BadMessageError("a stateless client takes no requests", METHOD_NOT_FOUND)
        cause = origin if origin and origin.id is not None else self.notices.latest_request()
        return self._open(self.server, Request(message.id, message.method, cause and cause.stream), message, handler)

    def _open(self, asker: Peer, request: Request, message: Message, handler: methods.Handler) -> None:
        asker.requests.add(request)
        asker.inbox.begin(request, message.size)
        request.task = self.spawn(self._serve(asker, request, message, handler))

    async def _serve(self, asker: Peer, request: Request, message: Message, handler: methods.Handler) -> None:
        try:
            response = await handler(self, request, capabilities.without_old_tasks(message))
        except RefusalError as refusal:
            asker.reply(request, refusal.reply)
        except BadMessageError as error:
            if request.wire_id is None:
                code = replies.INVALID_PARAMS if error.code == INVALID_REQUEST else error.code
                return asker.reply(request, replies.error(code, error.reason))
            self._note_refusal(asker.other, error.code, "response")
            asker.reply(request, lost_reply(request, Lost(f"the response was refused: {error.reason}", True)))
        else:
            asker.respond(request, self._private(response) if request.caller else response)
        return None

    async def _check_notice(self, check: methods.NoticeCheck, message: Message, origin: Request | None) -> None:
        try:
            self.notices.from_server(message, origin, await check(self, message))
        except (RefusalError, BadMessageError):
            self._note_refusal(self.server, INVALID_REQUEST, "notification")
        finally:
            self.server.inbox.end(message)

    @staticmethod
    def _private(response: Params) -> Params:
        """No cache may show a caller's result to someone who has no token."""
        is_marked = "cacheScope" in inside(response, "result")
        return edited(response, ("result", "cacheScope"), b'"private"') if is_marked else response

    def _settle(self, sender: Peer, response: Message, wire_id: Id | None) -> None:
        asker = sender.other
        if (request := asker.requests.answer(wire_id)) is None:
            if wire_id is not None or not response.is_error:
                self.log("warning", "unsolicited_response", sender="server" if sender is self.server else "host")
            elif not self.multiplexed:  # it is about a line that could not be read
                asker.tell(response.members.text)
        elif request.response and not request.response.done():
            sender.inbox.begin(request, response.size)
            request.response.set_result(response)
        elif request.method == LISTEN and not request.task:  # the result that closes a cancelled subscription
            asker.respond(request, response.members)

    def _bad_from_host(self, error: BadMessageError, stream: Stream | None) -> None:
        self._note_refusal(self.host, error.code, error.kind)
        if error.kind == "response":
            self.server.fail(error.id, Lost(f"the host's response: {error.reason}", None))
        # Only a request gets a response, but a stream must be told something.
        is_request = error.kind in ("request", None)
        if is_request or stream is not None or (error.kind == "response" and error.id is None):
            self._refuse(self.host, error, Request(error.id if is_request else None, "", stream))

    def _bad_from_server(self, error: BadMessageError, origin: Request | None) -> None:
        reason = f"the server's response was refused: {error.reason}"
        if error.id is None and error.head and origin is None:
            if error.overlong and error.kind == "response":
                suspects = [key for key, request in self.host.requests.sent.items() if request.method != LISTEN]
                for wire_id in suspects:
                    self.failed(wire_id, reason, True if len(suspects) == 1 else None)
            else:
                text = self._stray.loggable(error.head, is_json=error.code == INVALID_REQUEST)
                self.log("warning", "stray_output", text=text)
            return
        self._note_refusal(self.server, error.code, error.kind)
        if error.kind == "response":
            self.failed(origin.wire_id if origin and error.id is None else error.id, reason, True)
        elif error.id is not None:
            self._refuse(self.server, error, Request(error.id, ""))

    def _refuse(self, sender: Peer, error: BadMessageError, request: Request) -> None:
        null_id = revisions.writes_null_id(self.server.revision)
        sender.answer(error_response(request.id, error.code, error.reason, null_id=null_id), request, error.code, error)

    def _note_refusal(self, sender: Peer, code: int, kind: str | None) -> None:
        side = "server" if sender is self.server else "host"
        self.log("warning", "message_refused", sender=side, code=code, is_response=kind == "response")

    def answer_all(self, reason: str) -> None:
        for request in list(self.host.requests.open.values()):
            self.host.reply(request, lost_reply(request, Lost(reason, None if request.wire_id is not None else False)))
        self._close_servers_requests()


class _EndedError(Exception):
    pass


async def _raise(error: Exception) -> None:
    raise error


def _described(error: BaseException) -> str:
    """Its type and place. Its text might hold a payload."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return type(error).__name__ + (f" in {trace.tb_frame.f_code.co_qualname}:{trace.tb_lineno}" if trace else "")
