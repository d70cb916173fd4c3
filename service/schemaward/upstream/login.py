"""Logs in to a remote server through the official SDK's OAuth client, which is an extra and slow to load."""

import asyncio
import fcntl
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth
from socksio import SOCKSError

from schemaward_inspect.text import shown

from ..api.errors import NotRunError
from ..config.kinds import SettingsError
from ..config.network import Login, secret
from ..telemetry.log import Log
from .discovery_guard import guarded_client, is_public_host
from .endpoint import Endpoint, Rejection
from .login_advice import explained
from .login_files import LoginFiles
from .login_loader import OpenUrl
from .login_steps import LoginSteps

# The store is asked again after this long, and refreshes a token that is about to expire.
_TOKEN_KEPT_S = 5
_LOCK_POLL_S = 0.1
# Or a server that rejects every token would open a browser at every request.
_LEAST_BETWEEN_LOGINS_S = 60


class LoginFlow:
    """Without `open_url`, it prints the address and opens this process's own browser."""

    def __init__(self, endpoint: Endpoint, trust: ssl.SSLContext, log: Log, open_url: OpenUrl | None = None) -> None:
        self._endpoint = endpoint
        self._log = log
        self._open_url = open_url
        self._files = LoginFiles(endpoint.logins_folder, endpoint.url)
        self._steps = LoginSteps(self._files)
        self._kept: tuple[str | None, float] = (None, 0)
        self._asking: asyncio.Task[str] | None = None
        self._logged_in_at = float("-inf")
        self._is_public: bool | None = None
        login = endpoint.login or Login()
        if login.grant == "token_exchange":
            raise NotRunError(
                f"{endpoint.origin} needs a token, and token_exchange has one only for a gateway's caller"
            )
        self.is_unattended = login.grant == "client_credentials"
        configured = [endpoint.url, *filter(None, [login.issuer])]
        try:
            self._app = oauth.OAuthApp(
                "Schemaward",
                store=oauth.InMemoryOAuthStore()
                if self.is_unattended
                else oauth.FileOAuthStore(endpoint.logins_folder, encryption_key=None),
                client_metadata_url=login.client_metadata_url,
                server_settings={endpoint.url: _server_settings(login, endpoint)},
                steps=self._steps,
                http_client_factory=lambda: guarded_client(
                    trust, endpoint.environment, configured, is_public=self._is_public is not False
                ),
            )
        except (ValueError, SettingsError) as error:
            problem = explained(error, endpoint.name).replace("resource= ", "resource ")
            raise NotRunError(f"the login settings are wrong: {shown(problem, 300)}") from None

    async def token(self) -> str | None:
        """The stored token, if there is one that works without a person."""
        if monotonic() > self._kept[1]:
            async with self._attempt():
                try:
                    self._keep(await self._serving().get_access_token())
                except oauth.AuthorizationRequiredError:
                    self._keep(None)
        return self._kept[0]

    async def token_after(self, rejection: Rejection, rejected: str | None, *, may_ask: bool, was_renewed: bool) -> str:
        """`was_renewed` says that the rejected token was itself a new one, so that another refresh will not help."""
        challenge = self._challenge(rejection)
        wants_scope = bool(challenge and challenge.insufficient_scope)
        async with self._attempt():
            auth = self._serving()
            before = await auth.get_tokens()
            if wants_scope or not was_renewed or self.is_unattended:
                with suppress(*(() if self.is_unattended else (oauth.AuthorizationRequiredError,))):
                    return self._keep(await auth.get_access_token(rejected_token=rejected, challenge=challenge))
            if not wants_scope and not was_renewed:
                self._files.record_need(self._endpoint.name)
            if not may_ask:
                raise NotRunError(f"{self._endpoint.origin} needs a login; run schemaward login")
            if not wants_scope and monotonic() < self._logged_in_at + _LEAST_BETWEEN_LOGINS_S:
                raise NotRunError(f"{self._endpoint.origin} rejects the token from a login just now")
            # The login goes on even if the host gives up on its request, so that the next one finds the token.
            if not self._asking or self._asking.done():
                self._asking = asyncio.create_task(self._ask_once(challenge, before))
                self._asking.add_done_callback(lambda task: task.cancelled() or task.exception())
            return self._keep(await asyncio.shield(self._asking))

    async def log_in(self, rejection: Rejection | None) -> None:
        async with self._attempt():
            if self.is_unattended:
                await self._serving().get_access_token()
            else:
                async with self._alone():
                    await self._ask(rejection and self._challenge(rejection))

    async def log_out(self) -> list[str | None]:
        """Forgets the login that serves the NAME or, with no NAME, all of the URL's. Returns whose there were."""
        name, forgotten = self._endpoint.name, []
        async with self._attempt():
            for owner in [self._files.owner_for(name)] if name else {None, *self._files.issuers()}:
                if await self._auth_of(owner).get_tokens():
                    forgotten.append(owner)
                await self._auth_of(owner).delete_tokens()
                self._files.forget(owner)
            if name:
                self._files.record_need(name, is_needed=False)
            else:
                self._files.forget_needs()
        return forgotten

    def close(self) -> None:
        if self._asking:
            self._asking.cancel()

    def _keep(self, token: str | None) -> str:
        self._kept = token, monotonic() + _TOKEN_KEPT_S
        return token or ""

    def _auth_of(self, owner: str | None) -> oauth.UserAuth:
        # "local" is the user that the SDK's BrowserAuth stores its logins under.
        return self._app.auth(self._endpoint.url, user_id="local", account=owner)

    def _serving(self) -> oauth.UserAuth:
        return self._auth_of(self._files.owner_for(self._endpoint.name))

    def _challenge(self, rejection: Rejection) -> oauth.Challenge | None:
        header = rejection.www_authenticate.encode(errors="replace")
        response = httpx2.Response(rejection.status, headers={b"www-authenticate": header})
        return oauth.Challenge.from_response(response, self._endpoint.url)

    async def _ask_once(self, challenge: oauth.Challenge | None, before: oauth.Tokens | None) -> str:
        async with self._alone():
            stored = await self._serving().get_tokens()
            if stored and (not before or stored.access_token != before.access_token):  # another process has logged in
                with suppress(oauth.AuthorizationRequiredError):
                    token = await self._serving().get_access_token(challenge=challenge)
                    self._files.record_need(self._endpoint.name, is_needed=False)
                    return token
            is_shared = self._files.owner_for(self._endpoint.name) != self._endpoint.name
            is_step_up = challenge and challenge.insufficient_scope
            self._steps.scopes_to_keep = stored.requested_scopes if stored and is_shared and is_step_up else ()
            await self._ask(challenge)
        return await self._serving().get_access_token()

    async def _ask(self, challenge: oauth.Challenge | None) -> None:
        """A new login is always the NAME's own, so that it never changes whom another NAME acts as."""
        name = self._endpoint.name
        self._log("warning", "login_needed", server=self._endpoint.origin, name=name)
        await oauth.authorize_in_browser(self._auth_of(name), challenge, open_url=self._open_url)
        assert self._steps.issuer
        self._files.record_login(name, self._steps.issuer)
        self._logged_in_at = monotonic()

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[None]:
        """One login at a time for this server, among all the user's processes."""
        with self._files.lock_file().open("w") as lock:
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
        except (oauth.OAuthError, SOCKSError, OSError, ValueError, SettingsError) as error:
            problem = shown(explained(error, self._endpoint.name), 700)
            raise NotRunError(f"the login to {self._endpoint.origin} failed: {problem}") from None


def _server_settings(login: Login, endpoint: Endpoint) -> oauth.ServerSettings:
    client = None
    if login.client_id and login.issuer:
        variable = login.client_secret_env
        password = secret(variable, "client_secret_env", endpoint.environment) if variable else None
        client = oauth.RegisteredClient(issuer=login.issuer, client_id=login.client_id, client_secret=password)
    is_unattended = login.grant == "client_credentials"
    return oauth.ServerSettings(
        client=client,
        issuer=login.issuer,
        resource=login.resource,
        assume_pkce_support=login.assume_pkce,
        grant=oauth.client_credentials if is_unattended else None,
        scopes=login.scopes or [] if is_unattended else login.scopes,
        redirect_uri=login.redirect_uri,
        allow_fixed_redirect_uri=login.redirect_uri is not None,
        allow_insecure_http=endpoint.allow_http,
    )
