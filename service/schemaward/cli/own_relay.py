"""A proxy that runs the relay itself: with its own workers, with `--socket`, or where it cannot hand over."""

import asyncio
import contextlib
import os
import secrets
import sys
from argparse import Namespace
from functools import partial

from ..api.calls import Party, server_of
from ..api.errors import SchemawardError, ServerError
from ..client.shared_service import ensure_running
from ..config.kinds import SettingsError
from ..config.locations import shared_settings_file, shared_socket, socket_path
from ..config.settings import Settings, load_settings, shared_settings
from ..doors import stdio
from ..launcher.child import Child
from ..relay.gate_client import GateClient
from ..relay.session import GateDoor, Session
from ..shares.account import Account
from ..shares.memory import Memory
from ..shares.turns import Turns
from ..telemetry.log import Log
from ..upstream.lines import longest_line, open_lines, standard_streams
from ..upstream.server_process import ServerProcess
from ..upstream.upstream import Upstream
from .runtime import Reloads, interruption, run_with_workers
from .targets import connected, default_name, settings_for_target

_HOW_TO_REACH = frozenset({"url", "headers_env", "ca_file", "allow_http", "login"})


def run(options: Namespace, environment: dict[str, str], child: Child | None) -> int:
    """`child` is the server, if a launcher has started it."""
    return run_with_workers(partial(_proxy, options, environment, child), sys.stderr)


async def _proxy(options: Namespace, environment: dict[str, str], child: Child | None, log: Log) -> int:
    interrupted = interruption()
    has_service = options.socket or options.shared
    # What keeps the session from starting. `protect`'s user never types this command, so the host must be told.
    fault: SchemawardError | None = None
    told = (ServerError, SettingsError) if options.shared else (ServerError,)
    try:
        reloads = Reloads(partial(_own_settings if has_service else settings_for_target, options))
    except told as error:
        fault, reloads = error, Reloads(Settings)
    settings, label = reloads.first, options.name or default_name(options)
    if has_service and ":" not in label:
        # Two hosts may run the same server, and be shown different tools.
        label += f":{secrets.token_hex(6)}"
    limits = settings.limits
    memory = Memory(limits.inflight_bytes, alone=True)
    account = Account(memory, Turns(), Party(server_of(label)))
    is_typed_in = os.isatty(0)
    async with contextlib.AsyncExitStack() as stack:
        host = await stack.enter_async_context(standard_streams(longest_line(limits), account))
        server: Upstream
        if child:
            server = await _adopted(child, host.cap, account)
        elif not fault:
            try:
                server = await stack.enter_async_context(connected(options, settings, account, log, environment))
            except told as error:
                fault = error
        if fault:
            print(f"schemaward: {fault}", file=sys.stderr, flush=True)
            if not is_typed_in:
                await stdio.refuse_all(host, account, str(fault), interrupted)
            return 2
        gate: GateDoor
        if has_service:
            path = shared_socket() if options.shared else socket_path(options.socket)
            start = partial(ensure_running, log) if options.shared else None
            gate = await stack.enter_async_context(GateClient(path, label, log, start))
        else:
            from ..gate.gate import Gate

            def adopt(settings: Settings) -> None:
                session.limits, memory.limit = settings.limits, settings.limits.inflight_bytes
                host.cap = server.cap = longest_line(settings.limits)

            gate = own = await stack.enter_async_context(Gate(settings, log, alone=True))
            stack.callback(asyncio.create_task(reloads.apply_to(own, lambda new: partial(adopt, new))).cancel)
        session = Session(label, limits, account, gate, server, stdio.sender(host), log)
        session.tools.logs_refusals = has_service
        session.server.only_seems_local = not options.server_command
        log("info", "ready", server=label)
        return await stdio.relay(session, host, interrupted)


async def _adopted(child: Child, cap: int, account: Account) -> ServerProcess:
    pipes = os.fdopen(child.output, "rb", 0), os.fdopen(os.dup(child.input), "wb", 0)
    child.close_input()
    return ServerProcess.of_child(child.pid, child.wait, await open_lines(*pipes, cap, account, of_server=True))


def _own_settings(options: Namespace) -> Settings:
    """Beside a service, the proxy takes from settings only its limits and how to reach its server."""
    if options.shared and options.config in (None, shared_settings_file()):
        return shared_settings()
    settings = load_settings(options.config)
    if settings.policy or any(table.keys() - _HOW_TO_REACH for table in settings.servers.values()):
        flag, place = ("--shared", shared_settings_file()) if options.shared else ("--socket", "its settings")
        raise SettingsError(f"with {flag} the service's policy applies; move [policy] and [servers] to {place}")
    return settings
