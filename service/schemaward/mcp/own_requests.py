"""Requests of our own to a server. They wait among the host's, under ids that no host can know."""

from schemaward_inspect.text import shown
from schemaward_worker.jsontext.outline import Outline, source

from ..api.errors import ServerError
from .messages import Message, Params, inside, notification, number, request, short_string
from .peer import Peer
from .pending import Pending, Request
from .tasks import Flow, Signal, Tasks

CANCELLED = "notifications/cancelled"


class ErrorResponseError(ServerError):
    def __init__(self, method: str, response: Message) -> None:
        self.error = source(response.members.get("error", b"null"))
        members = inside(response.members, "error")
        self.code, self.said = number(members.get("code")), short_string(members.get("message")) or ""
        text = self.error[:400].decode(errors="replace")
        super().__init__(f"the server answered {method} with an error: {shown(text, 300)}")


class OwnRequests:
    def __init__(self, tasks: Tasks, pending: Pending, server: Peer) -> None:
        self._tasks = tasks
        self._pending = pending
        self._server = server
        # Why the server can no longer be asked.
        self.ended: str | None = None

    def ask(self, method: str, params: Params, revision: str | None, timed_out: Signal) -> Flow[Outline]:
        """The result. Raises ServerError if there is none, with the reason that `timed_out` is fired with."""
        if self.ended:
            raise ServerError(self.ended)
        own = Request(None, method)
        own.revision, own.waiter = revision, timed_out
        self._server.tell(request(self._pending.send(own), method, params), own, method)
        try:
            outcome: Message | str = yield own.waiter
        finally:
            if not own.answered:
                self._pending.close(own)
                if method != "initialize":
                    self._server.tell(notification(CANCELLED, requestId=own.wire_id), own, CANCELLED)
        if isinstance(outcome, str):
            raise ServerError(outcome)
        if outcome.is_error:
            raise ErrorResponseError(method, outcome)
        return b"null" if outcome.result is None else outcome.result

    def settle(self, own: Request, outcome: Message | str) -> None:
        """Hand over a response, or the reason why there will be none."""
        self._tasks.fire(own.waiter, outcome)
