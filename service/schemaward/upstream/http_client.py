"""One remote server's HTTP client. It sends credentials to that origin alone, and bounds all that comes back."""

import asyncio
import ssl
import zlib
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import TYPE_CHECKING

import httpx2
from socksio import SOCKSError

from schemaward_inspect.text import shown

from ..api.errors import NotRunError, ServerError
from ..config.kinds import SettingsError
from ..telemetry.log import Log
from .body_budget import Unfinished
from .endpoint import Endpoint, Rejection
from .login_loader import has_login, login_for
from .routes import trust_for

if TYPE_CHECKING:
    from .login import LoginFlow

POST_HEADERS = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
# A tool may take long in silence, and its host or `call_timeout_s` can end it sooner.
_TIMEOUT = httpx2.Timeout(30, connect=10, read=3600)
# Servers commonly close an idle connection after 5 s, and a call that is sent as they do cannot be repeated.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=3)
_MOST_REDIRECTS, _MOST_LOGINS = 3, 2
_INFLATED_AT_ONCE = 1 << 18
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.InvalidURL, SOCKSError)


class HttpClient:
    """`interactive` says that a person is there to log in."""

    def __init__(self, endpoint: Endpoint, log: Log, *, interactive: bool) -> None:
        self.endpoint = endpoint
        self._log = log
        self._interactive = interactive
        self._trust = trust_for(endpoint)
        # Behind the listener, one caller's cookies would go with another's calls.
        cookies = CookieJar() if interactive else CookieJar(DefaultCookiePolicy(allowed_domains=()))
        headers = {"accept-encoding": "identity", "user-agent": "schemaward", **endpoint.headers}
        try:
            self._client = httpx2.AsyncClient(
                verify=self._trust, timeout=_TIMEOUT, limits=_LIMITS, headers=headers, cookies=cookies
            )
        except (ValueError, httpx2.InvalidURL):  # the message may quote a password
            raise SettingsError(
                "HTTPS_PROXY, HTTP_PROXY and ALL_PROXY must be http://, https:// or socks5:// URLs, "
                "and NO_PROXY a list of hosts"
            ) from None
        # The bytes of all this server's answers that have begun and not ended.
        self.unfinished = Unfinished()
        self._url = httpx2.URL(endpoint.url)
        self._may_log_in = "authorization" not in endpoint.headers
        self._has_logged_in = self._may_log_in and has_login(endpoint)
        self._login: LoginFlow | None = None

    async def close(self) -> None:
        if self._login:
            self._login.close()
        await self._client.aclose()

    def login(self) -> "LoginFlow":
        if self._login is None:
            self._login = login_for(self.endpoint, self._trust, self._log)
        return self._login

    @asynccontextmanager
    async def request(
        self, method: str, headers: dict[str, str], body: bytes | None = None, *, in_background: bool = False
    ) -> AsyncIterator[httpx2.Response]:
        """Raises ServerError, also from inside the block. A request is repeated only where it was turned away."""
        response = None
        try:
            token = await self.login().token() if self._login or self._has_logged_in else None
            for attempts_left in reversed(range(_MOST_LOGINS + 1)):
                response = await self._send(
                    method, headers | ({"authorization": f"Bearer {token}"} if token else {}), body
                )
                if not (attempts_left and self._may_log_in and _rejection(response).asks_for_login):
                    break
                await response.aclose()
                token = await self.login().token_after(
                    _rejection(response),
                    token,
                    may_ask=self._interactive and not in_background,
                    was_renewed=attempts_left < _MOST_LOGINS,
                )
            assert response
            yield response
        except (httpx2.HTTPError, httpx2.InvalidURL, ssl.SSLError, SOCKSError) as error:
            why = shown(str(error) or type(error).__name__, 300)
            if isinstance(error, _NEVER_SENT):
                hint = "; if it has a private CA, set ca_file" if "CERTIFICATE" in why.upper() else ""
                raise NotRunError(f"{self.endpoint.origin} cannot be reached: {why}{hint}") from None
            why = type(error).__name__ if isinstance(error, httpx2.LocalProtocolError) else why  # it may quote a header
            raise ServerError(f"the connection to {self.endpoint.origin} failed: {why}") from None
        finally:
            if response:
                await response.aclose()

    async def first_rejection(self) -> Rejection | None:
        """What the server says to a request with no token, which may be the only word of where its issuer is."""
        with suppress(httpx2.HTTPError, SOCKSError, ServerError, TimeoutError):
            async with asyncio.timeout(_TIMEOUT.connect):
                response = await self._send("POST", POST_HEADERS, b'{"jsonrpc":"2.0","id":1,"method":"ping"}')
            await response.aclose()
            return _rejection(response)
        return None

    async def _send(self, method: str, headers: dict[str, str], body: bytes | None) -> httpx2.Response:
        url = self._url
        for _ in range(_MOST_REDIRECTS + 1):
            response = await self._client.send(
                self._client.build_request(method, url, content=body, headers=headers), stream=True
            )
            if not response.has_redirect_location:
                return response
            await response.aclose()
            url = url.join(response.headers["location"])
            is_same = (url.scheme, url.host, url.port) == (self._url.scheme, self._url.host, self._url.port)
            if not is_same or response.status_code not in (307, 308):
                where = shown(f"{url.scheme}://{url.netloc.decode()}", 200)
                problem = f"the server redirects with HTTP {response.status_code} to {where}, which is not followed"
                raise (ServerError if response.status_code in (302, 303) else NotRunError)(
                    f"{problem}; correct the URL"
                )
        raise NotRunError("the server redirects again and again")


def _rejection(response: httpx2.Response) -> Rejection:
    return Rejection(response.status_code, response.headers.get("www-authenticate", ""))


async def chunks_of(response: httpx2.Response) -> AsyncGenerator[bytes, None]:
    """Compression is not asked for. Where it comes anyway, it is undone a little at a time."""
    encoding = response.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise ServerError(f"the server's answer is compressed with {shown(encoding)}, which was not asked for")
    inflater = None if encoding == "identity" else zlib.decompressobj(zlib.MAX_WBITS | 32)
    async for chunk in response.aiter_raw():
        if inflater is None:
            yield chunk
        while inflater:
            try:
                inflated = inflater.decompress(chunk, _INFLATED_AT_ONCE)
            except zlib.error:
                raise ServerError("the server's answer is not the gzip that it claims") from None
            if inflater.unused_data:
                raise ServerError("the server's answer goes on after its gzip ends")
            if not inflated:
                break
            yield inflated
            await asyncio.sleep(0)
            chunk = inflater.unconsumed_tail
