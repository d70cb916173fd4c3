"""The child of a launcher that must reach its remote server itself. It has no gate, and passes on only frames."""

import asyncio
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial

from ..api.calls import Party
from ..config.kinds import SettingsError
from ..config.locations import shared_settings_file
from ..config.settings import Limits, Settings, load_settings, shared_settings
from ..shares.account import Account
from ..shares.memory import Memory
from ..shares.turns import Turns
from ..telemetry.log import Log
from ..upstream.endpoint import Endpoint
from .targets import endpoint_for

_HOW_TO_REACH = frozenset({"url", "headers_env", "ca_file", "allow_http", "login"})


def own_settings(options: Namespace) -> Settings:
    """Beside a service, a proxy takes from settings only how to reach its server."""
    if options.shared and options.config in (None, shared_settings_file()):
        return shared_settings()
    settings = load_settings(options.config)
    if settings.policy or any(table.keys() - _HOW_TO_REACH for table in settings.servers.values()):
        flag, place = ("--shared", shared_settings_file()) if options.shared else ("--socket", "its settings")
        raise SettingsError(f"with {flag} the service's policy applies; move [policy] and [servers] to {place}")
    return settings


def bridge_for(options: Namespace) -> Callable[[], int]:
    """What the child runs. Raises SettingsError for whatever would keep it from starting."""
    from ..upstream.http_client import HttpClient
    from .runtime import run_with_workers

    settings = own_settings(options)
    HttpClient(endpoint := endpoint_for(options, settings), Log(None), interactive=True)
    return partial(run_with_workers, partial(_bridge, endpoint, settings.limits), sys.stderr)


async def _bridge(endpoint: Endpoint, limits: Limits, log: Log) -> int:
    from ..upstream.bridge import Bridge
    from ..upstream.http_client import HttpClient
    from ..upstream.lines import longest_line, standard_streams
    from ..upstream.remote import RemoteServer
    from .runtime import interruption

    account, cap = Account(Memory(limits.inflight_bytes, alone=True), Turns(), Party("")), longest_line(limits)
    interrupted, client = interruption(), HttpClient(endpoint, log, interactive=True)
    server = RemoteServer(client, cap, limits.request_ms / 1000, account, log)
    async with standard_streams(2 * cap, account) as service:
        endings = [asyncio.create_task(each) for each in (Bridge(service, server, account).run(), interrupted.wait())]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        await server.stop(0)
        await client.close()
    return 0
