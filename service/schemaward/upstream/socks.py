"""Connections through a SOCKS proxy. It is loaded only where there is one."""

from typing import Any

import aiohttp_socks
from aiohttp import ClientRequest, ClientTimeout
from aiohttp.client_proto import ResponseHandler

from schemaward_inspect.text import shown

from ..api.errors import NotRunError


class SocksConnector(aiohttp_socks.ProxyConnector):
    @classmethod
    def through(cls, proxy: str, **options: Any) -> aiohttp_socks.ProxyConnector:
        """The proxy resolves names, whichever way its scheme is spelt."""
        return cls.from_url(proxy.replace("socks5h:", "socks5:", 1), rdns=True, **options)

    async def _create_connection(self, req: ClientRequest, traces: Any, timeout: ClientTimeout) -> ResponseHandler:
        try:
            return await super()._create_connection(req, traces, timeout)
        except (
            aiohttp_socks.ProxyError,
            aiohttp_socks.ProxyConnectionError,
            aiohttp_socks.ProxyTimeoutError,
            EOFError,
        ) as error:
            why = shown(str(error), 300)
            raise NotRunError(f"{req.url.origin()} cannot be reached through the SOCKS proxy: {why}") from None
