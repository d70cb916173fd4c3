"""`schemaward serve`."""

import asyncio
import contextlib
import ipaddress
import resource
import sys
from argparse import Namespace
from functools import cache, partial
from pathlib import Path
from typing import Protocol

from msgspec.json import encode
from msgspec.structs import replace
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from ..client.shared_service import ensure_running
from ..config.addresses import is_loopback
from ..config.kinds import SettingsError
from ..config.locations import shared_settings_file, shared_socket, socket_path
from ..config.settings import Settings, load_settings, shared_settings
from ..doors.handover.door import Handovers
from ..doors.handover.opening import Remote
from ..doors.socket import openapi
from ..doors.socket.connection import Site
from ..doors.socket.dispatch import Handlers, deciding, on_request
from ..doors.socket.gauges import Gauges
from ..doors.socket.listener import Listener
from ..doors.socket.responses import JSON, Document
from ..doors.socket.sockets import tcp_listener, unix_listener
from ..doors.socket.web_pages import is_from_page
from ..gate.gate import Gate
from ..gate.readiness import Readiness
from ..shares.memory import Memory
from ..telemetry.log import Log
from ..upstream.endpoint import Endpoint, Surroundings
from .idle_exit import IdleExit
from .runtime import Reloads, interruption, run_with_workers
from .targets import endpoint_for

_MOST_CONNECTIONS, _MOST_SCRAPERS = 16_384, 64


class _Door(Protocol):
    async def start(self) -> None: ...

    async def stop(self) -> None: ...


def run(options: Namespace) -> int:
    if options.detach:
        with contextlib.closing(Log(sys.stderr)) as log:
            ensure_running(log, probe=True)
        print(shared_socket())
        return 0
    return run_with_workers(partial(_serve, options), sys.stderr)


async def _serve(options: Namespace, log: Log) -> int:
    interrupted = interruption()
    path = shared_socket() if options.shared else socket_path(options.socket)
    life, why = IdleExit(), "asked"
    async with contextlib.AsyncExitStack() as stack:
        say_ready = stack.enter_context(life.claimed()) if options.shared else None
        public = stack.enter_context(tcp_listener(options.listen, "MCP")) if options.listen else None
        reloads = Reloads(partial(_settings, options, public.getsockname()[:2] if public else None))
        unix = stack.enter_context(unix_listener(path, int(reloads.first.socket_mode, 8)))
        admin = options.admin_socket and stack.enter_context(unix_listener(options.admin_socket, 0o600))
        tcp = options.metrics and stack.enter_context(tcp_listener(options.metrics, "metrics"))
        gate = await stack.enter_async_context(Gate(reloads.first, log))
        gauges, readiness = Gauges(gate), Readiness(gate)
        probes: Handlers = {
            "metrics": on_request(lambda: Document(CONTENT_TYPE_PLAIN_0_0_4.encode(), gauges.exposition())),
            "health": on_request(gate.health),
            "ready": on_request(lambda: Document(JSON, encode(ready := readiness.now()), ready.status)),
        }
        described: Handlers = {"openapi": on_request(cache(lambda: Document(JSON, openapi.document())))}
        room = _room(gate.pool.size, reloads.first.listen.processes if public else 0) // (2 if public else 1)
        handovers = Handovers(gate, room // 2, _launchers_endpoint if options.shared else None)
        site = Site(gate, gate.memory, deciding(gate) | probes | described, handovers.take)
        private = Listener(site, unix, room, lambda: handovers.descriptors)
        listeners: list[_Door] = [private, handovers]
        prepare = None
        if admin:
            from ..doors.socket.admin import administering

            site = Site(gate, gate.memory, deciding(gate) | probes | described | administering(gate))
            listeners.insert(0, Listener(site, admin, _MOST_SCRAPERS))
        if public:
            from ..doors.gateway.listener import Gateway

            # Each connection from a host may need another, to its server.
            listeners.insert(0, mcp := Gateway(gate, readiness, public, reloads.first, room // 2))
            prepare, gauges.more = mcp.prepare, mcp.gauges
        if tcp:
            from_page = partial(is_from_page, options.metrics[0], is_loopback(tcp.getsockname()[0]))
            site = Site(gate, Memory(gate.memory.limit), probes, is_from_page=from_page)
            listeners.append(Listener(site, tcp, _MOST_SCRAPERS))
        facts = {"socket": str(path), "metrics_port": tcp and tcp.getsockname()[1], "workers": gate.pool.size}
        facts["listen_port"] = public.getsockname()[1] if public else None
        for listener in listeners:
            await listener.start()
        log("info", "ready", **facts, protections=gate.pool.protections)
        reloading = asyncio.create_task(reloads.apply_to(gate, prepare))
        if say_ready:
            say_ready()
            (living := asyncio.create_task(life.until_over(private, reloads))).add_done_callback(
                lambda _: interrupted.set()
            )
            await interrupted.wait()
            why = living.result() if living.done() else why
            living.cancel()
        await interrupted.wait()
        readiness.is_draining = True
        for listener in listeners:  # in turn, so that probes are answered for as long as calls are in flight
            await listener.stop()
        reloading.cancel()
    log("info", "stopped", why=why)
    return 0


def _settings(options: Namespace, listening_at: tuple[str, int] | None) -> Settings:
    if options.shared:
        return shared_settings()
    settings = load_settings(options.config, workers=options.workers, budget_ms=options.budget_ms)
    if not listening_at or settings.listen.public_url:
        return settings
    if ipaddress.ip_address(listening_at[0]).is_unspecified:
        raise SettingsError("listen.public_url: is needed to listen on every address, since it gives the allowed Host")
    host = f"[{options.listen[0]}]" if ":" in options.listen[0] else options.listen[0]
    public_url = f"{'https' if settings.listen.cert_file else 'http'}://{host}:{listening_at[1]}"
    return replace(settings, listen=replace(settings.listen, public_url=public_url))


def _launchers_endpoint(remote: Remote) -> Endpoint:
    if remote.settings_file != str(shared_settings_file()):
        raise SettingsError("the proxy has other settings than the service")
    around = Surroundings(remote.environment, Path(remote.folder), Path(remote.logins_folder))
    return endpoint_for(Namespace(**remote.options), shared_settings(), around)


def _room(workers: int, processes: int) -> int:
    """How many connections may be open, after raising the limit on descriptors as far as is useful."""
    spare = 64 + 8 * workers + 3 * processes + 2 * _MOST_SCRAPERS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_CONNECTIONS + spare
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(max(soft, wanted), hard), hard))
    return max(min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] - spare, _MOST_CONNECTIONS), 16)
