"""Finds an issuer's endpoints and asks them. It is asked within bounds, whatever callers send."""

import asyncio
import json
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
from socksio import SOCKSError

from schemaward_inspect.text import shown

from ..config.addresses import check_url
from ..config.authorities import as_hosts_check
from ..config.kinds import SettingsError
from ..telemetry.log import Log
from .denials import DeniedError
from .routed_transport import RoutedTransport

_TIMEOUT_S = 5
_MOST_BYTES, _MOST_QUESTIONS = 1 << 20, 32
_FAILURES = (httpx2.HTTPError, httpx2.InvalidURL, SOCKSError, OSError, ValueError, RecursionError, SettingsError)


class IssuerClient:
    def __init__(self, issuer: str, ca_file: str | None, where: str, log: Log, *, allow_http: bool) -> None:
        self._issuer, self._where, self._log, self._allow_http = issuer, where, log, allow_http
        # Whether the last question was answered, and whether any ever was.
        self.is_reachable, self.was_reached = True, False
        self.metadata: dict[str, Any] = {}
        self._questions = asyncio.Semaphore(_MOST_QUESTIONS)
        self._client: httpx2.AsyncClient | None = None
        try:
            self._trust = as_hosts_check(ssl.create_default_context(cafile=ca_file)) if ca_file else None
        except OSError as error:
            raise SettingsError(f"{where}: {shown(ca_file or '', 300)}: {why(error)}") from None

    @asynccontextmanager
    async def question(self) -> AsyncIterator[None]:
        """Whatever fails inside is logged once, and raised as DeniedError."""
        try:
            await asyncio.wait_for(self._questions.acquire(), _TIMEOUT_S)
        except TimeoutError:
            raise DeniedError("issuer_unreachable") from None
        try:
            yield
        except _FAILURES as error:
            if self.is_reachable:
                self._log("error", "issuer_unreachable", settings=self._where, message=why(error))
            self.is_reachable, self.metadata = False, {}
            raise DeniedError("issuer_unreachable") from None
        finally:
            self._questions.release()
        self.is_reachable = self.was_reached = True

    async def endpoint(self, member: str) -> str:
        if not isinstance(self.metadata.get(member), str):
            self.metadata = await self._discover(member)
        found: str = self.metadata[member]
        check_url(found, member, allow_http=self._allow_http)
        return found

    async def document(self, method: str, url: str, also: tuple[int, ...] = (), **options: Any) -> dict[str, Any]:
        """`also` has the statuses of failures whose body is an answer too. No redirect is followed."""
        headers = {"accept": "application/json", "accept-encoding": "identity"}
        if self._client is None:
            transport = RoutedTransport(self._trust or as_hosts_check(httpx2.create_ssl_context()), os.environ)
            self._client = httpx2.AsyncClient(transport=transport, trust_env=False, headers=headers)
        body = bytearray()
        async with asyncio.timeout(_TIMEOUT_S), self._client.stream(method, url, **options) as response:
            if response.status_code not in also:
                response.raise_for_status()
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > _MOST_BYTES:
                    raise ValueError("its answer is too large")
        if not isinstance(document := json.loads(body), dict):
            raise ValueError("its answer is no object")
        return document

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _discover(self, member: str) -> dict[str, Any]:
        issuer = urlsplit(self._issuer)
        root, path = f"{issuer.scheme}://{issuer.netloc}", issuer.path.rstrip("/")
        urls = (
            f"{root}{path}/.well-known/openid-configuration",
            f"{root}/.well-known/oauth-authorization-server{path}",
            f"{root}/.well-known/openid-configuration{path}",
        )
        for url in dict.fromkeys(urls):
            with suppress(httpx2.HTTPStatusError, ValueError):
                metadata = await self.document("GET", url)
                if metadata.get("issuer") == self._issuer and isinstance(metadata.get(member), str):
                    return metadata
        raise ValueError(f"it publishes no {member} under exactly this issuer")


def basic_credentials(client_id: str, password: str) -> tuple[str, str]:
    """RFC 6749 has both encoded before they go into the header."""
    return quote(client_id, safe=""), quote(password, safe="")


def why(error: Exception) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    return shown(getattr(error, "strerror", None) or str(error) or type(error).__name__, 300)
