"""Who makes a call, as its token says."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct


class Caller(Struct, frozen=True):
    """`key` stands for the issuer and subject. `scopes` includes those that are implied. `expires_at` is Unix time."""

    key: str
    subject: str
    client: str | None
    scopes: frozenset[str]
    claims: Mapping[str, Any]
    expires_at: float
    issuer: str = ""
    token_id: str = ""
    # The gateway makes a copy for each request: with more for its audit lines, and its headers for a remote server.
    facts: dict[str, object] = {}
    headers: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"<Caller {self.key}>"
