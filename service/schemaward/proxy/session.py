"""Runs the relay from the server's start to its end."""

import asyncio
import contextlib

from ..mcp.peer import Peer
from ..mcp.relay import Relay
from ..telemetry.log import Log
from ..transport.lines import EndlessLineError
from ..transport.server_process import ServerProcess

_LAST_CHECKS_S = 15
_EXIT_S, _EXIT_WITH_OPEN_REQUESTS_S = 1.5, 10
_LAST_OUTPUT_S = 1


async def relay_until_done(relay: Relay, server: ServerProcess, interrupted: asyncio.Event, log: Log) -> int:
    """The server's exit status; 0 if it had to be ended after the host's input did, and 1 after an endless line."""
    host_pump = asyncio.create_task(_pump(relay, relay.host, log))
    server_pump = asyncio.create_task(_pump(relay, relay.server, log))
    watch = asyncio.create_task(relay.tools.watch())
    interrupt = asyncio.create_task(interrupted.wait())
    server_ends = [server_pump, server.exited, interrupt]
    await asyncio.wait([host_pump, *server_ends], return_when=asyncio.FIRST_COMPLETED)
    grace_s = _EXIT_S
    if host_pump.done():
        last_checks = asyncio.create_task(relay.host.settle(_LAST_CHECKS_S))
        await asyncio.wait([last_checks, *server_ends], return_when=asyncio.FIRST_COMPLETED)
        if any(each.method != "subscriptions/listen" for each in relay.host.requests.entries.values()):
            grace_s = _EXIT_WITH_OPEN_REQUESTS_S
    server.lines.close()
    if not server_pump.done() or server_pump.result():
        await asyncio.wait([server.exited, interrupt], timeout=grace_s, return_when=asyncio.FIRST_COMPLETED)
    by_itself = await server.stop(0)
    await asyncio.wait([server_pump], timeout=_LAST_OUTPUT_S)
    relay.fail_open_requests("the server has ended", for_good=True)
    if not interrupt.done():
        await relay.server.settle(_LAST_CHECKS_S)
        await relay.host.settle(_LAST_OUTPUT_S)
    endless = any(pump.done() and not pump.result() for pump in (host_pump, server_pump))
    for task in (host_pump, server_pump, watch, interrupt):
        task.cancel()
    return 1 if endless else server.status if by_itself or interrupted.is_set() else 0


async def _pump(relay: Relay, peer: Peer, log: Log) -> bool:
    """False if an endless line ended it."""
    is_host = peer is relay.host
    with contextlib.suppress(EndlessLineError):
        await peer.pump(*((relay.from_host, relay.server.lines) if is_host else (relay.from_server, relay.host.lines)))
        return True
    log("error", "endless_line", sender="host" if is_host else "server")
    return False
