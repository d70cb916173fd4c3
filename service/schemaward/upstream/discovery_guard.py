"""Keeps a public server from pointing a login at a private address. The SDK checks URLs, but resolves no names."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Collection, Mapping
from typing import Any

import httpx2

from ..access.routed_transport import RoutedTransport
from ..config.addresses import origin_of

# These end in an IPv4 address, which a translator or tunnel reaches: NAT64, mapped, translated and compatible.
_CARRYING_IPV4 = [*map(ipaddress.IPv6Network, ("64:ff9b::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "::/96"))]
# A site's own NAT64 prefix, which not every Python counts as private.
_LOCAL_NAT64 = ipaddress.IPv6Network("64:ff9b:1::/48")


class PrivateAddressError(httpx2.RequestError):
    pass


def _is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(parsed, ipaddress.IPv6Address):
        if parsed.is_site_local or parsed in _LOCAL_NAT64:
            return False
        carries_ipv4 = any(parsed in each for each in _CARRYING_IPV4)
        parsed = ipaddress.IPv4Address(parsed.packed[-4:]) if carries_ipv4 else parsed.sixtofour or parsed
    return parsed.is_global and not parsed.is_multicast


async def addresses_of(host: str) -> list[str]:
    """None at all if only a web proxy can resolve it."""
    try:
        return [
            str(each[4][0])
            for each in await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        ]
    except OSError:
        return []


async def is_public_host(host: str) -> bool:
    return all(map(_is_public, await addresses_of(host)))


def guarded_client(
    trust: ssl.SSLContext, environment: Mapping[str, str], configured_urls: Collection[str], *, is_public: bool
) -> httpx2.AsyncClient:
    """`is_public` is of the MCP server. The origins that the operator named may be anywhere."""
    trusted = set(map(origin_of, configured_urls))

    async def check(request: httpx2.Request) -> None:
        if not is_public or origin_of(str(request.url)) in trusted:
            return
        refusal = PrivateAddressError(
            f"{request.url.host} is a private address, and the server that named it is public"
        )
        if not await is_public_host(request.url.host):
            raise refusal
        is_direct = False

        # The name may resolve to another address the second time. A web proxy's own address says nothing.
        async def on_connecting(event: str, facts: dict[str, Any]) -> None:
            nonlocal is_direct
            if event == "connection.connect_tcp.started":
                is_direct = facts["host"] == request.url.raw_host.decode()
            stream = facts["return_value"] if event == "connection.connect_tcp.complete" and is_direct else None
            if stream and not _is_public(stream.get_extra_info("server_addr")[0]):
                await stream.aclose()
                raise refusal

        request.extensions["trace"] = on_connecting

    return httpx2.AsyncClient(
        transport=RoutedTransport(trust, environment), trust_env=False, event_hooks={"request": [check]}
    )
