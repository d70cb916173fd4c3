"""Where a login departs from the SDK's own steps: the issuer is pinned, and the resource may be a parent path."""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth

from schemaward_inspect.text import shown

from ..config.addresses import origin_of, without_secrets
from .login_files import LoginFiles


class LoginSteps(oauth.OAuthSteps):
    def __init__(self, files: LoginFiles) -> None:
        self._files = files
        self.issuer: str | None = None
        # Those of the shared login that a NAME's own is about to replace.
        self.scopes_to_keep: Sequence[str] = ()

    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        discovery = await self._discover_with_parents(ctx)
        found = discovery.authorization_server.issuer
        # A server that names another issuer later could have that one ask the user to log in.
        issuers = {} if ctx.settings.issuer else self._files.issuers()
        pinned = [issuers[ctx.account]] if ctx.account in issuers else list(issuers.values())
        if pinned and found not in pinned:
            problem = f"the server's issuer has changed from {shown(pinned[0], 200)} to {shown(found, 200)}"
            advice = "if you expected that, run schemaward logout --url with the server's URL"
            raise oauth.OAuthError(f"{problem}; {advice}", reason="issuer_changed")
        self.issuer = found
        # With no metadata, the SDK would give the whole URL to an issuer that the server did not choose.
        if ctx.settings.issuer and not ctx.settings.resource:
            return discovery.model_copy(update={"resource": without_secrets(discovery.resource)})
        return discovery

    async def select_scopes(self, ctx: oauth.StepContext, discovery: oauth.Discovery, /) -> list[str]:
        return list(dict.fromkeys([*self.scopes_to_keep, *await super().select_scopes(ctx, discovery)]))

    async def _discover_with_parents(self, ctx: oauth.StepContext) -> oauth.Discovery:
        """The SDK refuses a parent without saying which resource was named, so its last answer is read again here."""
        last_body = bytearray()

        async def copy_body(response: httpx2.Response) -> None:
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            last_body.clear()
            response.stream = _Copied(response.stream, last_body)

        def copying_client() -> httpx2.AsyncClient:
            assert ctx.http_client_factory
            client = ctx.http_client_factory()
            client.event_hooks["response"].append(copy_body)
            return client

        try:
            return await super().discover(replace(ctx, http_client_factory=copying_client))
        except oauth.OAuthError as error:
            if error.reason != "resource_mismatch" or not (resource := _parent_named(last_body, ctx.server_url)):
                raise
        return await super().discover(replace(ctx, settings=replace(ctx.settings, resource=resource)))


class _Copied(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, copy: bytearray) -> None:
        self._stream, self._copy = stream, copy

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._copy += chunk
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def _parent_named(metadata: bytearray, url: str) -> str | None:
    with suppress(ValueError):
        resource: str = json.loads(metadata)["resource"]
        named, own = urlsplit(resource), urlsplit(url)
        is_above = f"{own.path}/".startswith(f"{named.path.rstrip('/')}/") and named.query in ("", own.query)
        if is_above and origin_of(resource) == origin_of(url) and "@" not in named.netloc and "#" not in resource:
            return resource
    return None
