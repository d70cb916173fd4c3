"""Which web proxy a request goes through, by the variables that curl reads."""

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import SplitResult, urlsplit

from .kinds import SettingsError


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """The proxy's URL, or None to go directly. Raises SettingsError, which never quotes it: it may hold a password."""

    def variable(kind: str) -> str:
        return environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY", "")

    target = urlsplit(url)
    proxy = variable(target.scheme) or variable("all")
    if not proxy or any(_exempts(entry, target) for entry in re.findall(r"[^\s,;]+", variable("no").lower())):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    with suppress(ValueError):
        parts = urlsplit(proxy)
        if parts.scheme in ("http", "https", "socks5", "socks5h") and parts.hostname and parts.port != 0:
            return proxy
    raise SettingsError("HTTPS_PROXY, HTTP_PROXY and ALL_PROXY must be http://, https:// or socks5:// URLs")


def _exempts(entry: str, target: SplitResult) -> bool:
    """An entry of NO_PROXY is `*`, a network, or a host with perhaps a scheme and a port. A name covers subdomains."""
    host = target.hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    with suppress(ValueError):
        parts = urlsplit(entry if "://" in entry else f"//{entry}")
        port = target.port or (443 if target.scheme == "https" else 80)
        if parts.hostname and parts.scheme in ("", "all", target.scheme) and parts.port in (None, port):
            return entry == "*" or f".{host}".endswith("." + parts.hostname.lstrip("*."))
    return False
