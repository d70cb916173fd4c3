"""One remote server's HTTP client. It sends credentials to that origin alone."""

import asyncio
import os
import ssl
import string
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from time import monotonic
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit, urlunsplit

import aiohttp
from aiohttp import ClientResponse
from aiohttp.client_proto import ResponseHandler
from aiohttp.http import HttpProcessingError
from yarl import URL

from schemaward_inspect.text import shown

from ..api.errors import NotRunError, ServerError
from ..config.web_proxies import proxy_for
from ..telemetry.log import Log
from .cookies import Cookies
from .endpoint import Endpoint, Rejection
from .login_loader import OpenUrl, has_login, login_for, preload
from .trust import trust_for

if TYPE_CHECKING:
    from .login import LoginFlow

POST_HEADERS = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
_CONNECT_S = 10
# A tool may take long in silence, and its host or `call_timeout_s` can end it sooner.
_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=_CONNECT_S, sock_read=3600)
# Servers commonly close an idle connection after 5 s, and a call that is sent as they do cannot be repeated.
_KEPT_ALIVE_S = 3
_MOST_REDIRECTS, _MOST_LOGINS = 3, 2
_REDIRECTS = (301, 302, 303, 307, 308)
_LONGEST_HEADER, _MOST_HEADERS = 1 << 16, 1000
NOT_HTTP = "its answer is not HTTP"
_JUST_ISSUED_S = 60
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)


class BrokenError(ServerError):
    """The connection failed after the request may have been sent."""


class HttpClient:
    """`interactive` says that a person is there to log in."""

    def __init__(self, endpoint: Endpoint, log: Log, *, interactive: bool, open_url: OpenUrl | None = None) -> None:
        self.endpoint = endpoint
        self._log, self._interactive, self._open_url = log, interactive, open_url
        self._url = as_written(endpoint.url)
        self._proxy = proxy_for(endpoint.url, endpoint.environment)
        self._is_socks = (self._proxy or "").startswith("socks")
        needs_trust = endpoint.ca_file or self._url.scheme == "https" or (self._proxy or "").startswith("https")
        self._tls: ssl.SSLContext | bool = trust_for(endpoint) if needs_trust else True
        self._headers = {"accept-encoding": "identity", "user-agent": "schemaward", **endpoint.headers}
        if self._url.user is not None:
            basic = aiohttp.encode_basic_auth(self._url.user, self._url.password or "")
            self._url, self._headers = self._url.with_user(None), {"authorization": basic} | self._headers
        self._may_log_in = "authorization" not in self._headers
        self._has_logged_in = self._may_log_in and has_login(endpoint)
        # Is told of a token that came with a request, and that the server answered with 401.
        self.on_rejected: Callable[[str], None] | None = None
        self._login: LoginFlow | None = None
        self._just_issued: tuple[str | None, float] = (None, 0)

    @cached_property
    def _client(self) -> aiohttp.ClientSession:
        connector: aiohttp.TCPConnector
        if self._proxy and self._is_socks:
            from .socks import SocksConnector

            connector = SocksConnector.through(self._proxy, ssl=self._tls, limit=0, keepalive_timeout=_KEPT_ALIVE_S)
        else:
            connector = aiohttp.TCPConnector(ssl=self._tls, limit=0, keepalive_timeout=_KEPT_ALIVE_S)
        connector._factory = partial(_Handler, loop=asyncio.get_running_loop())  # type: ignore[assignment]
        return aiohttp.ClientSession(
            connector=connector,
            proxy=None if self._is_socks else self._proxy,
            timeout=_TIMEOUT,
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            max_field_size=_LONGEST_HEADER,
            max_headers=_MOST_HEADERS,
        )

    async def close(self) -> None:
        if self._login:
            self._login.close()
        if "_client" in vars(self):
            await self._client.close()

    def login(self) -> "LoginFlow":
        if self._login is None:
            self._login = login_for(self.endpoint, trust_for(self.endpoint), self._log, self._open_url)
        return self._login

    async def _loaded_login(self) -> "LoginFlow":
        if self._login is None:  # other sessions must not wait for it
            await asyncio.to_thread(preload, self.endpoint)
        return self.login()

    async def request(
        self,
        method: str,
        headers: dict[str, str],
        body: bytes | None = None,
        cookies: Cookies | None = None,
        *,
        in_background: bool = False,
        in_session: bool = False,
    ) -> ClientResponse:
        """Raises ServerError. A request is repeated only where it was turned away. Release the response.

        `in_session`, a 401 to a token that was just issued is returned: it is the session that the server rejects.
        """
        may_log_in = self._may_log_in and "authorization" not in headers
        token = (
            await (await self._loaded_login()).token() if may_log_in and (self._login or self._has_logged_in) else None
        )
        for attempts_left in reversed(range(_MOST_LOGINS + 1)):
            bearer = {"authorization": f"Bearer {token}"} if token else {}
            response = await self._send(method, self._headers | headers | bearer, body, cookies)
            if response.status < 400 or not (attempts_left and may_log_in and _rejection(response).asks_for_login):
                break
            if in_session and response.status == 401 and self.was_just_issued(token):
                break
            response.close()
            token = await (await self._loaded_login()).token_after(
                _rejection(response),
                token,
                may_ask=self._interactive and not in_background,
                was_renewed=attempts_left < _MOST_LOGINS,
            )
            self._just_issued = token, monotonic() + _JUST_ISSUED_S
        if response.status == 401 and self.on_rejected:
            self.on_rejected(headers.get("authorization", "").removeprefix("Bearer "))
        return response

    def was_just_issued(self, token: str | None = None) -> bool:
        """Whether this token, or without one the latest, came from a login a moment ago."""
        return token in (None, self._just_issued[0]) and monotonic() < self._just_issued[1]

    async def first_rejection(self) -> Rejection | None:
        """What the server says to a request with no token, which may be the only word of where its issuer is."""
        with suppress(ServerError, TimeoutError):
            async with asyncio.timeout(_CONNECT_S):
                ping = b'{"jsonrpc":"2.0","id":1,"method":"ping"}'
                response = await self._send("POST", self._headers | POST_HEADERS, ping, None)
            response.close()
            return _rejection(response)
        return None

    async def _send(
        self, method: str, headers: dict[str, str], body: bytes | None, cookies: Cookies | None
    ) -> ClientResponse:
        url = self._url
        for _ in range(_MOST_REDIRECTS + 1):
            sent = cookies.header_for(url) | headers if cookies else headers
            try:
                response = await self._client.request(
                    method, url, data=None if body is None else _Body(body), headers=sent, allow_redirects=False
                )
            except _NEVER_SENT as error:
                raise self._unreachable(error) from None
            except (aiohttp.ClientError, OSError) as error:
                raise broken(self._url, error) from None
            if cookies and "set-cookie" in response.headers:
                cookies.take(response)
            if response.status not in _REDIRECTS or "location" not in response.headers:
                return response
            response.close()
            url = self._redirected(url, response)
        raise NotRunError("the server redirects again and again")

    def _redirected(self, url: URL, response: ClientResponse) -> URL:
        try:
            where = (url := url.join(as_written(response.headers["location"])).with_user(None)).origin()
        except ValueError:
            raise ServerError("the server redirects to something that is no URL") from None
        if where == self._url.origin() and response.status in (307, 308):
            return url
        problem = f"the server redirects with HTTP {response.status} to {shown(str(where), 200)}, which is not followed"
        raise (ServerError if response.status in (302, 303) else NotRunError)(f"{problem}; correct the URL")

    def _unreachable(self, error: Exception) -> NotRunError:
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            problem = getattr(error.certificate_error, "verify_message", "")
            cure = "check ca_file" if self.endpoint.ca_file else "if it has a private CA, set ca_file"
            why = f"its certificate is not trusted ({problem}); {cure}"
        elif isinstance(error, aiohttp.ClientConnectorError):
            why = _cause(error.os_error) + (", at the web proxy" if self._proxy else "")
        elif isinstance(error, aiohttp.ClientHttpProxyError):
            why = f"the web proxy answered HTTP {error.status}"
        else:
            why = f"no connection within {_CONNECT_S} s"
        return NotRunError(f"{self.endpoint.origin} cannot be reached: {shown(why, 300)}")


def as_written(url: str) -> URL:
    """The library would decode and encode the path and query in its own way, which breaks a signature or an ARN."""
    parts, parsed = urlsplit(url), URL(url)
    path, query = (quote(each, string.punctuation, errors="surrogateescape") for each in (parts.path, parts.query))
    return URL(urlunsplit((parts.scheme, parsed.raw_authority, path, query, "")), encoded=True)


class _Handler(ResponseHandler):
    def set_exception(self, exc: Any, *cause: Any) -> None:
        """At bytes that are no chunk, the library closes the connection and leaves the body's reader waiting."""
        if isinstance(exc, HttpProcessingError) and self._payload and not self._payload.is_eof():
            self._payload.set_exception(exc)
        super().set_exception(exc, *cause)


class _Body(aiohttp.BytesPayload):
    """The library warns of a large body in bytes, which it would write at once all the same."""

    def __init__(self, body: bytes) -> None:
        aiohttp.Payload.__init__(self, body, content_type="application/json")
        self._size = len(body)


def broken(url: URL, error: BaseException) -> BrokenError:
    return BrokenError(f"the connection to {url.origin()} failed: {shown(_cause(error), 300)}")


def _cause(error: BaseException) -> str:
    """The library's own words may quote the URL, which may hold a secret, or the answer."""
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, TimeoutError):
        return "it was silent for too long"
    return NOT_HTTP if isinstance(error, aiohttp.ClientResponseError | HttpProcessingError) else "it was closed early"


def _rejection(response: ClientResponse) -> Rejection:
    return Rejection(response.status, ", ".join(response.headers.getall("www-authenticate", ())))
