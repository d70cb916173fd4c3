"""Stops the gateway in an order that loses no request, even behind a balancer that asks no `/readyz`.

A balancer may try another replica only if its connection was refused. So whatever has been let in is served.
"""

import asyncio
from collections.abc import Callable
from time import monotonic

from .sessions import Sessions
from .web_server import WebServer

_LOOK_S, _QUIET_S, _LAST_WORDS_S = 0.02, 1, 1


async def drain(server: WebServer, sessions: Sessions, drain_s: float) -> int:
    """Returns how many requests had to be cut short."""
    began = monotonic()
    served, used_at = server.served, began if server.has_connections else began - _QUIET_S

    def is_busy() -> bool:
        return server.is_busy or any(each.is_awaited for each in sessions.open.values())

    def is_in_use() -> bool:
        nonlocal served, used_at
        if served != server.served:
            served, used_at = server.served, monotonic()
        return is_busy() or monotonic() < used_at + _QUIET_S

    async def wait_while(condition: Callable[[], bool], until: float) -> None:
        while condition() and monotonic() < until:
            for session in sessions.open.values():
                session.end_lasting_streams()
            await asyncio.sleep(_LOOK_S)

    server.retire_connections()
    # Word that we are not ready takes time to spread, and a call in flight may need its form's answer.
    await wait_while(is_in_use, began + drain_s / 3)
    await server.close_port()
    # To close a kept-alive connection would race with its next request, so it is left to be used up or to go quiet.
    await wait_while(lambda: is_in_use() and (is_busy() or server.has_connections), began + drain_s)
    unfinished = sessions.stop()
    server.close_idle_connections()
    await wait_while(lambda: server.is_busy or server.has_connections, monotonic() + _LAST_WORDS_S)
    await server.stop()
    return unfinished
