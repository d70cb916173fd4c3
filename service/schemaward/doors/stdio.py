"""Relays between a host that has one stream of lines and one server, from the server's start to its end."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from ..protocol.messages import LISTEN
from ..relay.peer import ToHost
from ..relay.session import Session
from ..upstream.lines import EndlessLineError, Lines
from ..upstream.server_process import ServerProcess

_LAST_CHECKS_S = 15
_EXIT_S, _EXIT_WITH_OPEN_REQUESTS_S = 1.5, 10
_LAST_OUTPUT_S = 1.5
# What a session that is resumed does as soon as it runs.
FirstWork = Callable[[Session], Coroutine[Any, Any, None]]


def sender(host: Lines) -> Callable[[ToHost], None]:
    """On one stream, a cancelled request needs no word."""
    return lambda message: host.send(message.text) if message.text else None


async def relay(session: Session, host: Lines, interrupted: asyncio.Event, first: FirstWork | None = None) -> int:
    """The server's exit status; 0 if it had to be ended after the host's input did; 1 after a failure."""
    async with session.running() as output:
        if first:
            session.start(first(session))
        status = await _relay(session, host, output, interrupted)
    return 1 if session.has_failed else status


async def _relay(session: Session, host: Lines, output: asyncio.Task[bool], interrupted: asyncio.Event) -> int:
    server, first = session.server.upstream, asyncio.FIRST_COMPLETED
    reading, interrupt = session.start(_read_host(session, host)), session.start(interrupted.wait())
    await asyncio.wait([reading, output, interrupt], return_when=first)
    has_ended_first = output.done()
    grace_s = 0 if output.done() and not output.result() else _EXIT_S
    if reading.done():
        await asyncio.wait(
            [session.start(session.host.inbox.settle(_LAST_CHECKS_S)), output, interrupt], return_when=first
        )
        if any(each.method != LISTEN for each in session.host.requests.open.values()):
            grace_s = _EXIT_WITH_OPEN_REQUESTS_S
    stopping = session.start(server.stop(grace_s))
    await asyncio.wait([stopping, interrupt], return_when=first)
    by_itself = stopping.result() if stopping.done() else await server.stop(0)
    await asyncio.wait([output, stopping], timeout=_LAST_OUTPUT_S)
    for request in list(session.host.requests.sent.values()):
        # Claude Code restarts a server that does not know this method only if it ends with no answer to it.
        if request.method == "server/discover":
            session.host.close(request)
    reason = "the server has ended"
    has_failed = by_itself and not interrupt.done() and not session.has_heard_server
    if has_failed and isinstance(server, ServerProcess) and (server.status or has_ended_first):
        reason = f"{reason}, with exit status {server.status}. {server.account()}".removesuffix(". ")
        for log in {session.door.log, session.gate.log}:
            log("error", "server_failed", server=session.account.party.server, message=reason)
        # A host shows the error that answers its greeting, and may have yet to send that.
        session.server.ended, asked = reason, session.start(session.host.has_asked.wait())
        await asyncio.wait([reading, interrupt, asked], timeout=_EXIT_S, return_when=first)
    session.server_lost(reason, for_good=True)
    if not interrupt.done():
        await session.server.inbox.settle(_LAST_CHECKS_S)
        await session.host.inbox.settle(_LAST_OUTPUT_S)
    endless = [side for side, pump in (("host", reading), ("server", output)) if pump.done() and not pump.result()]
    for side in endless:
        session.log("error", "endless_line", sender=side)
    return 1 if endless else server.status if by_itself or interrupted.is_set() else 0


async def _read_host(session: Session, host: Lines) -> bool:
    """False if an endless line ended it."""
    server = session.server.upstream
    try:
        async for incoming in host:
            await session.from_host(incoming)
            del incoming
            await host.drain()
            if server.backed_up:
                await server.drain()
    except EndlessLineError:
        return False
    return True
