"""Which web proxy a request goes through, and which authorities it trusts, by an endpoint's own environment."""

import ipaddress
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from urllib.parse import SplitResult, urlsplit

from schemaward_inspect.text import shown

from ..config.kinds import SettingsError
from .endpoint import HOSTS_CA_VARIABLES, Endpoint


def trust_for(endpoint: Endpoint) -> ssl.SSLContext:
    environment = endpoint.environment
    key = "ca_file" if endpoint.ca_file else "SSL_CERT_FILE"
    extras = [] if endpoint.ca_file else [environment[each] for each in HOSTS_CA_VARIABLES if each in environment]
    if file := endpoint.ca_file or environment.get(key):
        try:
            trust = ssl.create_default_context(cafile=file)
        except OSError as error:
            raise SettingsError(f"{key}: {shown(file, 300)}: {error.strerror}") from None
    elif folder := environment.get("SSL_CERT_DIR"):
        trust = ssl.create_default_context(capath=folder)
    else:
        trust = _system_trust() if extras else _shared_system_trust()
    for extra in extras:
        with suppress(OSError):  # Node goes on without it too
            trust.load_verify_locations(extra)
    return trust


def _system_trust() -> ssl.SSLContext:
    # Unlike the standard library, it can ignore this process's SSL_CERT_FILE. It is slow to load.
    import httpx2

    return httpx2.create_ssl_context(trust_env=False)


_shared_system_trust = cache(_system_trust)


def proxy_for(url: str, environment: Mapping[str, str]) -> str | None:
    """The proxy's URL, or None to go directly. Raises SettingsError, which never quotes it: it may hold a password."""

    def variable(kind: str) -> str:
        return environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY", "")

    target = urlsplit(url)
    proxy = variable(target.scheme) or variable("all")
    if not proxy or any(_exempts(entry.strip().lower(), target) for entry in variable("no").split(",")):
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
