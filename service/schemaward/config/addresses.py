"""Checks the URLs that an operator gives. One may hold a secret, so a message names only its origin."""

import ipaddress
from urllib.parse import urlsplit

from schemaward_inspect.text import shown

from .kinds import SettingsError

_PORTS = {"http": 80, "https": 443}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def origin_of(url: str) -> str:
    """Raises ValueError for a malformed one."""
    parts = urlsplit(url)
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    return f"{parts.scheme}://{host}" + (f":{parts.port}" if parts.port not in (None, _PORTS.get(parts.scheme)) else "")


def without_secrets(url: str) -> str:
    """The URL less its password, query and fragment, which is all that an issuer needs to know of it."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def check_url(url: str, key: str, *, allow_http: bool = False, permit: str = "set allow_http = true") -> None:
    try:
        parts, origin = urlsplit(url), origin_of(url)
    except ValueError:
        parts = None
    if not parts or parts.scheme not in _PORTS or not parts.hostname or not url.isprintable() or " " in url:
        raise SettingsError(f"{key}: expected a URL like https://mcp.example/mcp")
    if parts.scheme == "http" and not allow_http and not is_loopback(parts.hostname):
        raise SettingsError(f"{key}: {shown(origin, 200)} is plain http, and not on loopback; use https, or {permit}")
