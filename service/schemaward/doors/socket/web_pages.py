"""Tells a web page's request to the metrics listener from a scraper's."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit


def is_from_page(own_name: str, on_loopback: bool, header: bytes, value: bytes) -> bool:
    """A page sends `Origin`, unless it has rebound its own site's name to this address. That shows in `Host`."""
    return header == b"origin" or (header == b"host" and on_loopback and not _is_local(value, own_name))


def _is_local(authority: bytes, own_name: str) -> bool:
    """An address, or a name that no public DNS can give out."""
    with suppress(ValueError):
        host = urlsplit(f"//{authority.decode()}").hostname or ""
        if "." not in host or host == own_name.lower() or host.endswith((".localhost", ".internal")):
            return True
        return bool(ipaddress.ip_address(host))
    return False
