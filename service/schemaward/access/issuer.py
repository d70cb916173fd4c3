"""Asks a token's issuer for its keys, or about one token. It is asked within bounds, whatever callers send."""

import asyncio
import json
import ssl
from pathlib import Path
from time import monotonic
from typing import Any
from urllib.parse import quote, urlsplit

import httpx2
from jwt import PyJWK, PyJWTError
from socksio import SOCKSError

from schemaward_inspect.text import shown

from ..config.addresses import check_url
from ..config.kinds import SettingsError
from ..config.network import Access, secret
from ..telemetry.log import Log
from .denials import DeniedError

# Keys are fetched again after the first, and no sooner than the second however many unknown ones callers name.
_KEYS_FRESH_S, _LEAST_BETWEEN_FETCHES_S = 300, 3
# While the issuer is down, the keys that it last gave serve for this long.
_KEYS_USABLE_S = 3600
_TIMEOUT_S = 5
_MOST_BYTES, _MOST_KEYS, _MOST_QUESTIONS = 1 << 20, 100, 32
_FAILURES = (httpx2.HTTPError, httpx2.InvalidURL, SOCKSError, OSError, ValueError, RecursionError, SettingsError)


class Issuer:
    def __init__(self, access: Access, where: str, log: Log) -> None:
        self._access = access
        self._where = where
        self._log = log
        self.is_reachable = True
        self._metadata: dict[str, Any] = {}
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._tried_at = float("-inf")
        self._fetching: asyncio.Task[None] | None = None
        self._questions = asyncio.Semaphore(_MOST_QUESTIONS)
        self._client: httpx2.AsyncClient | None = None
        try:
            self._trust = ssl.create_default_context(cafile=access.ca_file) if access.ca_file else True
            if access.jwks_file:
                self._keys = _signing_keys(json.loads(Path(access.jwks_file).read_bytes()))
        except (OSError, ValueError) as error:
            raise SettingsError(
                f"{where}: {shown(access.jwks_file or access.ca_file or '', 300)}: {_why(error)}"
            ) from None
        if each := access.introspection:
            password = secret(each.client_secret_env, f"{where}.introspection.client_secret_env")
            self._credentials = quote(each.client_id, safe=""), quote(password, safe="")

    async def keys_for(self, key_id: object, algorithm: str) -> list[PyJWK]:
        """The keys that a token with this header may be signed by."""
        is_stale = monotonic() - self._fetched_at > _KEYS_FRESH_S
        if is_stale or not self._matching(key_id, algorithm):
            if not self._fetching and monotonic() - self._tried_at > _LEAST_BETWEEN_FETCHES_S:
                self._fetching = asyncio.create_task(self._fetch_keys())
            # With a key at hand, nobody waits for an issuer that is known to be down.
            if self._fetching and (self.is_reachable or not self._matching(key_id, algorithm)):
                await asyncio.shield(self._fetching)
        if not (keys := self._matching(key_id, algorithm)) and not self.is_reachable:
            raise DeniedError("issuer_unreachable")
        return keys

    async def introspect(self, token: str) -> dict[str, Any]:
        assert self._access.introspection
        try:
            await asyncio.wait_for(self._questions.acquire(), _TIMEOUT_S)
        except TimeoutError:
            raise DeniedError("issuer_unreachable") from None
        try:
            url = self._access.introspection.url or await self._discovered("introspection_endpoint")
            form = {"token": token, "token_type_hint": "access_token"}
            answer = await self._document("POST", url, data=form, auth=self._credentials)
        except _FAILURES as error:
            self._failed(error)
            raise DeniedError("issuer_unreachable") from None
        finally:
            self._questions.release()
        self.is_reachable = True
        return answer

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    def _matching(self, key_id: object, algorithm: str) -> list[PyJWK]:
        found = []
        for each in self._keys if monotonic() - self._fetched_at < _KEYS_USABLE_S else ():
            if key_id in (None, each.get("kid")) and each.get("alg", algorithm) == algorithm:
                try:
                    found.append(PyJWK(each, algorithm))
                except (PyJWTError, ValueError, TypeError, KeyError):  # it is of another kind
                    continue
        return found

    async def _fetch_keys(self) -> None:
        try:
            if self._access.jwks_file:
                document = json.loads(Path(self._access.jwks_file).read_bytes())
            else:
                document = await self._document("GET", await self._discovered("jwks_uri"))
            self._keys, self._fetched_at, self.is_reachable = _signing_keys(document), monotonic(), True
        except _FAILURES as error:
            self._failed(error)
        finally:
            self._fetching, self._tried_at = None, monotonic()

    async def _discovered(self, member: str) -> str:
        issuer = urlsplit(self._access.issuer)
        root, path = f"{issuer.scheme}://{issuer.netloc}", issuer.path.rstrip("/")
        for url in (
            f"{root}{path}/.well-known/openid-configuration",
            f"{root}/.well-known/oauth-authorization-server{path}",
        ):
            if member not in self._metadata:
                try:
                    self._metadata = await self._document("GET", url)
                except (httpx2.HTTPStatusError, json.JSONDecodeError):
                    continue
        if self._metadata.get("issuer") != self._access.issuer or not isinstance(
            found := self._metadata.get(member), str
        ):
            raise ValueError(f"it publishes no {member} under exactly this issuer")
        check_url(found, member, allow_http=self._access.allow_http)
        return found

    async def _document(self, method: str, url: str, **options: Any) -> dict[str, Any]:
        headers = {"accept": "application/json", "accept-encoding": "identity"}
        self._client = self._client or httpx2.AsyncClient(verify=self._trust, headers=headers)
        body = bytearray()
        async with asyncio.timeout(_TIMEOUT_S), self._client.stream(method, url, **options) as response:
            response.raise_for_status()
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > _MOST_BYTES:
                    raise ValueError("its answer is too large")
        if not isinstance(document := json.loads(body), dict):
            raise ValueError("its answer is no object")
        return document

    def _failed(self, error: Exception) -> None:
        if self.is_reachable:
            self._log("error", "issuer_unreachable", settings=self._where, message=_why(error))
        self.is_reachable, self._metadata = False, {}


def _why(error: Exception) -> str:
    if isinstance(error, httpx2.HTTPStatusError):
        return f"HTTP {error.response.status_code}"
    return shown(getattr(error, "strerror", None) or str(error) or type(error).__name__, 300)


def _signing_keys(document: Any) -> list[dict[str, Any]]:
    keys = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(keys, list):
        raise ValueError('expected a key set ({"keys": [...]})')
    usable = (each for each in keys[:_MOST_KEYS] if isinstance(each, dict) and each.get("use", "sig") == "sig")
    # Only the public half, in case the file has both.
    return [{name: each[name] for name in each.keys() - {"d", "p", "q", "dp", "dq", "qi"}} for each in usable]
