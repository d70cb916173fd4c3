"""Turns a bearer token into its caller: a JWT by RFC 9068, or any token by RFC 7662 introspection."""

import asyncio
import hashlib
import json
import time
from collections.abc import Collection
from typing import Any

import jwt

from ..api.callers import Caller
from ..config.network import Access
from .denials import DeniedError
from .issuer import Issuer

_ALGORITHMS = (*(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA")
_ACCESS_TOKEN = ("at+jwt", "application/at+jwt")
_LONGEST_TOKEN = 1 << 14
_MOST_REMEMBERED = 4096
# A JWT is checked again after this long, in case its key has been withdrawn.
_JWT_REMEMBERED_S = 60
# For an issuer whose clock is ahead of ours. Expiry gets no such grace.
_CLOCK_SKEW_S = 60


class Tokens:
    def __init__(self, access: Access, audiences: Collection[str], issuer: Issuer) -> None:
        self._access = access
        self._audiences = audiences
        self.issuer = issuer
        self._known: dict[bytes, tuple[Caller, float]] = {}
        self._checking: dict[bytes, asyncio.Task[Caller]] = {}

    def known(self, token: str) -> Caller | None:
        caller, until = self._known.get(_key(token), (None, 0))
        return caller if time.time() < until else None

    async def caller_of(self, token: str) -> Caller:
        """Raises DeniedError."""
        if len(token) > _LONGEST_TOKEN or not token.isascii():
            raise DeniedError("bad_token")
        if (key := _key(token)) not in self._checking:
            self._checking[key] = asyncio.create_task(self._check(token, key))
            self._checking[key].add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._checking[key])

    async def _check(self, token: str, key: bytes) -> Caller:
        introspection = self._access.introspection
        try:
            caller = self._caller(await (self._introspected(token) if introspection else self._verified(token)))
        finally:
            del self._checking[key]
            self._known.pop(key, None)
        lasts_s = introspection.cache_s if introspection else _JWT_REMEMBERED_S
        self._known[key] = caller, min(caller.expires_at, time.time() + lasts_s)
        if len(self._known) > _MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        return caller

    async def _verified(self, token: str) -> dict[str, Any]:
        try:
            header = jwt.get_unverified_header(token)
        except (jwt.PyJWTError, RecursionError):
            raise DeniedError("bad_token") from None
        if header.get("alg") not in _ALGORITHMS or "crit" in header:
            raise DeniedError("signature")
        for key in await self.issuer.keys_for(header.get("kid"), header["alg"]):
            try:
                claims = json.loads(jwt.api_jws.decode(token, key, [header["alg"]]))
            except (jwt.PyJWTError, ValueError, TypeError):
                continue
            if not isinstance(claims, dict) or "exp" not in claims or "iss" not in claims:
                raise DeniedError("bad_token")
            kind = str(header.get("typ", "jwt")).lower()
            # Where tokens are not marked, only its scopes tell an access token from an ID token.
            is_unmarked = self._access.token_type == "jwt" and kind == "jwt" and self._access.scope_claim in claims
            if kind not in _ACCESS_TOKEN and not is_unmarked:
                raise DeniedError("token_type")
            return claims
        raise DeniedError("signature")

    async def _introspected(self, token: str) -> dict[str, Any]:
        claims = await self.issuer.introspect(token)
        if claims.get("active") is not True:
            raise DeniedError("inactive")
        if str(claims.get("token_type", "bearer")).lower() not in ("bearer", "access_token"):
            raise DeniedError("bound_token" if "cnf" in claims else "token_type")
        # A client that acts for itself is its own subject.
        return {"sub": claims.get("client_id")} | claims

    def _caller(self, claims: dict[str, Any]) -> Caller:
        access, now = self._access, time.time()
        if claims.get("iss", access.issuer) != access.issuer:
            raise DeniedError("issuer")
        audiences = claims.get("aud")
        if not any(
            each in self._audiences for each in _strings(audiences if isinstance(audiences, list) else [audiences])
        ):
            raise DeniedError("audience")
        expires_at, valid_from, subject = claims.get("exp", float("inf")), claims.get("nbf", 0), claims.get("sub")
        if {type(expires_at), type(valid_from)} - {int, float} or not isinstance(subject, str) or not subject:
            raise DeniedError("bad_token")
        if not (valid_from <= now + _CLOCK_SKEW_S and now < expires_at):
            raise DeniedError("expired")
        if "cnf" in claims:
            raise DeniedError("bound_token")
        granted = claims.get(access.scope_claim)
        scopes = dict.fromkeys(granted.split(" ") if isinstance(granted, str) else _strings(granted))
        for scope in (queue := list(scopes)):
            queue += (each for each in access.implies.get(scope, ()) if each not in scopes)
            scopes.update(dict.fromkeys(access.implies.get(scope, ())))
        client = next(iter(_strings([claims.get(name) for name in ("client_id", "azp", "cid", "appid")])), None)
        key = hashlib.sha256(json.dumps([access.issuer, subject]).encode()).hexdigest()[:32]
        return Caller(key, subject, client, frozenset(scopes), claims, min(expires_at, 1e12))


def _strings(values: object) -> list[str]:
    return [each for each in values if isinstance(each, str)] if isinstance(values, list) else []


def _key(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
