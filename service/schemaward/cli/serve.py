"""`schemaward serve`."""

import asyncio
import contextlib
import resource
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from ..api.calls import ROUTES
from ..config.locations import socket_path
from ..config.settings import load_settings
from ..gate.gate import Gate
from ..http import openapi
from ..http.body_budget import BodyBudget
from ..http.connection import Site
from ..http.gauges import Gauges
from ..http.listener import Listener
from ..http.responses import JSON, Document
from ..http.sockets import tcp_listener, unix_listener
from ..telemetry.log import Log
from .runtime import Reloads, interruption, run_with_workers

_MOST_CONNECTIONS, _MOST_SCRAPERS = 16_384, 64


def run(options: Namespace) -> int:
    return run_with_workers(partial(_serve, options), sys.stderr)


async def _serve(options: Namespace, log: Log) -> int:
    interrupted = interruption()
    reloads = Reloads(partial(load_settings, options.config, workers=options.workers, budget_ms=options.budget_ms))
    path = socket_path(options.socket)
    async with contextlib.AsyncExitStack() as stack:
        unix = stack.enter_context(unix_listener(path, int(reloads.first.socket_mode, 8)))
        tcp = options.metrics and stack.enter_context(tcp_listener(*options.metrics))
        gate = await stack.enter_async_context(Gate(reloads.first, log))
        body_budget = BodyBudget()
        gauges = Gauges(gate, body_budget)
        documents: dict[str, Callable[[], Document]] = {
            "metrics": lambda: Document(CONTENT_TYPE_PLAIN_0_0_4.encode(), gauges.exposition()),
            "openapi": cache(lambda: Document(JSON, openapi.document())),
        }
        listeners = [Listener(Site(gate, body_budget, frozenset(ROUTES), documents), unix, _room(gate.pool.size))]
        if tcp:
            listeners.append(
                Listener(Site(gate, BodyBudget(), frozenset(("metrics", "health")), documents), tcp, _MOST_SCRAPERS)
            )
        facts = {"socket": str(path), "metrics_port": tcp and tcp.getsockname()[1], "workers": gate.pool.size}
        for listener in listeners:
            await listener.start()
        log("info", "ready", **facts, protections=gate.pool.protections)
        reloading = asyncio.create_task(reloads.apply_to(gate))
        await interrupted.wait()
        await asyncio.gather(*(listener.stop() for listener in listeners))
        reloading.cancel()
    log("info", "stopped")
    return 0


def _room(workers: int) -> int:
    """How many connections may be open, after raising the limit on descriptors as far as is useful."""
    spare = 64 + 8 * workers + _MOST_SCRAPERS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_CONNECTIONS + spare
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(max(soft, wanted), hard), hard))
    return max(min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] - spare, _MOST_CONNECTIONS), 16)
