"""`schemaward proxy`."""

import asyncio
import contextlib
import secrets
import sys
from argparse import Namespace
from functools import partial

from ..config.kinds import SettingsError
from ..config.locations import socket_path
from ..config.settings import load_settings
from ..gate.gate import Gate
from ..proxy.gate_client import GateClient
from ..proxy.session import StdioSession
from ..telemetry.log import Log
from ..transport.lines import longest_line, standard_streams
from .runtime import Reloads, interruption, run_with_workers
from .targets import connected, default_name, settings_for_target

_HOW_TO_REACH = frozenset({"url", "headers_env", "ca_file", "allow_http", "login"})


def run(options: Namespace) -> int:
    return run_with_workers(partial(_proxy, options), sys.stderr)


async def _proxy(options: Namespace, log: Log) -> int:
    interrupted = interruption()
    reloads = Reloads(
        partial(load_settings, options.config) if options.socket else partial(settings_for_target, options)
    )
    settings, label = reloads.first, options.name or default_name(options)
    has_policy = settings.policy or any(table.keys() - _HOW_TO_REACH for table in settings.servers.values())
    if options.socket and has_policy:
        raise SettingsError("with --socket the service's policy applies; move [policy] and [servers] to its settings")
    if options.socket and ":" not in label:
        # Two hosts may run the same server, and be shown different tools.
        label += f":{secrets.token_hex(6)}"
    cap = longest_line(settings.limits)
    async with contextlib.AsyncExitStack() as stack:
        host = await stack.enter_async_context(standard_streams(cap))
        server = await stack.enter_async_context(connected(options, settings, log))
        gate: Gate | GateClient
        if options.socket:
            gate = await stack.enter_async_context(GateClient(socket_path(options.socket), label, log))
        else:
            gate = await stack.enter_async_context(Gate(settings, log, alone=True))
        session = StdioSession(label, settings.limits, host, server, gate, log)
        if isinstance(gate, Gate):
            reloading = reloads.apply_to(gate, lambda settings: partial(session.reconfigure, settings.limits))
            stack.callback(asyncio.create_task(reloading).cancel)
        log("info", "ready", server=label)
        return await session.run(interrupted)
