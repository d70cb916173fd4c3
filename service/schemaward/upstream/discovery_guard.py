"""Keeps a public server from pointing a login at a private address. The SDK checks URLs, but resolves no names."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import Collection, Mapping
from typing import Any

import httpx2

from ..config.addresses import origin_of
from .routes import proxy_for


class PrivateAddressError(httpx2.RequestError):
    pass


def _is_public(address: str) -> bool:
    parsed = ipaddress.ip_address(address.partition("%")[0])
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_global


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


class RoutedTransport(httpx2.AsyncBaseTransport):
    """Takes its web proxies from the given environment, where httpx2 would take the process's."""

    def __init__(self, trust: ssl.SSLContext, environment: Mapping[str, str]) -> None:
        self._trust, self._environment = trust, environment
        self._by_proxy: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy = proxy_for(str(request.url), self._environment)
        if proxy not in self._by_proxy:
            tls = self._trust if proxy and proxy.startswith("https:") else None
            route = httpx2.Proxy(proxy, ssl_context=tls) if proxy else None
            self._by_proxy[proxy] = httpx2.AsyncHTTPTransport(verify=self._trust, proxy=route, trust_env=False)
        return await self._by_proxy[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._by_proxy.values():
            await transport.aclose()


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
