"""Sends a login's or an issuer's requests through the same web proxies as a server's."""

import ssl
from collections.abc import Mapping

import httpx2

from ..config.web_proxies import proxy_for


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
