"""Checks where a request says that it is going and coming from, against DNS rebinding and other sites' pages."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from ...config.addresses import is_loopback, origin_of
from ...config.network import Listen
from .exchange import Headers, RejectedError

_EXPOSED = b"mcp-session-id, www-authenticate, retry-after"


class Origins:
    def __init__(self, listen: Listen, *, on_loopback: bool) -> None:
        assert listen.public_url
        self._own = origin_of(listen.public_url)
        self._hosts = {urlsplit(self._own).netloc, urlsplit(listen.public_url).netloc.lower()}
        self._listed = frozenset(map(str.lower, listen.hosts))
        self._others = frozenset(listen.origins)
        self._on_loopback = on_loopback

    def check(self, headers: Mapping[str, str]) -> Headers:
        """Raises RejectedError, or returns the headers that let a listed origin's page read the answer."""
        host = headers.get("host", "").lower()
        if host not in self._hosts and not self._is_listed(host) and not (self._on_loopback and _names_loopback(host)):
            raise RejectedError(403, "the Host header does not name this listener (listen.public_url, listen.hosts)")
        if (origin := headers.get("origin")) is None or origin in (
            self._own,
            f"{self._own.partition(':')[0]}://{host}",
        ):
            return ()
        if origin not in self._others:
            raise RejectedError(403, "requests from this Origin are not allowed (listen.origins)")
        return (
            (b"access-control-allow-origin", origin.encode()),
            (b"access-control-expose-headers", _EXPOSED),
            (b"vary", b"origin"),
        )

    def _is_listed(self, host: str) -> bool:
        """A name that is listed without a port may come with any."""
        name, _, port = host.rpartition(":")
        return host in self._listed or (port.isdigit() and name in self._listed)


def preflight(headers: Mapping[str, str]) -> Headers:
    wanted = headers.get("access-control-request-headers", "").encode("latin-1")
    return (b"access-control-allow-methods", b"GET, POST, DELETE"), (b"access-control-allow-headers", wanted)


def _names_loopback(host: str) -> bool:
    try:
        return "@" not in host and is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
