"""`schemaward proxy`."""

import asyncio
import contextlib
import os
import secrets
import sys
from argparse import Namespace
from functools import partial

from ..config.locations import socket_path
from ..config.settings import SettingsError, load_settings
from ..gate.gate import Gate
from ..proxy.gate_client import GateClient
from ..proxy.session import StdioSession
from ..telemetry.log import Log
from ..transport.lines import longest_line, standard_streams
from ..transport.server_process import started
from .runtime import Reloads, interruption, name_of_command, run_with_workers, settings_for_command


def run(options: Namespace) -> int:
    return run_with_workers(partial(_proxy, options), sys.stderr)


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
        server = await stack.enter_async_context(started(options.server_command, os.environ, cap))
        gate: Gate | GateClient
        if options.socket:
            gate = await stack.enter_async_context(GateClient(socket_path(options.socket), label, log))
        else:
            gate = await stack.enter_async_context(Gate(settings, log, alone=True))
        session = StdioSession(label, settings.limits, host, server, gate, log)
        if isinstance(gate, Gate):
            reloading = reloads.apply_to(gate, lambda settings: session.reconfigure(settings.limits))
            stack.callback(asyncio.create_task(reloading).cancel)
        log("info", "ready", server=label)
        return await session.run(interrupted)
