"""`schemaward proxy`."""

import asyncio
import contextlib
import secrets
import sys
from argparse import Namespace
from collections.abc import AsyncIterator
from functools import partial

from ..api.calls import Call
from ..api.errors import UnreachableError
from ..client.async_connections import AsyncConnections
from ..config.locations import socket_path
from ..config.settings import Settings, SettingsError, load_settings
from ..gate.gate import Gate
from ..mcp.relay import Relay
from ..proxy.gate_client import GateClient
from ..proxy.session import relay_until_done
from ..telemetry.log import Log
from ..transport.lines import longest_line, standard_streams
from ..transport.server_process import started
from .runtime import Reloads, interruption, name_of_command, run_with_workers, settings_for_command

_SERVICE_S, _FAREWELL_S = 60, 1


def run(options: Namespace) -> int:
    return run_with_workers(partial(_proxy, options), options, sys.stderr)


async def _proxy(options: Namespace, log: Log) -> int:
    interrupted = interruption()
    reloads = Reloads(
        partial(load_settings, options.config) if options.socket else partial(settings_for_command, options)
    )
    settings, label = reloads.first, options.name or name_of_command(options.server_command)
    if options.socket and (settings.policy or settings.servers):
        raise SettingsError("with --socket the service's policy applies; move [policy] and [servers] to its settings")
    if options.socket and ":" not in label:
        # Two hosts may run the same server, and be shown different tools.
        label += f":{secrets.token_hex(6)}"
    cap = longest_line(settings.limits)
    async with contextlib.AsyncExitStack() as stack:
        host = await stack.enter_async_context(standard_streams(cap))
        server = await stack.enter_async_context(started(options.server_command, options.environment, cap))
        asker: Gate | AsyncConnections
        if options.socket:
            asker = await stack.enter_async_context(_service(options.socket, label))
        else:
            asker = await stack.enter_async_context(Gate(settings, log, alone=True))
        door = GateClient(label, asker.ask, log)
        stack.callback(asyncio.create_task(door.knock()).cancel)
        relay = Relay(host, server.lines, door, settings.limits, log)
        if isinstance(asker, Gate):
            stack.callback(asyncio.create_task(reloads.apply_to(asker, partial(_reloaded, relay))).cancel)
        log("info", "ready", server=label)
        return await relay_until_done(relay, server, interrupted, log)


def _reloaded(relay: Relay, settings: Settings) -> None:
    relay.tools.limits = settings.limits
    relay.host.lines.cap = relay.server.lines.cap = longest_line(settings.limits)
    relay.announce_change()


@contextlib.asynccontextmanager
async def _service(socket: str, label: str) -> AsyncIterator[AsyncConnections]:
    with contextlib.closing(AsyncConnections(socket_path(socket), _SERVICE_S)) as connections:
        try:
            yield connections
        finally:
            with contextlib.suppress(UnreachableError, TimeoutError):
                await asyncio.wait_for(connections.ask(Call("forget", label), b""), _FAREWELL_S)
