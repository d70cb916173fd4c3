"""Turns a bearer token into its caller: a JWT by RFC 9068, or any token by RFC 7662 introspection."""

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
from .token_cache import TokenCache, token_hash

_ALGORITHMS = (*(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA")
_ACCESS_TOKEN = ("at+jwt", "application/at+jwt")
# What Keycloak's `typ` claim calls tokens that are not for access.
_OTHER_KINDS = ("refresh", "offline", "id", "logout")
_CLIENT_CLAIMS = ("client_id", "azp", "cid", "appid")
# Introspection need not give `sub`. A client that acts for itself is its own subject.
_SUBJECT_CLAIMS = ("sub", "username", "user_name", "client_id")
_LONGEST_TOKEN = 1 << 14
# A JWT is checked again after this long, in case its key has been withdrawn.
_JWT_REMEMBERED_S = 60
# For an issuer whose clock is ahead of ours. Expiry gets no such grace.
_CLOCK_SKEW_S = 60


class Tokens:
    def __init__(self, access: Access, audiences: Collection[str], issuer: Issuer) -> None:
        self._access = access
        self._audiences = audiences
        self.issuer = issuer
        self._callers: TokenCache[Caller] = TokenCache()
        self.known = self._callers.known
        claim = access.scope_claim
        self._scope_claims = [claim] if isinstance(claim, str) else claim

    async def caller_of(self, token: str) -> Caller:
        """Raises DeniedError."""
        if len(token) > _LONGEST_TOKEN or not token.isascii():
            raise DeniedError("bad_token")
        return await self._callers.fetch(token, lambda: self._check(token))

    async def _check(self, token: str) -> tuple[Caller, float]:
        introspection = self._access.introspection
        caller = self._caller(await (self._introspected(token) if introspection else self._verified(token)), token)
        lasts_s = introspection.cache_s if introspection else _JWT_REMEMBERED_S
        return caller, min(caller.expires_at, time.time() + lasts_s)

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
            is_unmarked = self._access.token_type == "jwt" and kind == "jwt" and self._looks_like_access(claims)
            if kind not in _ACCESS_TOKEN and not is_unmarked:
                raise DeniedError("token_type")
            return claims
        raise DeniedError("signature")

    def _looks_like_access(self, claims: dict[str, Any]) -> bool:
        """Only its scopes tell an unmarked access token from an ID token, which may have roles but names no client."""
        first, *others = self._scope_claims
        return first in claims or not (claims.keys().isdisjoint(others) or claims.keys().isdisjoint(_CLIENT_CLAIMS))

    async def _introspected(self, token: str) -> dict[str, Any]:
        claims = await self.issuer.introspect(token)
        if claims.get("active") is not True:
            raise DeniedError("inactive")
        if str(claims.get("token_type", "bearer")).lower() not in ("bearer", "access_token"):
            raise DeniedError("bound_token" if "cnf" in claims else "token_type")
        return claims

    def _caller(self, claims: dict[str, Any], token: str) -> Caller:
        access, now = self._access, time.time()
        if claims.get("iss", access.issuer) != access.issuer:
            raise DeniedError("issuer")
        use = str(claims.get("token_use", "access")).lower()
        if use not in ("access", "access_token") or str(claims.get("typ")).lower() in _OTHER_KINDS:
            raise DeniedError("token_type")
        audiences = claims.get("aud")
        if not any(
            each in self._audiences for each in _strings(audiences if isinstance(audiences, list) else [audiences])
        ):
            raise DeniedError("audience")
        named_by = next(filter(claims.get, _SUBJECT_CLAIMS), "sub") if access.introspection else "sub"
        expires_at, valid_from, subject = claims.get("exp", float("inf")), claims.get("nbf", 0), claims.get(named_by)
        if {type(expires_at), type(valid_from)} - {int, float} or not isinstance(subject, str) or not subject:
            raise DeniedError("bad_token")
        if not (valid_from <= now + _CLOCK_SKEW_S and now < expires_at):
            raise DeniedError("expired")
        if "cnf" in claims:
            raise DeniedError("bound_token")
        granted = next((claims[name] for name in self._scope_claims if claims.get(name) is not None), None)
        scopes = dict.fromkeys(granted.split(" ") if isinstance(granted, str) else _strings(granted))
        for scope in (queue := list(scopes)):
            queue += (each for each in access.implies.get(scope, ()) if each not in scopes)
            scopes.update(dict.fromkeys(access.implies.get(scope, ())))
        client = next(iter(_strings([claims.get(name) for name in _CLIENT_CLAIMS])), None)
        # A user and a client of the same name are two callers.
        identity = [access.issuer, subject] if named_by == "sub" else [access.issuer, subject, named_by]
        key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
        if named_by == "client_id":
            claims = claims | {"sub": subject}
        token_id = _strings([claims.get("jti"), claims.get("uti"), f"sha256:{token_hash(token).hex()[:16]}"])[0]
        return Caller(key, subject, client, frozenset(scopes), claims, min(expires_at, 1e12), access.issuer, token_id)


def _strings(values: object) -> list[str]:
    return [each for each in values if isinstance(each, str)] if isinstance(values, list) else []
