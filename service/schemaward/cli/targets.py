"""Works out, from the command line and the settings, which server is meant, what it is called and how it is reached."""

import hashlib
import os
import re
from argparse import Namespace
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from ..api.calls import server_of
from ..config.addresses import check_url, origin_of
from ..config.kinds import SettingsError
from ..config.network import Connection, check_header_name, headers_from, secret
from ..config.settings import Settings, load_settings, shared_settings, table_name
from ..confine.confinement import wanted_by
from ..shares.account import Account
from ..telemetry.log import Log
from ..upstream.endpoint import Endpoint, Surroundings
from ..upstream.lines import longest_line
from ..upstream.server_process import started
from ..upstream.upstream import Upstream


def name_from(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text)[:100] or "server"


def _given_url(options: Namespace, environment: Mapping[str, str] = os.environ) -> str | None:
    url: str | None = secret(options.url_env, "--url-env", environment) if options.url_env else options.url
    if url is not None:
        check_url(url, "--url", allow_http=True)
    return url


def default_name(options: Namespace, environment: Mapping[str, str] = os.environ) -> str:
    """The hash keeps two servers that `npx` runs, or that share a host, from sharing a quarantine."""
    url = _given_url(options, environment)
    words = [url] if url else options.server_command
    title = urlsplit(url).hostname if url else Path(words[0]).name
    return f"{name_from(title or '')}-{hashlib.sha256(os.fsencode(chr(0).join(words))).hexdigest()[:8]}"


def settings_for_target(options: Namespace) -> Settings:
    """A default name changes with the command's spelling, and a block or pin must not lapse over that in silence."""
    settings = load_settings(options.config)
    if settings.servers and not options.name and (name := default_name(options)) not in settings.servers:
        raise SettingsError(f"the settings have [servers] tables, but none for {name}; choose one with --name")
    return settings


def endpoint_for(options: Namespace, settings: Settings, around: Surroundings | None = None) -> Endpoint:
    around = around or Surroundings.own()
    environment = around.environment
    name = server_of(options.name or default_name(options, environment))
    connection, where = settings.connections().get(name, Connection()), table_name(name)
    if getattr(options, "shared", False) and not connection.login:
        connection = _with_shared_login(connection, name)
    if (url := _given_url(options, environment) or connection.url) is None:
        raise SettingsError(f"the settings have no url in [{where}]; give --config, or --url")
    allow_http = options.allow_http or connection.allow_http
    check_url(url, "--url", allow_http=allow_http, permit="pass --allow-http")
    if (connection.headers_env or connection.login) and origin_of(connection.url or "") != origin_of(url):
        raise SettingsError(f"{where}: its credentials are for {origin_of(connection.url or '')}, not {origin_of(url)}")
    for header, _ in options.header_env:
        check_header_name(header, "--header-env")
    given = {
        header: variable
        for header, variable in options.header_env
        if not options.skip_empty_headers or environment.get(variable, "").strip()
    }
    headers = headers_from(given, "--header-env", environment)
    if options.bearer_env:
        token = headers_from({"authorization": options.bearer_env}, "--bearer-env", environment)["authorization"]
        headers["authorization"] = f"Bearer {token}"
    connection = replace(connection, url=url, ca_file=options.ca_file or connection.ca_file, allow_http=allow_http)
    endpoint = Endpoint.of(connection, name, around)
    return replace(endpoint, headers=endpoint.headers | headers, name=name if options.name else None)


def _with_shared_login(connection: Connection, name: str) -> Connection:
    shared = shared_settings().connections().get(name, Connection())
    if not shared.login or origin_of(connection.url or shared.url or "") != origin_of(shared.url or ""):
        return connection
    return replace(connection, url=connection.url or shared.url, login=shared.login)


@asynccontextmanager
async def connected(
    options: Namespace, settings: Settings, account: Account, log: Log, environment: Mapping[str, str] = os.environ
) -> AsyncIterator[Upstream]:
    cap = longest_line(settings.limits)
    if options.server_command:
        if wanted := wanted_by(options, account.party.server) if getattr(options, "confine", False) else None:
            wanted.secrets += filter(None, [settings.state_dir])
        async with started(options.server_command, environment, cap, account, wanted) as process:
            yield process
        return
    # A stdio proxy starts without these.
    from ..upstream.http_client import HttpClient
    from ..upstream.remote import RemoteServer

    client = HttpClient(endpoint_for(options, settings), log, interactive=True)
    server = RemoteServer(client, cap, settings.limits.request_ms / 1000, account, log)
    try:
        yield server
    finally:
        await server.stop(0)
        await client.close()
