"""Asks a token's issuer for its keys, or about one token."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from jwt import PyJWK, PyJWTError

from schemaward_inspect.text import shown

from ..config.kinds import SettingsError
from ..config.network import Access, secret
from ..telemetry.log import Log
from .denials import DeniedError
from .issuer_client import IssuerClient, basic_credentials, why

# Keys are fetched again after the first, and no sooner than the second however many unknown ones callers name.
_KEYS_FRESH_S, _LEAST_BETWEEN_FETCHES_S = 300, 3
# While the issuer is down, the keys that it last gave serve for this long.
_KEYS_USABLE_S = 3600
_MOST_KEYS = 100


class Issuer:
    def __init__(self, access: Access, where: str, log: Log) -> None:
        self._access = access
        self.client = IssuerClient(access.issuer, access.ca_file, where, log, allow_http=access.allow_http)
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._tried_at = float("-inf")
        self._fetching: asyncio.Task[None] | None = None
        if access.jwks_file:
            try:
                self._keys = _signing_keys(json.loads(Path(access.jwks_file).read_bytes()))
            except (OSError, ValueError) as error:
                raise SettingsError(f"{where}: {shown(access.jwks_file, 300)}: {why(error)}") from None
            self.client.was_reached = True
        if each := access.introspection:
            password = secret(each.client_secret_env, f"{where}.introspection.client_secret_env")
            self._credentials = basic_credentials(each.client_id, password)

    @property
    def is_reachable(self) -> bool:
        return self.client.is_reachable

    async def reach(self) -> None:
        """Asks it what a first token would."""
        with suppress(DeniedError):
            await (self.introspect("none") if self._access.introspection else self.keys_for(None, "RS256"))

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
        async with self.client.question():
            url = self._access.introspection.url or await self.client.endpoint("introspection_endpoint")
            form = {"token": token, "token_type_hint": "access_token"}
            return await self.client.document("POST", url, data=form, auth=self._credentials)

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
            async with self.client.question():
                if self._access.jwks_file:
                    document = json.loads(Path(self._access.jwks_file).read_bytes())
                else:
                    document = await self.client.document("GET", await self.client.endpoint("jwks_uri"))
                self._keys, self._fetched_at = _signing_keys(document), monotonic()
        except DeniedError:  # `is_reachable` tells those who wait
            pass
        finally:
            self._fetching, self._tried_at = None, monotonic()


def _signing_keys(document: Any) -> list[dict[str, Any]]:
    keys = document.get("keys") if isinstance(document, dict) else None
    if not isinstance(keys, list):
        raise ValueError('expected a key set ({"keys": [...]})')
    usable = (each for each in keys[:_MOST_KEYS] if isinstance(each, dict) and each.get("use", "sig") == "sig")
    # Only the public half, in case the file has both.
    return [{name: each[name] for name in each.keys() - {"d", "p", "q", "dp", "dq", "qi"}} for each in usable]
