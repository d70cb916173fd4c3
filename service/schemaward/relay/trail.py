"""Records what became of a host's request: in its server's metrics, and in the audit."""

from time import monotonic

from msgspec.structs import replace

from ..api.calls import Asker, Call, server_of
from ..gate.gate import Gate
from ..telemetry.tracing import trace_id_in
from .requests import Request

# Beside calls, these give a caller a server's data.
AUDITED = ("resources/read", "resources/subscribe", "prompts/get")
_SETUP = ("initialize", "tools/list")


def admit(gate: Gate, asker: Asker, request: Request) -> None:
    """No gate decides on a caller's right to a resource or a prompt, so its first audit line is written here."""
    request.line_id = gate.access.admitted(Call("other", asker))


def end(gate: Gate, asker: Asker, request: Request) -> None:
    server, outcome, seconds = server_of(asker.label), request.outcome or "cancelled", monotonic() - request.began
    if request.method in _SETUP and outcome != "cancelled":
        gate.metrics.calls_to(server).setups["ok" if outcome == "ok" else "failed"].inc()
    elif request.line_id:
        gate.access.ended(Call("arguments", asker), request.line_id, outcome, seconds)
    elif request.method == "tools/call":
        calls = gate.metrics.calls_to(server)
        calls.outcomes[outcome].inc()
        if outcome != "refused":  # these say nothing of the server
            calls.seconds.observe(seconds)
        if (guard := gate.access.guards.get(server)) and not asker.caller and (known := guard.known(asker.token or "")):
            asker = asker._replace(caller=replace(known, facts={"trace_id": trace_id_in(request.traceparent)}))
        if asker.caller:
            decision = request.decision
            call = Call("arguments", asker, request.name, None if decision is None else decision.digest)
            if decision is not None and request.wire_id is not None:
                gate.access.ended(call, decision.id, outcome, seconds)
            elif decision is None or decision.allow:
                gate.access.not_sent(call, decision, outcome, seconds)
