"""A proxy with its own workers, and so its own gate and relay."""

import asyncio
import contextlib
import secrets
import signal
import sys
from argparse import Namespace
from functools import partial

from ..api.calls import Party, server_of
from ..config.settings import Settings
from ..doors import stdio
from ..gate.gate import Gate
from ..relay.context import Door
from ..relay.session import Session
from ..shares.account import Account
from ..shares.memory import Memory
from ..shares.turns import Turns
from ..telemetry.log import Log
from ..upstream.lines import longest_line, standard_streams
from ..upstream.server_process import ServerProcess
from .runtime import Reloads, interruption, run_with_workers
from .targets import connected, default_name, settings_for_target


def run(options: Namespace, environment: dict[str, str]) -> int:
    """Raises ServerError, with the host's streams untouched, if the server cannot be started."""
    return run_with_workers(partial(_proxy, options, environment), sys.stderr)


async def _proxy(options: Namespace, environment: dict[str, str], log: Log) -> int:
    interrupted, reloads = interruption(), Reloads(partial(settings_for_target, options))
    settings, label = reloads.first, options.name or default_name(options)
    memory = Memory(settings.limits.inflight_bytes, alone=True)
    account = Account(memory, Turns(), Party(server_of(label)))

    def adopt(settings: Settings) -> None:
        session.limits, memory.limit = settings.limits, settings.limits.inflight_bytes
        host.cap = server.cap = longest_line(settings.limits)

    async with contextlib.AsyncExitStack() as stack:
        server = await stack.enter_async_context(connected(options, settings, account, log, environment))
        if isinstance(server, ServerProcess):
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, server.pass_signal, number)
        host = await stack.enter_async_context(standard_streams(longest_line(settings.limits), account))
        gate = await stack.enter_async_context(Gate(settings, log, alone=True))
        stack.callback(asyncio.create_task(reloads.apply_to(gate, lambda new: partial(adopt, new))).cancel)
        door = Door(
            stdio.sender(host),
            log,
            host.drain,
            named_view=label if ":" in label else None,
            is_remote_behind_stdio=not options.server_command,
            run=secrets.token_hex(8),
        )
        session = Session(label, gate, account, server, door)
        log("info", "ready", server=label)
        return await stdio.relay(session, host, interrupted)
