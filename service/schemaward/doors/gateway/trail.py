"""Records what became of one posted message: in its server's metrics, and in the audit."""

import hashlib
import re
from time import monotonic

from ...api.answers import Decision
from ...api.calls import Call
from ...gate.gate import Gate
from ...protocol.headers import SESSION, name_in
from ...protocol.messages import Message, short_string
from ...relay.peer import ToHost
from ...relay.requests import Request
from ...telemetry.labels import CallOutcome
from ...telemetry.tracing import trace_id_in
from .exchange import Exchange

# Beside calls, these give a caller a server's data.
_AUDITED = ("resources/read", "resources/subscribe", "prompts/get")
_SETUP = ("initialize", "tools/list")
_URI_SECRETS = re.compile(r"(?<=://)[^/?#]*@|[?#].*", re.DOTALL)


def facts_of(exchange: Exchange) -> dict[str, object]:
    """What each audit line about this request says of it. A session's id is a secret, so only its hash is told."""
    headers = exchange.headers
    session = headers.get(SESSION)
    return {
        "source": exchange.source,
        "forwarded_for": headers.get("x-forwarded-for", "")[-200:] or None,
        "session": session and hashlib.sha256(session.encode()).hexdigest()[:16],
        "trace_id": trace_id_in(headers.get("traceparent")),
    }


class Trail:
    """The gateway fills in how far the message got, and then calls `end`."""

    # Whether access refused it, which has its own line; and whether it was turned away for the server's fault.
    is_denied = has_failed = False
    request: Request | None = None
    response: ToHost | None = None

    def __init__(self, gate: Gate, server: str, message: Message, exchange: Exchange) -> None:
        self._gate, self._server, self._message, self._caller = gate, server, message, exchange.caller
        self._began = monotonic()
        self._line_id: str | None = None
        if caller := self._caller:
            if not caller.facts["trace_id"] and "traceparent" in message.meta:
                caller.facts["trace_id"] = trace_id_in(short_string(message.meta["traceparent"]))
            if message.method in _AUDITED:
                name = name_in(message)
                is_uri = name and message.method.startswith("resources/")
                caller.facts.update(method=message.method, name=_URI_SECRETS.sub("", name or "") if is_uri else name)

    def admit(self) -> None:
        """No gate decides on a resource or a prompt, so its first line is written here, before it is sent."""
        if self._caller and self._message.method in _AUDITED:
            self._line_id = self._gate.access.admitted(Call("other", self._server, caller=self._caller))

    def end(self) -> None:
        if self._message.method in _SETUP and self.response and (calls := self._gate.metrics.calls.get(self._server)):
            calls.setups["ok" if self.response.error_code is None else "failed"] += 1
        is_call = self._message.method == "tools/call"
        if not is_call and not self._line_id:
            return
        outcome, seconds = self._outcome(), monotonic() - self._began
        if is_call and (calls := self._gate.metrics.calls.get(self._server)):
            calls.add(outcome, seconds)
        if not self._caller or self.is_denied:
            return
        access, request = self._gate.access, self.request
        decision: Decision | None = request.decision if request else None
        tool = name_in(self._message) if is_call else None
        call = Call("arguments", self._server, tool, None if decision is None else decision.digest, caller=self._caller)
        if self._line_id:
            access.ended(call, self._line_id, outcome, seconds)
        elif decision is not None and request and request.wire_id is not None:
            access.ended(call, decision.id, outcome, seconds)
        elif decision is None or decision.allow:
            access.not_sent(call, decision, outcome, seconds)

    def _outcome(self) -> CallOutcome:
        request, response = self.request, self.response
        if request is None:
            return "failed" if self.has_failed else "refused"
        if request.outcome:
            return request.outcome
        if response is None or not response.text:
            return "cancelled"
        if request.wire_id is None:
            return "refused"
        return "failed" if response.refusal is None else "withheld"
