"""The closed sets of words that logs and metrics use. Logic without I/O may import these, and not the log."""

from typing import Literal

Level = Literal["info", "warning", "error"]
DeathCause = Literal["timeout", "stalled", "starved", "crash", "protocol", "idle", "start", "retired"]
CallOutcome = Literal["ok", "tool_error", "error", "refused", "withheld", "failed", "timeout", "cancelled"]
DenialReason = Literal[
    "no_token",
    "token_in_query",
    "bad_token",
    "signature",
    "issuer",
    "audience",
    "token_type",
    "expired",
    "inactive",
    "bound_token",
    "scope",
    "tool_not_covered",
    "tenant",
    "claim",
    "exchange_refused",
    "rate",
    "issuer_unreachable",
]
