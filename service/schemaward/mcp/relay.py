"""Routes each message: through unchanged, to a check, or back with an error.

Each public method is an event, and returns the actions that follow from it.
"""

from schemaward_worker.jsontext.outline import edited
from schemaward_worker.jsontext.scanning import finish

from ..api import replies
from ..api.calls import STATELESS
from ..client.flows import Flows
from ..config.settings import Limits
from . import capabilities
from .actions import Action, Task, ToHost, ToServer
from .exchanges import Exchanges
from .forms import RESULT, Subject, asked_in, form_in
from .headers import name_in
from .messages import (
    META,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    BadMessageError,
    Id,
    Keys,
    Message,
    encoded,
    error_response,
    given,
    id_of,
    inside,
    reading,
    short_string,
)
from .notices import LIST_CHANGED, Notices
from .own_requests import OwnRequests
from .peer import LISTEN, Peer
from .pending import Request, Stream
from .stray import StrayOutput
from .tasks import Tasks
from .tool_list import ToolList

_BUSY_S = 5
_RETRY = ("inputResponses", "requestState")
_OTHER_PARAMS = Keys(*_RETRY)
_PARAMS = {"tools/call": Keys("name", "arguments", "task", "_meta", *_RETRY), "tools/list": Keys("cursor")}
_NO_TASKS = "tasks are not available through Schemaward, which could not check their results"
_NEEDS_ID = "this method must be sent as a request, with an id"
# Assumed until a side says otherwise, as it is the strictest about what a tool may look like.
_DEFAULT_REVISION = "2025-11-25"
# The host's messages that wait for the gate may take this many times the largest body.
_BODIES_IN_CHECKS = 4


class Relay:
    """With `multiplexed`, the host is many stateless clients, and each request comes on a stream of its own."""

    def __init__(self, label: str, limits: Limits, *, multiplexed: bool = False) -> None:
        self._tasks = tasks = Tasks()
        self.host, self.server = Peer(tasks, ToHost, multiplexed=multiplexed), Peer(tasks, ToServer)
        self._flows = Flows(_BUSY_S)
        self._flows.host = _DEFAULT_REVISION
        self._own = OwnRequests(tasks, self.host.requests, self.server)
        self._notices = Notices(self.host, self.server)
        self._tools = ToolList(tasks, self._flows, label, self._own, limits, self._notices.announce_change)
        self._exchanges = Exchanges(tasks, self._flows, label, self.host, self.server, self._tools)
        self._stray = StrayOutput()

    def from_host(self, message: Message | BadMessageError, stream: Stream | None = None) -> list[Action]:
        try:
            if isinstance(message, BadMessageError):
                self._bad_from_host(message, stream)
            elif message.kind == "response":
                self._host_response(message)
            else:
                self._host_request(message, stream)
        except BadMessageError as error:
            assert isinstance(message, Message)
            self._bad_from_host(error.about(message), stream)
        return self._tasks.run()

    def from_server(self, message: Message | BadMessageError, origin: Request | None = None) -> list[Action]:
        """`origin` is the request on whose stream the server sent this, if its transport has streams."""
        if isinstance(message, BadMessageError):
            self._bad_from_server(message, origin)
            return self._tasks.run()
        self._stray.inside_message = False
        try:
            (self._server_response if message.kind == "response" else self._server_request)(message, origin)
        except BadMessageError as error:
            self._bad_from_server(error.about(message), origin)
        return self._tasks.run()

    def resume(self, task: Task, answer: object = None) -> list[Action]:
        return self._tasks.resume(task, answer)

    def failed(self, request: Request, reason: str, *, ran: bool | None) -> list[Action]:
        """A request will get no response. `ran` is None if nobody can tell whether the server acted on it."""
        if self.host.requests.sent.get(request.wire_id) is request:
            self._fail(request.wire_id, reason, ran)
        return self._tasks.run()

    def server_ended(self, reason: str, *, for_good: bool) -> list[Action]:
        self._own.ended = reason if for_good else None
        for wire_id in list(self.host.requests.sent):
            self._fail(wire_id, reason, True if for_good else None)
        self.host.requests.still_logging.clear()
        for request in list(self.server.requests.open.values()):
            self.server.close(request)
        self._tools.server_changed(list_soon=False)
        return self._tasks.run()

    def stream_closed(self, stream: Stream) -> list[Action]:
        """A stateless client has disconnected, which cancels its request."""
        request = self.host.requests.open.get(stream)
        return self.abandoned(request) if request else self._tasks.run()

    def server_renewed(self, unsent: ToServer | None) -> list[Action]:
        """The server has begun a new session, in which it may have other tools. So `unsent` is checked again."""
        if unsent is None:
            for request in list(self.server.requests.open.values()):
                self.server.close(request)
            self._tools.server_changed(list_soon=False)
        elif (call := unsent.about) and self.host.requests.sent.get(call.wire_id) is call:
            if call.is_rechecked:
                return self.failed(call, "the server keeps forgetting its session", ran=False)
            message = finish(reading(unsent.text, from_server=False))
            assert isinstance(message, Message)
            del self.host.requests.sent[call.wire_id]
            call.wire_id, call.is_rechecked = None, True
            self._tasks.cancel(call.timer)
            members = edited(message.members, ("id",), encoded(call.id))
            self.host.check(message, self.host, call, self._exchanges.check_request(call, members))
        return self._tasks.run()

    def abandoned(self, request: Request) -> list[Action]:
        """Nobody can get its response any more."""
        self._notices.cancel_at_server(request, "the client disconnected")
        return self._tasks.run()

    def reconfigured(self, limits: Limits) -> list[Action]:
        self._tools.limits = limits
        self._notices.announce_change()
        return self._tasks.run()

    def close(self) -> list[Action]:
        self._tasks.cancel_all()
        return self._tasks.run()

    def _host_request(self, message: Message, stream: Stream | None) -> None:
        method = message.method
        if capabilities.is_about_tasks(method):
            raise BadMessageError(_NO_TASKS, METHOD_NOT_FOUND)
        if method == "initialize" and self.host.requests.multiplexed:
            raise BadMessageError(f"{STATELESS} has no initialize", METHOD_NOT_FOUND)
        params = _PARAMS.get(method, _OTHER_PARAMS).read(message.members.get("params"))
        goes_on = any(given(params, key) is not None for key in _RETRY)
        if message.kind == "notification":
            if method in _PARAMS or goes_on:
                raise BadMessageError(_NEEDS_ID)
            return self._notices.from_host(message)
        is_checked = method in _PARAMS or goes_on
        if is_checked and self.host.checking()[1] > _BODIES_IN_CHECKS * self._tools.limits.result_bytes:
            raise BadMessageError("too many bytes are waiting to be checked; ask again", replies.INTERNAL_ERROR)
        request = self._new_request(message, stream)
        self.host.requests.add(request)
        members = capabilities.without_tasks(message)
        if method == "tools/list":
            flow = self._exchanges.list_tools(request, inside(members, "params"))
        elif is_checked:
            flow = self._exchanges.check_request(request, members)
        else:
            return self.host.forward(request, members, self.server)
        return self.host.check(message, self.host, request, flow)

    def _new_request(self, message: Message, stream: Stream | None) -> Request:
        request, params = Request(message.id, message.method, stream), message.params
        request.name = name_in(message)
        request.subject = Subject.of(message.method, request.name, params)
        if meta := message.meta:
            request.revision, request.progress_token = message.revision, id_of(meta.get("progressToken"))
            request.wants_logs = f"{META}logLevel" in meta
            if request.revision and not self._notices.in_session:
                self.server.revision = self._flows.host = request.revision
        return request

    def _server_response(self, message: Message, origin: Request | None) -> None:
        asked = asked_in(message.result)
        wire_id = origin.wire_id if origin and message.id is None and message.is_error else message.id
        if (request := self._answered(message, wire_id, self.host)) is None:
            return None
        if request.id is None:
            return self._own.settle(request, message)
        self._tasks.cancel(request.timer)
        if message.is_error:
            return self.host.respond(request, message)
        if asked or request.method == "tools/call" or (request.asked and "requestState" in RESULT.read(message.result)):
            return self.server.check(
                message, self.host, request, self._exchanges.check_response(request, message, asked)
            )
        if request.method == "initialize":
            self._notices.in_session = True
            agreed = short_string(inside(message.members, "result").get("protocolVersion"))
            self.server.revision = self._flows.host = agreed or _DEFAULT_REVISION
        is_greeting = request.method in ("initialize", "server/discover")
        return self.host.respond(
            request, message, capabilities.server_greeting(message, request.method) if is_greeting else None
        )

    def _server_request(self, message: Message, origin: Request | None) -> None:
        is_form = message.method == "elicitation/create"
        if capabilities.is_about_tasks(message.method):
            raise BadMessageError(_NO_TASKS, METHOD_NOT_FOUND)
        if message.kind == "notification":
            if is_form:
                raise BadMessageError(_NEEDS_ID)
            if message.method == LIST_CHANGED:
                self._tools.server_changed(list_soon=True)
            return self._notices.from_server(message, origin)
        if self.host.requests.multiplexed:
            raise BadMessageError("a stateless client takes no requests", METHOD_NOT_FOUND)
        form = form_in(message.members.get("params")) if is_form else None
        cause = origin if origin and origin.id is not None else self._notices.latest_request()
        request = Request(message.id, message.method, cause and cause.stream)
        self.server.requests.add(request)
        members = capabilities.without_tasks(message)
        if form is None:
            return self.server.forward(request, members, self.host)
        return self.server.check(message, self.server, request, self._exchanges.check_form(request, members, form))

    def _host_response(self, message: Message) -> None:
        if (request := self._answered(message, message.id, self.server)) is None:
            return None
        if request.asked and not message.is_error:
            return self.host.check(message, self.server, request, self._exchanges.check_answer(request, message))
        return self.server.respond(request, message)

    def _answered(self, response: Message, wire_id: Id | None, asker: Peer) -> Request | None:
        request = asker.requests.answer(wire_id)
        if request is None and wire_id is None and response.is_error:  # about a line that could not be read
            if not self.host.requests.multiplexed:
                asker.tell(response.members.text)
        elif request is None:
            self._tasks.note("warning", "unsolicited_response", sender="server" if asker is self.host else "host")
        return request

    def _bad_from_host(self, error: BadMessageError, stream: Stream | None) -> None:
        self._note_refusal("host", error)
        if error.kind == "response" and (request := self.server.requests.answer(error.id)):
            self.server.reply(request, replies.error(replies.INTERNAL_ERROR, f"the host's response: {error.reason}"))
        # Only a request gets a response, but a stream must be told something.
        is_request = error.kind in ("request", None)
        if is_request or stream is not None or (error.kind == "response" and error.id is None):
            self._refuse(self.host, error, Request(error.id if is_request else None, "", stream))

    def _bad_from_server(self, error: BadMessageError, origin: Request | None) -> None:
        reason = f"the server's response was refused: {error.reason}"
        if error.id is None and error.head and origin is None:
            if error.overlong and error.kind == "response":
                for wire_id, request in list(self.host.requests.sent.items()):
                    if request.method != LISTEN:
                        self._fail(wire_id, reason, True)
            else:
                text = self._stray.loggable(error.head, is_json=error.code != PARSE_ERROR)
                self._tasks.note("warning", "stray_output", text=text)
            return
        self._note_refusal("server", error)
        if error.kind == "response":
            self._fail(origin.wire_id if origin and error.id is None else error.id, reason, True)
        elif error.id is not None:
            self._refuse(self.server, error, Request(error.id, ""))

    def _refuse(self, sender: Peer, error: BadMessageError, request: Request) -> None:
        null_id = (self.server.revision or "") < "2025-11-25"
        text = error_response(request.id, error.code, error.reason, null_id=null_id)
        sender.tell(text, request, provoked=True, error_code=error.code)

    def _note_refusal(self, sender: str, error: BadMessageError) -> None:
        facts = {"sender": sender, "code": error.code, "is_response": error.kind == "response"}
        self._tasks.note("warning", "message_refused", **facts)

    def _fail(self, wire_id: Id | None, reason: str, ran: bool | None) -> None:
        if (request := self.host.requests.sent.get(wire_id)) is None:
            return
        if request.id is None:
            self.host.requests.answer(wire_id)
            self._own.settle(request, reason)
        else:
            self.host.reply(
                request,
                replies.lost(reason, ran)
                if request.method == "tools/call"
                else replies.error(replies.INTERNAL_ERROR, reason),
            )
