"""One server's rules of access. Nothing that checks tokens is loaded until a door can be sent one."""

from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, final
from urllib.parse import quote, urlsplit

from ..api.callers import Caller
from ..config.addresses import origin_of
from ..config.kinds import SettingsError
from ..config.network import Access
from ..config.settings import Settings, table_name
from ..telemetry.log import Log
from .denials import DeniedError

if TYPE_CHECKING:
    from .tokens import Tokens

WELL_KNOWN = "/.well-known/oauth-protected-resource"
# These are the issuer's own, and take no `scope_prefix`.
_OPENID_SCOPES = ("openid", "profile", "email", "offline_access")


@final
class Guard:
    def __init__(self, name: str, access: Access, settings: Settings, log: Log) -> None:
        self._access = access
        self._where = f"{table_name(name)}.access"
        self._log = log
        public_url = settings.listen.public_url
        served_at = public_url and f"{public_url.rstrip('/')}/{name}/mcp"
        self.resource = access.resource or served_at
        address = served_at or (self.resource if (self.resource or "").startswith("http") else None)
        self.metadata_url = address and quote(origin_of(address) + WELL_KNOWN + urlsplit(address).path, ":/[]%")
        self._tools_scopes = [each.get("scopes", ()) for each in settings.servers[name].get("tools", {}).values()]
        self.identity = access, self.resource

    @cached_property
    def tokens(self) -> "Tokens":
        """Raises SettingsError."""
        from .issuer import Issuer
        from .tokens import Tokens

        if not (audiences := {*self._access.audiences, *filter(None, [self.resource])}):
            raise SettingsError(f"{self._where}: needs resource or audiences, since there is no listen.public_url")
        return Tokens(self._access, audiences, Issuer(self._access, self._where, self._log))

    def known(self, token: str | None) -> Caller | None:
        """The caller, if its token has been checked lately."""
        return self.tokens.known(token) if token else None

    async def caller_of(self, token: str | None) -> Caller:
        """Raises DeniedError."""
        if not token:
            raise DeniedError("no_token")
        return self.known(token) or await self.tokens.caller_of(token)

    def denial_for_server(self, caller: Caller, tool_scopes: list[str] | None = None) -> DeniedError | None:
        needed = (*self._access.scopes, *(tool_scopes or ()))
        return None if caller.scopes.issuperset(needed) else DeniedError("scope", self._as_asked_for(needed))

    def denial_for_tool(self, caller: Caller, own_scopes: list[str] | None) -> DeniedError | None:
        """It depends on the tool's name alone, so it says nothing of whether there is such a tool."""
        scopes = self._access.tool_scopes if own_scopes is None else own_scopes
        return self.denial_for_server(caller, scopes) or (DeniedError("tool_not_covered") if scopes is None else None)

    def metadata(self) -> dict[str, Any]:
        """By RFC 9728."""
        access = self._access
        configured = (access.scopes, access.tool_scopes or (), *self._tools_scopes)
        scopes = [each for group in (*configured, access.implies) for each in group]
        return {
            "resource": self.resource,
            "authorization_servers": [access.issuer],
            "scopes_supported": self._as_asked_for(
                scopes if access.scopes_supported is None else access.scopes_supported
            ),
            "bearer_methods_supported": ["header"],
        }

    def _as_asked_for(self, scopes: Iterable[str]) -> tuple[str, ...]:
        prefix = self._access.scope_prefix or ""
        return tuple(
            dict.fromkeys(each if each in _OPENID_SCOPES else prefix + each.removeprefix(prefix) for each in scopes)
        )
