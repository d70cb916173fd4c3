"""Why a caller is turned away, and what it is told."""

from ..api.answers import Verdict
from ..telemetry.labels import DenialReason

_WORDING: dict[DenialReason, str] = {
    "no_token": "this server needs a bearer token in the Authorization header",
    "token_in_query": "a token may not be sent in the query",
    "bad_token": "the token cannot be read, or lacks a claim that it needs",
    "signature": "the token's signature is not the issuer's",
    "issuer": "the token is from another issuer",
    "audience": "the token is for another audience",
    "token_type": "the token is no access token",
    "expired": "the token has expired, or is not valid yet",
    "inactive": "the issuer says that the token is not active",
    "bound_token": "the token is bound to a key, and such proofs are not checked here",
    "scope": "the token lacks a scope that this needs",
    "tool_not_covered": "no scope lets anyone call this tool",
    "tenant": "the arguments do not name the caller's own tenant",
    "claim": "the token lacks a claim that this server needs",
    "exchange_refused": "the issuer would not exchange the token for one that is meant for this server",
    "rate": "this caller has used up its calls_per_minute",
    "issuer_unreachable": "the token's issuer cannot be reached; ask again",
}
_VERDICTS: dict[DenialReason, Verdict] = {
    "scope": "forbidden",
    "tool_not_covered": "forbidden",
    "tenant": "forbidden",
    "claim": "forbidden",
    "exchange_refused": "forbidden",
    "rate": "busy",
    "issuer_unreachable": "busy",
}


class DeniedError(Exception):
    """`scopes` are all those that the request needs, as a client would ask for them."""

    def __init__(self, reason: DenialReason, scopes: tuple[str, ...] = (), detail: str = "", wait_s: int = 1) -> None:
        super().__init__(_WORDING[reason] + (f" ({detail})" if detail else ""))
        self.reason = reason
        self.scopes = scopes
        self.wait_s = wait_s
        self.verdict: Verdict = _VERDICTS.get(reason, "unauthenticated")

    def challenge(self, metadata_url: str | None) -> str | None:
        """The WWW-Authenticate header, unless a login would not help."""
        if self.verdict != "unauthenticated" and self.reason != "scope":
            return None
        error = {"scope": "insufficient_scope", "no_token": None}.get(self.reason, "invalid_token")
        parameters = {"error": error, "scope": " ".join(self.scopes), "resource_metadata": metadata_url}
        return f"""Bearer {", ".join(f'{key}="{value}"' for key, value in parameters.items() if value)}""".strip()
