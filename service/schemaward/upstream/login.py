"""Logs in to a remote server through the official SDK's OAuth client, which is an extra and slow to load."""

import asyncio
import fcntl
import json
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth
from socksio import SOCKSError

from schemaward_inspect.text import shown

from ..config.kinds import SettingsError
from ..config.locations import logins_folder
from ..config.network import Login, secret
from ..telemetry.log import Log
from .discovery_guard import guarded_client, is_public_host
from .endpoint import Endpoint
from .http_client import NotRunError

# The store is asked again after this long, and refreshes a token that is about to expire.
_TOKEN_KEPT_S = 5
_LOCK_POLL_S = 0.1
# Or a server that rejects every token would open a browser at every request.
_LEAST_BETWEEN_LOGINS_S = 60


class _PinningSteps(oauth.OAuthSteps):
    """A server that names another issuer later could have that one ask the user to log in."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._file = endpoint.login_file("issuer")
        self._is_configured = bool(endpoint.login and endpoint.login.issuer)
        self._found: str | None = None

    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        discovery = await super().discover(ctx)
        self._found = discovery.authorization_server.issuer
        if (
            self._file.exists()
            and not self._is_configured
            and (pinned := json.loads(self._file.read_bytes())) != self._found
        ):
            problem = f"the server's issuer has changed from {shown(pinned, 200)} to {shown(self._found, 200)}"
            raise oauth.OAuthError(f"{problem}; if you expected that, run schemaward logout", reason="issuer_changed")
        return discovery

    def pin(self) -> None:
        if self._found:
            self._file.with_suffix(".new").write_text(json.dumps(self._found))
            self._file.with_suffix(".new").replace(self._file)


class LoginFlow:
    def __init__(self, endpoint: Endpoint, trust: ssl.SSLContext, log: Log) -> None:
        self._endpoint = endpoint
        self._log = log
        self._steps = _PinningSteps(endpoint)
        self._kept: tuple[str | None, float] = (None, 0)
        self._asking: asyncio.Task[str] | None = None
        self._logged_in_at = float("-inf")
        self._is_public: bool | None = None
        login = endpoint.login or Login()
        self.is_unattended = login.grant == "client_credentials"
        configured = [endpoint.url, *filter(None, [login.issuer])]
        try:
            self._auth = oauth.BrowserAuth(
                "Schemaward",
                store=oauth.InMemoryOAuthStore()
                if self.is_unattended
                else oauth.FileOAuthStore(logins_folder(), encryption_key=None),
                client_metadata_url=login.client_metadata_url,
                server_settings={endpoint.url: _server_settings(login, endpoint)},
                steps=self._steps,
                http_client_factory=lambda: guarded_client(trust, configured, is_public=self._is_public is not False),
            ).for_server(endpoint.url)
        except (ValueError, SettingsError) as error:
            raise NotRunError(f"the login settings are wrong: {shown(str(error), 300)}") from None

    async def token(self) -> str | None:
        """The stored token, if there is one that works without a person."""
        if monotonic() > self._kept[1]:
            async with self._attempt():
                try:
                    self._keep(await self._auth.get_access_token())
                except oauth.AuthorizationRequiredError:
                    self._keep(None)
        return self._kept[0]

    async def token_after(
        self, rejection: httpx2.Response, rejected: str | None, *, may_ask: bool, was_renewed: bool
    ) -> str:
        """`was_renewed` says that the rejected token was itself a new one, so that another refresh will not help."""
        challenge = oauth.Challenge.from_response(rejection, self._endpoint.url)
        wants_scope = bool(challenge and challenge.insufficient_scope)
        async with self._attempt():
            before = await self._auth.get_tokens()
            if wants_scope or not was_renewed or self.is_unattended:
                with suppress(*(() if self.is_unattended else (oauth.AuthorizationRequiredError,))):
                    return self._keep(await self._auth.get_access_token(rejected_token=rejected, challenge=challenge))
            if not may_ask:
                raise NotRunError(f"{self._endpoint.origin} needs a login; run schemaward login")
            if not wants_scope and monotonic() < self._logged_in_at + _LEAST_BETWEEN_LOGINS_S:
                raise NotRunError(f"{self._endpoint.origin} rejects the token from a login just now")
            # The login goes on even if the host gives up on its request, so that the next one finds the token.
            if not self._asking or self._asking.done():
                self._asking = asyncio.create_task(self._ask_once(challenge, before))
                self._asking.add_done_callback(lambda task: task.cancelled() or task.exception())
            return self._keep(await asyncio.shield(self._asking))

    async def log_in(self, rejection: httpx2.Response | None) -> None:
        async with self._attempt():
            if self.is_unattended:
                await self._auth.get_access_token()
            else:
                async with self._alone():
                    await self._ask(oauth.Challenge.from_response(rejection, self._endpoint.url) if rejection else None)

    async def log_out(self) -> bool:
        """Whether there was a login."""
        async with self._attempt():
            had_tokens = await self._auth.get_tokens() is not None
            await self._auth.delete_tokens()
        self._endpoint.login_file("issuer").unlink(missing_ok=True)
        return had_tokens

    def close(self) -> None:
        if self._asking:
            self._asking.cancel()

    def _keep(self, token: str | None) -> str:
        self._kept = token, monotonic() + _TOKEN_KEPT_S
        return token or ""

    async def _ask_once(self, challenge: oauth.Challenge | None, before: oauth.Tokens | None) -> str:
        async with self._alone():
            stored = await self._auth.get_tokens()
            if stored and (not before or stored.access_token != before.access_token):  # another process has logged in
                with suppress(oauth.AuthorizationRequiredError):
                    return await self._auth.get_access_token(challenge=challenge)
            await self._ask(challenge)
        return await self._auth.get_access_token()

    async def _ask(self, challenge: oauth.Challenge | None) -> None:
        self._log("warning", "login_needed", server=self._endpoint.origin)
        await oauth.authorize_in_browser(self._auth, challenge)
        self._steps.pin()
        self._logged_in_at = monotonic()

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """One login at a time for this server, among all the user's processes."""
        logins_folder().mkdir(0o700, parents=True, exist_ok=True)
        with self._endpoint.login_file("lock").open("w") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    await asyncio.sleep(_LOCK_POLL_S)
            yield

    @asynccontextmanager
    async def _attempt(self) -> AsyncIterator[None]:
        if self._is_public is None:
            self._is_public = await is_public_host(urlsplit(self._endpoint.url).hostname or "")
        try:
            yield
        except (oauth.OAuthError, SOCKSError, OSError, ValueError) as error:
            cause = f" ({error.__cause__})" if isinstance(error.__cause__, httpx2.RequestError) else ""
            raise NotRunError(f"the login to {self._endpoint.origin} failed: {shown(f'{error}{cause}', 500)}") from None


def _server_settings(login: Login, endpoint: Endpoint) -> oauth.ServerSettings:
    client = None
    if login.client_id and login.issuer:
        password = secret(login.client_secret_env, "client_secret_env") if login.client_secret_env else None
        client = oauth.RegisteredClient(issuer=login.issuer, client_id=login.client_id, client_secret=password)
    is_unattended = login.grant == "client_credentials"
    return oauth.ServerSettings(
        client=client,
        issuer=login.issuer,
        grant=oauth.client_credentials if is_unattended else None,
        scopes=login.scopes or [] if is_unattended else login.scopes,
        redirect_uri=login.redirect_uri,
        allow_fixed_redirect_uri=login.redirect_uri is not None,
        allow_insecure_http=endpoint.allow_http,
    )
