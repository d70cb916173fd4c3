"""Exchanges a caller's token for one that is meant for the server behind the gateway (RFC 8693)."""

import re
import time
from contextlib import suppress
from typing import Any

from ..api.callers import Caller
from ..config.addresses import without_secrets
from ..config.network import Connection, secret
from ..telemetry.log import Log
from .denials import DeniedError
from .issuer_client import IssuerClient, basic_credentials
from .token_cache import TokenCache

_ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"
_is_token = re.compile(r"[!-~]{1,16384}").fullmatch
_is_error_code = re.compile(r"[a-z_]{1,48}").fullmatch
_OUR_FAULTS = ("invalid_client", "unauthorized_client", "unsupported_grant_type")
# A token is given up this long before its end, so that it does not expire on its way.
_MARGIN_S = 30
_UNSTATED_LIFE_S = 120
# Or a caller that is refused could have the issuer asked at each request.
_REFUSAL_KEPT_S = 3


class TokenExchange:
    def __init__(self, connection: Connection, where: str, log: Log) -> None:
        """Raises SettingsError."""
        login, access = connection.login, connection.access
        assert login
        assert login.issuer
        assert access
        self._login, self._where, self._log = login, where, log
        how = access if login.issuer == access.issuer else connection
        self.client = IssuerClient(login.issuer, how.ca_file, where, log, allow_http=how.allow_http)
        variable = login.client_secret_env
        self._password = secret(variable, f"{where}.client_secret_env") if variable else None
        self._form: dict[str, str | None] = {
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "subject_token_type": _ACCESS_TOKEN,
            "requested_token_type": _ACCESS_TOKEN,
            "resource": login.resource or (None if login.audience else without_secrets(connection.url or "")),
            "audience": login.audience,
            "scope": " ".join(login.scopes or ()),
        }
        self._answers: TokenCache[str | DeniedError] = TokenCache()

    async def token_for(self, caller: Caller, presented: str) -> str:
        """Raises DeniedError."""
        cache = self._answers
        answer = cache.known(presented) or await cache.fetch(presented, lambda: self._exchange(caller, presented))
        if isinstance(answer, DeniedError):
            raise answer.with_traceback(None)
        return answer

    def forget(self, exchanged: str) -> None:
        self._answers.forget(exchanged)

    async def reach(self) -> None:
        with suppress(DeniedError):
            async with self.client.question():
                await self.client.endpoint("token_endpoint")

    async def _exchange(self, caller: Caller, presented: str) -> tuple[str | DeniedError, float]:
        asked_at = time.time()
        async with self.client.question():
            answer = await self._ask(presented)
            self.client.was_reached = True
            # No caller can pass until the operator mends this, so it must raise the issuer's alert.
            if (code := answer.get("error")) in _OUR_FAULTS:
                raise ValueError(f"it does not let the gateway's own client exchange tokens ({code})")
        if problem := _problem_with(answer, presented):
            self._log("warning", "exchange_refused", settings=self._where, subject=caller.subject, message=problem)
            return DeniedError("exchange_refused", detail=problem), time.time() + _REFUSAL_KEPT_S
        life_s = float(_UNSTATED_LIFE_S)
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            life_s = float(answer["expires_in"])
        return answer["access_token"], min(asked_at + life_s - min(_MARGIN_S, life_s / 2), caller.expires_at)

    async def _ask(self, presented: str) -> dict[str, Any]:
        url = await self.client.endpoint("token_endpoint")
        form, auth = self._form | {"subject_token": presented}, None
        methods = str(self.client.metadata.get("token_endpoint_auth_methods_supported"))
        takes_basic = "client_secret_basic" in methods or "client_secret_post" not in methods
        if self._login.client_id and self._password and takes_basic:
            auth = basic_credentials(self._login.client_id, self._password)
        else:
            form |= {"client_id": self._login.client_id, "client_secret": self._password}
        data = {name: value for name, value in form.items() if value}
        return await self.client.document("POST", url, (400, 401, 403), data=data, auth=auth)


def _problem_with(answer: dict[str, Any], presented: str) -> str | None:
    """Of the issuer's own words only the code is repeated, since a description may quote the token."""
    token = answer.get("access_token")
    if answer.get("error"):
        return code if _is_error_code(code := str(answer["error"])) else "an error"
    if (
        not isinstance(token, str)
        or not _is_token(token)
        or str(answer.get("token_type", "bearer")).lower() != "bearer"
    ):
        return "it gave no bearer token"
    return "it gave back the same token" if token == presented else None
