"""W3C trace context. Schemaward records no span of its own, so a host's is passed on as it came."""

import re
from collections.abc import Mapping

# A later version may add fields. Neither id may be all zeros.
_TRACEPARENT = re.compile(
    r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{1,200})?"
)
_is_tracestate = re.compile(r"[ -~]{1,512}").fullmatch


def trace_id_in(traceparent: str | None) -> str | None:
    """None unless it is well formed."""
    found = traceparent and _TRACEPARENT.fullmatch(traceparent)
    return found[2] if found and not (found[1] == "00" and found[3]) else None


def trace_headers(given: Mapping[str, str]) -> dict[str, str]:
    """Those of a host's headers that go on to a remote server."""
    if "traceparent" not in given or not trace_id_in(given["traceparent"]):
        return {}
    names = ("traceparent", "tracestate") if _is_tracestate(given.get("tracestate", "")) else ("traceparent",)
    return {name: given[name] for name in names}
