"""Passes notifications on, each to the stream that it belongs to and in the ids that its receiver knows."""

from schemaward_worker.jsontext.outline import source

from ..protocol.messages import (
    CANCELLED,
    LIST_CHANGED,
    LISTEN,
    SUBSCRIPTION,
    Message,
    Params,
    id_of,
    inside,
    notification,
    with_id,
)
from .peer import Host, Peer, Server
from .requests import Request, Stream

CLOSING_RESULT_S = 0.5
_PROGRESS, _LOG = "notifications/progress", "notifications/message"
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"


class Notices:
    def __init__(self, host: Host, server: Server) -> None:
        self._host, self._server = host, server
        self._multiplexed = host.requests.multiplexed
        self._wanting_tools: set[Request] = set()
        self.in_session = False

    def from_host(self, message: Message, stream: Stream | None) -> None:
        if message.method != CANCELLED:
            about = Request(None, message.method, stream)
            about.revision = message.revision
            self._server.tell(message.members.text, about, message.method, message.holding)
        elif not self._multiplexed:  # there an id names no one request, and a client cancels by disconnecting
            self._cancel(message, self._host)

    def from_server(self, message: Message, origin: Request | None, members: Params | None = None) -> None:
        """`origin` is the request on whose stream the server sent it. `members` is what to send in its place."""
        sent, method = self._host.requests.sent, message.method
        members = members or message.members
        if method == CANCELLED:
            cancelled = id_of(message.params.get("requestId"))
            about = sent.get(cancelled)
            if about is None or about.method != LISTEN or cancelled in self._server.requests.open:
                return self._cancel(message, self._server)
            # The server may still close the subscription with a result.
            self._host.requests.abandon(about, may_close=True)
            self._host.close(about, grace_s=CLOSING_RESULT_S)
            members = with_id(members, ("params", "requestId"), about.id)
        elif method == _PROGRESS and self._multiplexed:
            if (about := sent.get(id_of(message.params.get("progressToken")))) is None or about.progress_token is None:
                return None
            members = with_id(members, ("params", "progressToken"), about.progress_token)
        elif SUBSCRIPTION in message.meta:
            about = sent.get(id_of(message.meta[SUBSCRIPTION]))
            wants_tools = inside(message.params, "notifications").get("toolsListChanged") == b"true"
            if about and method == _ACKNOWLEDGED and wants_tools:
                self._wanting_tools = {each for each in self._wanting_tools if each.wire_id in sent} | {about}
        else:
            about = origin or self._likely_cause(message)
        if about and about.method == LISTEN and SUBSCRIPTION in message.meta:
            members = with_id(members, ("params", "_meta", SUBSCRIPTION), about.id)
        if about and about.id is None:  # it belongs to a request of our own
            about = None
        return self._host.tell(source(members), about, method) if about or not self._multiplexed else None

    def announce_change(self) -> None:
        if self.in_session:
            self._host.tell(notification(LIST_CHANGED), None, LIST_CHANGED)
        for each in filter(self._host.requests.is_open, self._wanting_tools):
            self._host.tell(notification(LIST_CHANGED, _meta={SUBSCRIPTION: each.id}), each, LIST_CHANGED)

    def latest_request(self) -> Request | None:
        sent = reversed(self._host.requests.sent.values())
        return next((each for each in sent if each.id is not None and each.method != LISTEN), None)

    def _likely_cause(self, message: Message) -> Request | None:
        """A server on stdio does not say which request a message is about."""
        sent = self._host.requests.sent.values()
        if message.method == _PROGRESS:
            token = id_of(message.params.get("progressToken"))
            return next((each for each in reversed(sent) if each.progress_token == token), None)
        if message.method != _LOG:
            return None
        if not self._multiplexed:
            return self.latest_request()
        # Better lost than shown to another client.
        causes = [each for each in sent if each.method != LISTEN]
        is_alone = len(causes) == 1 and not self._host.requests.still_logging
        return causes[0] if is_alone and causes[0].wants_logs else None

    def _cancel(self, message: Message, sender: Peer) -> None:
        members: Params = message.members
        if request := sender.requests.open.get(id_of(message.params.get("requestId"))):
            if is_awaited := sender.requests.is_awaited(request):
                sender.requests.abandon(request, may_close=request.method == LISTEN)
            sender.close(request)
            if sender is self._host:
                sender.tell(b"", request)
            if not is_awaited:
                return
            members = with_id(members, ("params", "requestId"), request.wire_id)
        if request or not self._multiplexed:
            sender.other.tell(source(members), request, CANCELLED, message.holding)
