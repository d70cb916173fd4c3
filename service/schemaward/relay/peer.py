"""The two sides of a session. Each has requests open, and can be sent messages. Neither is trusted."""

import asyncio
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from schemaward_worker.jsontext.outline import Members, edited, outline, source

from ..api import replies
from ..api.answers import Decision, member_json
from ..api.calls import STATELESS
from ..api.errors import NotRunError, ServerError
from ..protocol import messages
from ..protocol.headers import name_to_pass_on
from ..protocol.messages import CANCELLED, LISTEN, SUBSCRIPTION, Id, Message, Params, encoded, inside, number
from ..telemetry.labels import CallOutcome
from ..telemetry.tracing import trace_headers
from ..upstream.upstream import Outgoing, RenewedError, Upstream
from .inbox import Inbox
from .requests import Lost, RefusalError, Request, Requests


class ToHost(Struct, kw_only=True):
    """One message for the host. `about` is the request on whose stream it belongs."""

    text: bytes
    about: Request | None = None
    # Empty for a response. With no text either, it says that a request was cancelled and will get none.
    method: str = ""
    # For a response: its error's code, and the gate's decision if that refused.
    error_code: int | None = None
    refusal: Decision | None = None
    # It is an error that asking again may cure, which HTTP tells by 503.
    is_overloaded: bool = False


class Peer:
    other: "Peer"

    def __init__(self, inbox: Inbox, requests: Requests, on_end: Callable[[Request], None] | None) -> None:
        self.inbox, self.requests, self._on_end = inbox, requests, on_end

    def tell(self, text: bytes, about: Request | None = None, method: str = "", holding: object = None) -> None:
        """Send it a notification, or a response."""
        raise NotImplementedError

    async def carry(self, text: bytes, request: Request) -> None:
        """Send it the other side's request."""
        self.tell(text, request, request.method)

    def answer(self, text: bytes, request: Request, error_code: int | None, reply: Any = None) -> None:
        """Send it a response. `reply` is given if that is our own."""
        raise NotImplementedError

    async def ask(self, request: Request, members: Params) -> Message | Lost:
        """Send this side's request on, and wait for the response. If that is cancelled, the other side is told."""
        requests = self.requests
        if (wire_id := requests.send(request)) != request.id:
            members = edited(members, ("id",), encoded(wire_id))
        if requests.multiplexed and request.progress_token is not None:
            members = edited(members, ("params", "_meta", "progressToken"), encoded(wire_id))
        response: asyncio.Future[Message | Lost] = asyncio.get_running_loop().create_future()
        request.response = response
        self.inbox.end(request)
        try:
            await self.other.carry(source(members), request)
            return await response
        except RenewedError:
            requests.answer(wire_id)
            raise
        except ServerError as error:
            self.fail(wire_id, Lost(str(error), False if isinstance(error, NotRunError) else None))
            return await response
        finally:
            request.response = None
            if request.id is None:
                self.other.inbox.end(request)
            if requests.is_awaited(request):
                self.give_up(request, "nobody waits for the response any more")

    async def forward(self, request: Request, members: Params) -> Message:
        """The same for a handler, which ends here if there will be no response."""
        if isinstance(response := await self.ask(request, members), Lost):
            raise RefusalError(lost_reply(request, response))
        return response

    def fail(self, wire_id: Id | None, lost: Lost) -> None:
        if (request := self.requests.sent.get(wire_id)) and request.response and not request.response.done():
            self.requests.abandon(request)
            self.other.inbox.begin(request, 0)
            request.response.set_result(lost)

    def give_up(self, request: Request, reason: str) -> None:
        self.requests.abandon(request)
        if request.method != "initialize":
            notice = messages.notification(CANCELLED, requestId=request.wire_id, reason=reason)
            self.other.tell(notice, request, CANCELLED)

    def respond(self, request: Request, members: Params) -> None:
        """Pass a response on to this side, under the id that it gave."""
        request.outcome = _outcome_of(members)
        if self.close(request):
            if (wanted := messages.with_id(members, ("id",), request.id)) is not members and request.method == LISTEN:
                wanted = edited(wanted, ("result", "_meta", SUBSCRIPTION), encoded(request.id))
            self.answer(source(wanted), request, _error_code(members))

    def reply(self, request: Request, reply: Any) -> None:
        """Answer in the other side's place: with the gate's refusal, or a `result` or `error` of our own."""
        after_sending: CallOutcome = "withheld" if isinstance(reply, Decision) else "failed"
        request.outcome = request.outcome or ("refused" if request.wire_id is None else after_sending)
        if self.close(request):
            text = member_json(reply.reply if isinstance(reply, Decision) else reply)
            is_error = text.startswith(b'{"error":{"code"') and len(text) < 4096
            members = outline(text, {"error": {}}) if is_error else None
            code = _error_code(members) if isinstance(members, Members) else None
            self.answer(messages.response(request.id, text), request, code, reply)

    def close(self, request: Request, grace_s: float = 0) -> bool:
        """End a request, and after `grace_s` its handler. False if it had ended already, as by a cancellation."""
        if not self.requests.is_open(request):
            return False
        del self.requests.open[request.key]
        if self.requests.is_awaited(request):
            self.requests.abandon(request)
        task, request.task, request.holding = request.task, None, None
        if task and grace_s:
            task.get_loop().call_later(grace_s, task.cancel)
        elif task and task is not asyncio.current_task():
            task.cancel()
        self.inbox.end(request)
        self.other.inbox.end(request)
        if self._on_end:
            self._on_end(request)
        return True


class Host(Peer):
    def __init__(
        self, inbox: Inbox, requests: Requests, on_end: Callable[[Request], None], send: Callable[[ToHost], None]
    ) -> None:
        super().__init__(inbox, requests, on_end)
        self._send, self.has_asked = send, asyncio.Event()

    def tell(self, text: bytes, about: Request | None = None, method: str = "", holding: object = None) -> None:
        self._send(ToHost(text=text, about=about, method=method))

    def answer(self, text: bytes, request: Request, error_code: int | None, reply: Any = None) -> None:
        refusal = reply if isinstance(reply, Decision) else None
        self._send(ToHost(text=text, about=request, error_code=error_code, refusal=refusal))


class Server(Peer):
    def __init__(
        self, inbox: Inbox, requests: Requests, on_end: Callable[[Request], None] | None, upstream: Upstream, host: Host
    ) -> None:
        super().__init__(inbox, requests, on_end)
        self.upstream, self.other, host.other = upstream, host, self
        # The revision of MCP that it was last known to speak, and why it can no longer be asked.
        self.revision: str | None = None
        self.ended: str | None = None

    def tell(self, text: bytes, about: Request | None = None, method: str = "", holding: object = None) -> None:
        self.upstream.tell(self._outgoing(text, about, method, holding))

    async def carry(self, text: bytes, request: Request) -> None:
        if self.ended:
            raise NotRunError(self.ended)
        outgoing = self._outgoing(text, request, request.method, request.holding)
        outgoing.name, outgoing.headers, outgoing.settled = request.name, request.headers, request.response
        outgoing.is_own = request.id is None
        outgoing.serves = self._waiting_for_a_listing() if outgoing.is_own else request.id
        if request.stream:
            given = request.stream.headers
            outgoing.passed_on = trace_headers(given) | name_to_pass_on(request.method, given)
        await self.upstream.carry(outgoing)
        request.was_turned_away = outgoing.was_turned_away

    def answer(self, text: bytes, request: Request, error_code: int | None, reply: Any = None) -> None:
        outgoing = self._outgoing(text, None, "", None)
        outgoing.provoked, outgoing.caller = reply is not None, request.caller
        self.upstream.tell(outgoing)

    def _waiting_for_a_listing(self) -> Id | None:
        unsent = (each for each in self.other.requests.open.values() if each.wire_id is None)
        return next((each.id for each in unsent if each.method in ("tools/list", "tools/call")), None)

    def _outgoing(self, text: bytes, about: Request | None, method: str, holding: object) -> Outgoing:
        own = about.revision if about else None
        return Outgoing(
            text=text,
            method=method,
            revision=own or self.revision,
            is_stateless=bool(own) or (self.revision or "") >= STATELESS,
            holding=holding,
            id=about.wire_id if about else None,
            caller=about.caller if about else None,
        )


def lost_reply(request: Request, lost: Lost) -> Any:
    return replies.lost(*lost) if request.method == "tools/call" else replies.error(replies.INTERNAL_ERROR, lost.reason)


def _outcome_of(response: Params) -> CallOutcome:
    if "result" not in response:
        return "error"
    return "tool_error" if source(inside(response, "result").get("isError", b"")) == b"true" else "ok"


def _error_code(members: Params) -> int | None:
    code = number(inside(members, "error").get("code")) if "error" in members else None
    return code if isinstance(code, int) else None
