"""What a client does, step by step, with no I/O: it yields a request to send or a time to wait."""

from collections.abc import Generator
from typing import Any, TypeVar

from msgspec.structs import asdict

from schemaward_inspect.canonical import compact

from ..api.answers import Answer, Decision, Report
from ..api.errors import RefusedError
from ..api.routes import RouteName, Target

T = TypeVar("T")
Flow = Generator[tuple[Target, bytes] | float, Any, T]
_Listing = tuple[bytes, dict[str | None, str | None]]
_UNLISTED: _Listing = (b"", {})
_MOST_TOKENS = 4096
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 1


class CheckedCall(Decision, frozen=True, kw_only=True):
    """The decision on a call's arguments. Hand it to `check_result`, which then judges by the same definition."""

    server: str
    tool: str


def _json(value: Any) -> bytes:
    """Bytes are JSON text already. NaN is written as such, and refused, rather than checked as something else."""
    return value if isinstance(value, bytes) else compact(value)


class Flows:
    def __init__(self, busy_s: float) -> None:
        self._busy_s = busy_s
        # Each server's last accepted listing, and the digests that the host was shown for it.
        self._listings: dict[str, _Listing] = {}
        self._sending: dict[str, bytes] = {}
        # By decision id, so that a result is put down to its caller without a token standing in the decision.
        self._tokens: dict[str, str] = {}

    def put_tools(self, server: str, listing: Any) -> Flow[Report]:
        body = _json(listing)
        self._sending[server] = body
        try:
            answer = yield from self._patiently(Target("listing", server), body)
            if isinstance(answer, Report):
                self._listings[server] = body, {tool.name: tool.digest for tool in answer.tools}
            elif answer.verdict != "busy" and server in self._listings:
                # Most refusals leave the server with no tools, but that of an error response changes nothing.
                now = yield from self._patiently(Target("tools", server), b"")
                if isinstance(now, Report) and not now.tools:
                    self._listings.pop(server, None)
        finally:
            if self._sending.get(server) is body:
                self._sending.pop(server, None)
        return _report(answer)

    def report(self, call: Target) -> Flow[Report]:
        return _report((yield from self.ask(call)))

    def forget(self, server: str) -> Flow[None]:
        self._listings.pop(server, None)
        answer = yield from self._patiently(Target("forget", server), b"")
        if isinstance(answer, Decision) and answer.verdict != "unknown_server":
            raise RefusedError(answer)

    def administer(self, route: RouteName, server: str, **members: Any) -> Flow[dict[str, Any]]:
        body = compact({key: each for key, each in members.items() if each is not None}) if members else b""
        if isinstance(answer := (yield from self._patiently(Target(route, server), body)), Decision):
            raise RefusedError(answer)
        return dict(answer)

    def _seen(self, server: str, tool: str) -> str | None:
        """The digest of the definition that the host was shown."""
        return self._listings.get(server, _UNLISTED)[1].get(tool)

    def check_arguments(
        self, server: str, tool: str, arguments: Any, token: str | None, confirmed: str | None
    ) -> Flow[CheckedCall]:
        call = Target("arguments", server, tool, self._seen(server, tool), token, confirmed)
        decision = yield from self.ask(call, _json(arguments))
        if token and decision:
            self._tokens[decision.id] = token
            if len(self._tokens) > _MOST_TOKENS:
                self._tokens.pop(next(iter(self._tokens)), None)
        return CheckedCall(**asdict(decision), server=server, tool=tool)

    def check_result(self, call: CheckedCall, result: Any) -> Flow[Decision]:
        if not call.allow:
            raise ValueError("this call was refused, so the tool must not have been run")
        return self.ask(
            Target("result", call.server, call.tool, call.digest, token=self._tokens.pop(call.id, None)), _json(result)
        )

    def check_form(self, server: str, form: Any) -> Flow[Decision]:
        return self.ask(Target("elicitation", server), b'{"requestedSchema":%b}' % _json(form))

    def check_answer(self, server: str, form: Any, answer: Any) -> Flow[Decision]:
        body = b'{"requestedSchema":%b,"answer":%b}' % (_json(form), _json(answer))
        return self.ask(Target("elicitation", server), body)

    def validate(self, schema: Any, instance: Any) -> Flow[Decision]:
        return self.ask(Target("validate"), b'{"schema":%b,"instance":%b}' % (_json(schema), _json(instance)))

    def ask(self, call: Target, body: bytes = b"") -> Flow[Any]:
        """If the service has forgotten the server, send its listing again and ask once more."""
        answer = yield from self._patiently(call, body)
        if isinstance(answer, Decision) and answer.verdict == "unknown_server" and self._newest(call.label):
            sent = b""
            # A listing that began meanwhile may have arrived first, and the newest must be the last to.
            while (newest := self._newest(call.label)) and newest is not sent:
                yield from self._patiently(Target("listing", call.label), sent := newest)
            answer = yield from self._patiently(call, body)
        return answer

    def _newest(self, server: str) -> bytes:
        return self._sending.get(server) or self._listings.get(server, _UNLISTED)[0]

    def _patiently(self, call: Target, body: bytes) -> Flow[Any]:
        pause, left = _FIRST_PAUSE_S, self._busy_s
        while True:
            answer = yield call, body
            if not isinstance(answer, Decision) or answer.verdict != "busy" or left <= 0:
                return answer
            yield min(pause, left)
            pause, left = min(pause * 2, _LONGEST_PAUSE_S), left - pause


def _report(answer: Answer) -> Report:
    if isinstance(answer, Decision):
        raise RefusedError(answer)
    assert isinstance(answer, Report)
    return answer
