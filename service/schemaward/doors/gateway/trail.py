"""What the gateway adds to a request's trail: where it came from, and its end if it never reached a session."""

import hashlib
import re

from ...api.calls import Asker
from ...gate.gate import Gate
from ...protocol.headers import SESSION, name_in
from ...protocol.messages import Message, short_string
from ...relay import trail
from ...relay.requests import Request
from ...telemetry.labels import CallOutcome
from ...telemetry.tracing import trace_id_in
from .exchange import Exchange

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


def add_facts(facts: dict[str, object], message: Message) -> None:
    if not facts["trace_id"] and "traceparent" in message.meta:
        facts["trace_id"] = trace_id_in(short_string(message.meta["traceparent"]))
    if message.method in trail.AUDITED:
        name = name_in(message)
        is_uri = name and message.method.startswith("resources/")
        facts.update(method=message.method, name=_URI_SECRETS.sub("", name or "") if is_uri else name)


def turned_away(gate: Gate, asker: Asker, message: Message, outcome: CallOutcome = "refused") -> None:
    if message.method == "tools/call":
        request = Request.of(message, None)
        request.outcome = outcome
        trail.end(gate, asker, request)
