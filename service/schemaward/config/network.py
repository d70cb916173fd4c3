"""The settings for listening to hosts, for reaching a server, and for holding a call to its token."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from schemaward_inspect.text import quoted

from .addresses import check_url
from .kinds import Count, Keys, Scope, Seconds, SettingsError, Text

_is_header_name = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+").fullmatch
_OUR_HEADERS = re.compile(r"(?i)host|accept(-encoding)?|content-.*|transfer-encoding|connection|last-event-id|mcp-.*")


class Listen(Keys, frozen=True):
    public_url: str | None = None
    hosts: list[str] = []
    origins: list[str] = []
    anonymous: bool = False
    cert_file: str | None = None
    key_file: str | None = None
    sessions: Count = 1024
    session_idle_s: Seconds = 1800
    processes: Count = 128
    streams: Count = 4096
    drain_s: Annotated[float, Meta(ge=0, le=86_400)] = 25


class Login(Keys, frozen=True):
    grant: Literal["authorization_code", "client_credentials", "token_exchange"] = "authorization_code"
    issuer: str | None = None
    client_id: Text | None = None
    client_secret_env: Text | None = None
    client_metadata_url: str | None = None
    redirect_uri: str | None = None
    scopes: list[Scope] | None = None
    resource: Text | None = None
    audience: Text | None = None
    assume_pkce: bool = False


class Introspection(Keys, frozen=True):
    client_id: Text
    client_secret_env: Text
    url: str | None = None
    cache_s: Annotated[float, Meta(ge=0, le=3600)] = 10


class Access(Keys, frozen=True):
    issuer: str
    jwks_file: str | None = None
    introspection: Introspection | None = None
    ca_file: str | None = None
    allow_http: bool = False
    resource: str | None = None
    audiences: list[Text] = []
    token_type: Literal["at+jwt", "jwt"] = "at+jwt"
    scope_claim: Text | Annotated[list[Text], Meta(min_length=1)] = "scope"
    scope_prefix: Scope | None = None
    scopes: list[Scope] = []
    tool_scopes: list[Scope] | None = None
    scopes_supported: list[Scope] | None = None
    implies: dict[Scope, list[Scope]] = {}


class Connection(Keys, frozen=True):
    """The keys of a server's table that say how to reach it, and who may."""

    url: str | None = None
    command: Annotated[list[str], Meta(min_length=1)] | None = None
    env: dict[str, str] = {}
    # Unless it is set, a command is confined where the kernel can do that.
    confine: bool | None = None
    allow: list[Text] = []
    allow_read: list[Text] = []
    network: bool = True
    headers_env: dict[str, Text] = {}
    claim_headers: dict[str, Text] = {}
    ca_file: str | None = None
    allow_http: bool = False
    login: Login | None = None
    anonymous: bool = False
    access: Access | None = None

    @property
    def is_served(self) -> bool:
        return bool(self.url or self.command)

    @property
    def exchanges_tokens(self) -> bool:
        return bool(self.login and self.login.grant == "token_exchange")


def check_listen(listen: Listen) -> None:
    if listen.public_url:
        check_url(listen.public_url, "listen.public_url", allow_http=True)
    for host in listen.hosts:
        if not re.fullmatch(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?", host):
            raise SettingsError(f'listen.hosts: {quoted(host)} is no host; write it like "mcp.internal" or "mcp:8080"')
    for origin in listen.origins:
        if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[^/\sA-Z]+", origin):
            raise SettingsError(f'listen.origins: {quoted(origin)} is no origin; write it like "https://app.example"')
    if listen.key_file and not listen.cert_file:
        raise SettingsError("listen.key_file: needs cert_file")


def check_connection(connection: Connection, where: str) -> None:
    if connection.url and connection.command:
        raise SettingsError(f"{where}: has both url and command; keep one")
    if connection.url is not None:
        check_url(connection.url, f"{where}.url", allow_http=connection.allow_http)
    elif connection.headers_env or connection.login:
        raise SettingsError(f"{where}: headers_env and login need the url that they are for")
    if connection.env and not connection.command:
        raise SettingsError(f"{where}.env: is only for a command")
    has_grants = connection.allow or connection.allow_read or not connection.network
    if (has_grants or connection.confine is not None) and not connection.command:
        raise SettingsError(f"{where}: confine, allow, allow_read and network are only for a command")
    if has_grants and connection.confine is False:
        raise SettingsError(f"{where}: allow, allow_read and network have no effect with confine = false")
    paths = (*connection.allow, *connection.allow_read)
    if any("\0" in each for each in (*paths, *(connection.command or ()), *connection.env, *connection.env.values())):
        raise SettingsError(f"{where}: command and env cannot hold a NUL")
    for name in connection.headers_env:
        check_header_name(name, f"{where}.headers_env")
    if login := connection.login:
        if login.grant == "client_credentials" and not (login.client_id and login.client_secret_env):
            raise SettingsError(f"{where}.login: client_credentials needs client_id, client_secret_env and issuer")
        if login.audience and login.grant != "token_exchange":
            raise SettingsError(f"{where}.login.audience: is only for token_exchange")
        if login.client_id and not login.issuer:
            raise SettingsError(f"{where}.login: client_id needs the issuer that it is registered with")
    _check_on_behalf(connection, where)
    if access := connection.access:
        _check_access(access, f"{where}.access")
        if connection.anonymous:
            raise SettingsError(f"{where}: has both access and anonymous; keep one")


def _check_on_behalf(connection: Connection, where: str) -> None:
    taken = {"authorization", "cookie", "traceparent", "tracestate", *map(str.lower, connection.headers_env)}
    if connection.claim_headers and not (connection.url and connection.access):
        raise SettingsError(f"{where}.claim_headers: needs a url, and [{where}.access]")
    for name in connection.claim_headers:
        check_header_name(name, f"{where}.claim_headers")
        if name.lower() in taken:
            raise SettingsError(f"{where}.claim_headers: {quoted(name)} has another use already")
        taken.add(name.lower())
    if connection.exchanges_tokens and (login := connection.login):
        if not (connection.access and login.issuer):
            raise SettingsError(f"{where}.login: token_exchange needs an issuer, and [{where}.access]")
        how = connection.access if login.issuer == connection.access.issuer else connection
        check_url(login.issuer, f"{where}.login.issuer", allow_http=how.allow_http)
        if login.client_secret_env and not login.client_id:
            raise SettingsError(f"{where}.login: client_secret_env needs client_id")
        if "authorization" in map(str.lower, connection.headers_env):
            raise SettingsError(f"{where}: has both token_exchange and an Authorization in headers_env; keep one")


def _check_access(access: Access, where: str) -> None:
    if access.jwks_file and access.introspection:
        raise SettingsError(f"{where}: has both jwks_file and introspection; keep one")
    if not access.jwks_file:
        check_url(access.issuer, f"{where}.issuer", allow_http=access.allow_http)
    if access.introspection and access.introspection.url:
        check_url(access.introspection.url, f"{where}.introspection.url", allow_http=access.allow_http)


def check_header_name(name: str, key: str) -> None:
    if not _is_header_name(name) or _OUR_HEADERS.fullmatch(name):
        raise SettingsError(f"{key}: {quoted(name)} is no header name, or is one that the transport sets")


def secret(variable: str, key: str, environment: Mapping[str, str] = os.environ) -> str:
    if not (value := environment.get(variable, "").strip()):
        raise SettingsError(f"{key}: the environment variable {quoted(variable)} is not set, or is empty")
    return value


def headers_from(variables: Mapping[str, str], key: str, environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    headers = {name.lower(): secret(variable, key, environment) for name, variable in variables.items()}
    for name, value in headers.items():
        if not value.isprintable() or not value.isascii():
            raise SettingsError(f"{key}: the value for {quoted(name)} is not one line of ASCII")
    return headers
