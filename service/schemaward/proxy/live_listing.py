"""Lists a live server's tools."""

from contextlib import closing
from importlib.metadata import version

from ..api.errors import ServerError
from ..config.settings import Limits
from ..mcp.lister import Lister
from ..telemetry.log import Log
from ..upstream.upstream import Upstream
from .bridge import Bridge

_EXIT_S = 1.5


async def list_live(server: Upstream, limits: Limits) -> bytes:
    lister = Lister(limits, version("schemaward"))
    with closing(Bridge(lister, server, Log(None))) as bridge:
        bridge.running.add_done_callback(lambda _: bridge.server_ended("the server ended before it listed its tools"))
        bridge.driver.apply(lister.start())
        await bridge.driver.until(lambda: lister.outcome is not None)
        had_ended = bridge.running.done()
        by_itself = await server.stop(_EXIT_S)
    if isinstance(lister.outcome, bytes):
        return lister.outcome
    raise ServerError(f"{lister.outcome}" + (f", with exit status {server.status}" if had_ended and by_itself else ""))
