"""Routes each message: through unchanged, to a check, or back with an error."""

from collections.abc import Mapping

from schemaward_worker.jsontext.outline import Outline

from ..api import replies
from ..config.settings import Limits
from ..proxy.gate_client import GateClient
from ..telemetry.log import Log
from ..transport.lines import Lines, Overlong
from . import capabilities
from .exchanges import Exchanges
from .forms import FORM_PARAMS, asked_in, form_in
from .messages import (
    METHOD_NOT_FOUND,
    BadMessageError,
    Id,
    Keys,
    Message,
    error_response,
    given,
    id_of,
    notification,
    read_message,
)
from .pages import OwnRequests
from .peer import Check, Peer
from .pending import Entry
from .tool_list import ToolList

_LIST_CHANGED = "notifications/tools/list_changed"
_SUBSCRIPTION = f"{capabilities.META}subscriptionId"
_ANY = Keys()
_RETRY = ("inputResponses", "requestState")
_OTHER_PARAMS = Keys(*_RETRY)
_PARAMS = {"tools/call": Keys("name", "arguments", "task", "_meta", *_RETRY), "tools/list": Keys("cursor")}
_NO_TASKS = "tasks are not available through Schemaward, which could not check their results"


class Relay:
    def __init__(self, host: Lines, server: Lines, door: GateClient, limits: Limits, log: Log) -> None:
        self.host, self.server = Peer(host, trusted=True), Peer(server, trusted=False)
        self._log = log
        self._own = OwnRequests(server)
        self.tools = ToolList(door, self._own, limits, self.announce_change, log)
        self._exchanges = Exchanges(self.host, self.server, door, self.tools, log)
        self._initialized = False
        self._subscriptions: set[Id | None] = set()

    def from_host(self, line: bytes | Overlong) -> Check | None:
        message = None
        try:
            message = read_message(line)
            return self._host_response(message) if message.method is None else self._host_request(message)
        except BadMessageError as error:
            request_id = self._refused("host", error, message)
            if not error.is_response or request_id is None:
                self.host.lines.send(error_response(request_id, error.code, error.reason))
            elif request := self.server.requests.answer(request_id):
                self.server.reply(
                    request, replies.error(replies.INTERNAL_ERROR, f"the host's response: {error.reason}")
                )
            return None

    def from_server(self, line: bytes | Overlong) -> Check | None:
        message = None
        try:
            message = read_message(line, amid_logs=True)
            return self._server_response(message) if message.method is None else self._server_request(message)
        except BadMessageError as error:
            request_id = self._refused("server", error, message)
            if request_id is None and isinstance(line, Overlong) and error.is_response:
                self.fail_open_requests(f"the server's response was refused: {error.reason}")
            elif request_id is None and message is None:
                text = (line if isinstance(line, bytes) else line.head)[:300].decode(errors="replace")
                # What begins like JSON may hold a payload, which is never logged.
                self._log("warning", "stray_output", text=None if text.lstrip().startswith(("{", "[{")) else text)
            elif error.is_response:
                self._fail(request_id, f"the server's response was refused: {error.reason}")
            elif request_id is not None:
                self.server.tell(error_response(request_id, error.code, error.reason))
            return None

    def fail_open_requests(self, reason: str, *, for_good: bool = False) -> None:
        self._own.fail_all(reason, for_good=for_good)
        for request_id in list(self.host.requests.entries):
            if for_good or request_id not in self._subscriptions:
                self._fail(request_id, reason)

    def announce_change(self) -> None:
        if self._initialized:
            self.host.lines.send(notification(_LIST_CHANGED))
        self._subscriptions.intersection_update(self.host.requests.entries)
        for subscription in self._subscriptions:
            self.host.lines.send(notification(_LIST_CHANGED, _meta={_SUBSCRIPTION: subscription}))

    def _refused(self, sender: str, error: BadMessageError, message: Message | None) -> Id | None:
        if message:
            error.id, error.is_response = message.id, message.method is None
        if sender == "host" or error.id is not None or message:
            self._log("warning", "message_refused", sender=sender, code=error.code, is_response=error.is_response)
        return error.id

    def _fail(self, request_id: Id | None, reason: str) -> None:
        if not self._own.settle(request_id, reason) and (request := self.host.requests.answer(request_id)):
            self._exchanges.withhold(request, reason)

    def _host_request(self, message: Message) -> Check | None:
        method = message.method or ""
        if capabilities.is_about_tasks(method):
            raise BadMessageError(_NO_TASKS, METHOD_NOT_FOUND)
        params = _PARAMS.get(method, _OTHER_PARAMS).read(message.params)
        answers = given(params, "inputResponses") is not None
        if message.id is None:
            if method in _PARAMS or answers:
                raise BadMessageError("this method must be sent as a request, with an id")
            self._notify(message, self.host, self.server)
            return None
        if method == "tools/call" and given(params, "task") is not None:
            raise BadMessageError(_NO_TASKS, replies.INVALID_PARAMS)
        text = capabilities.host_request(message)
        if text is not message.text:
            params = _ANY.read(_ANY.read(text).get("params"))
        request = self.host.requests.open(message.id, method, params)
        if method == "tools/list":
            return self.host.answering(request, self._exchanges.list_tools(request))
        if method == "tools/call" or answers:
            return self.host.answering(request, self._exchanges.check_request(request, text))
        request.sent = True
        self.server.lines.send(text)
        return None

    def _server_response(self, message: Message) -> Check | None:
        if self._own.settle(message.id, message):
            return None
        asked = asked_in(message.result)
        if (request := self._answered(message, self.host)) is None:
            return None
        if not message.is_error and (asked or request.method == "tools/call"):
            return self.host.answering(request, self._exchanges.check_response(request, message, asked))
        text = message.text
        if request.method in ("initialize", "server/discover") and not message.is_error:
            self._initialized |= request.method == "initialize"
            text = capabilities.server_greeting(message, request.method)
        self.host.respond(request, text)
        return None

    def _server_request(self, message: Message) -> Check | None:
        method = message.method or ""
        is_form = method == "elicitation/create"
        if capabilities.is_about_tasks(method) or (is_form and given(FORM_PARAMS.read(message.params), "task")):
            raise BadMessageError(_NO_TASKS, METHOD_NOT_FOUND)
        if message.id is None:
            if is_form:
                raise BadMessageError("this method must be sent as a request, with an id")
            self._observe(method, _ANY.read(message.params))
            self._notify(message, self.server, self.host)
            return None
        form = form_in(message.params) if is_form else None
        request = self.server.requests.open(message.id, method, {})
        if form is not None:
            request.has_form = True
            return self.server.answering(request, self._exchanges.check_form(request, message.text, form))
        request.sent = True
        self.host.lines.send(message.text)
        return None

    def _host_response(self, message: Message) -> Check | None:
        if (request := self._answered(message, self.server)) is None:
            return None
        if request.has_form and not message.is_error:
            return self.server.answering(request, self._exchanges.check_answer(request, message))
        self.server.respond(request, message.text)
        return None

    def _answered(self, response: Message, asker: Peer) -> Entry | None:
        request = asker.requests.answer(response.id)
        if request is None and response.id is None and response.is_error:  # about a line that could not be read
            asker.lines.send(response.text)
        elif request is None:
            self._log("warning", "unsolicited_response", sender="server" if asker is self.host else "host")
        return request

    def _notify(self, message: Message, sender: Peer, receiver: Peer) -> None:
        if message.method == "notifications/cancelled":
            request = sender.requests.entries.get(id_of(_ANY.read(message.params).get("requestId")))
            if request and sender.requests.close(request) and not request.sent:
                return
        receiver.lines.send(message.text)

    def _observe(self, method: str, params: Mapping[str, Outline]) -> None:
        if method == _LIST_CHANGED:
            self.tools.server_changed()
        elif method == "notifications/cancelled":
            request = self.host.requests.entries.get(id_of(params.get("requestId")))
            if request and request.method == "subscriptions/listen":
                self.host.requests.close(request)
        elif method == "notifications/subscriptions/acknowledged":
            subscription = id_of(_ANY.read(params.get("_meta")).get(_SUBSCRIPTION))
            wants_tools = _ANY.read(params.get("notifications")).get("toolsListChanged") == "true"
            if wants_tools and subscription in self.host.requests.entries:
                self._subscriptions.add(subscription)
