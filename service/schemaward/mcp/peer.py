"""One side of the relay: the requests that it has open, and the checks that run on what it sent."""

from typing import Any

from schemaward_worker.jsontext.outline import Members, edited, outline, source

from ..api import replies
from ..api.answers import Decision, member_json
from .actions import Send, Task
from .messages import META, Message, Params, encoded, inside, number, response
from .pending import Pending, Request
from .tasks import Flow, Tasks

SUBSCRIPTION = f"{META}subscriptionId"
LISTEN = "subscriptions/listen"


class Peer:
    """Neither side is trusted. `send` makes the action that carries a message to this one."""

    def __init__(self, tasks: Tasks, send: type[Send], *, multiplexed: bool = False) -> None:
        self._tasks = tasks
        self._send: Any = send
        self.requests = Pending(multiplexed=multiplexed)
        self._checks: dict[Task, int] = {}
        self.latest_check: Task | None = None
        # The revision of MCP that this side was last known to speak.
        self.revision: str | None = None

    def checking(self) -> tuple[int, int]:
        """How many of its messages are being checked, and their bytes."""
        if self._checks:
            self._checks = {task: size for task, size in self._checks.items() if not task.done}
        return len(self._checks), sum(self._checks.values())

    def check(self, message: Message, asker: "Peer", request: Request, flow: Flow[None]) -> None:
        """Start a check of `message`, which this side sent. If it raises, `request` is refused to its `asker`."""
        self.latest_check = request.check = self._tasks.start(asker._answering(request, flow))
        self._checks[request.check] = message.size

    def tell(self, text: bytes, about: Request | None = None, method: str = "", **more: Any) -> None:
        revision = (about and about.revision) or self.revision
        self._tasks.act(self._send(text=text, about=about, method=method, revision=revision, **more))

    def forward(self, request: Request, members: Params, receiver: "Peer") -> None:
        """Send this side's request on."""
        if (wire_id := self.requests.send(request)) != request.id:
            members = edited(members, ("id",), encoded(wire_id))
        if self.requests.multiplexed and request.progress_token is not None:
            members = edited(members, ("params", "_meta", "progressToken"), encoded(wire_id))
        receiver.tell(source(members), request, request.method)

    def respond(self, request: Request, message: Message, members: Params | None = None) -> None:
        """Pass on the other side's response, under the id that this side gave."""
        if self.close(request):
            members = members or message.members
            if message.id != request.id:
                members = edited(members, ("id",), encoded(request.id))
                if request.method == LISTEN:
                    members = edited(members, ("result", "_meta", SUBSCRIPTION), encoded(request.id))
            self.tell(source(members), request, error_code=_error_code(members))

    def reply(self, request: Request, reply: Any) -> None:
        """Answer in the other side's place: with the gate's refusal, or a `result` or `error` of our own."""
        if self.close(request):
            refusal = reply if isinstance(reply, Decision) else None
            text = member_json(refusal.reply if refusal is not None else reply)
            members = (
                outline(text, {"error": {}}) if text.startswith(b'{"error":{"code"') and len(text) < 4096 else None
            )
            code = _error_code(members) if isinstance(members, Members) else None
            self.tell(response(request.id, text), request, provoked=True, error_code=code, refusal=refusal)

    def close(self, request: Request) -> bool:
        self._tasks.cancel(request.check)
        self._tasks.cancel(request.timer)
        return self.requests.close(request)

    def _answering(self, request: Request, flow: Flow[None]) -> Flow[None]:
        try:
            yield from flow
        except Exception:
            self.reply(request, replies.error(replies.INTERNAL_ERROR, "Schemaward could not check this exchange"))
            raise


def _error_code(members: Params) -> int | None:
    code = number(inside(members, "error").get("code"))
    return code if isinstance(code, int) else None
