"""The headers by which a remote server can tell the gateway's callers apart."""

import base64
import json

from schemaward_inspect.text import quoted

from ..api.callers import Caller
from ..config.network import Connection
from ..config.settings import table_name
from ..telemetry.log import Log
from .denials import DeniedError
from .token_exchange import TokenExchange


class OnBehalf:
    def __init__(self, name: str, connection: Connection, log: Log) -> None:
        """Raises SettingsError."""
        self._claims = {header.lower(): claim for header, claim in connection.claim_headers.items()}
        where = f"{table_name(name)}.login"
        self.exchange = TokenExchange(connection, where, log) if connection.exchanges_tokens else None

    async def headers_for(self, caller: Caller, token: str) -> dict[str, str]:
        """`token` is the one that `caller` presented. Raises DeniedError."""
        headers = {header: _header_value(caller, claim) for header, claim in self._claims.items()}
        if self.exchange:
            headers["authorization"] = f"Bearer {await self.exchange.token_for(caller, token)}"
        return headers


def _header_value(caller: Caller, claim: str) -> str:
    """Text that a header would alter is encoded as MCP encodes its own, so two users never come out as one."""
    if (value := caller.claims.get(claim)) in (None, ""):
        raise DeniedError("claim", detail=quoted(claim))
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='surrogatepass')).decode()}?="
