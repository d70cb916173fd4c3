"""The gateway as `serve` sees it: something to configure, start and stop."""

import asyncio
import gc
import socket
from collections.abc import Callable

from ...config.addresses import is_loopback
from ...config.settings import Settings
from ...gate.gate import Gate
from ...gate.readiness import Readiness
from .app import App
from .drain import drain
from .privacy import hide_process
from .web_server import WebServer


class Gateway:
    def __init__(
        self, gate: Gate, readiness: Readiness, sock: socket.socket, settings: Settings, most_connections: int
    ) -> None:
        hide_process()
        # Calls in flight have hundreds of objects each, which the collector would otherwise walk again and again.
        gc.freeze()
        # An ended session is a cycle in an older generation, so those are collected soon after the youngest.
        gc.set_threshold(50_000, 1, 1)
        self._log = gate.log
        self._app = App(gate, readiness, on_loopback=is_loopback(sock.getsockname()[0]))
        self.gauges = self._app.gauges
        self._server = WebServer(self._app, sock, settings.listen, most_connections)
        self._app.prepare(settings)()

    def prepare(self, settings: Settings) -> Callable[[], None]:
        """Raises SettingsError, or returns what puts these settings in force."""
        adopt = self._app.prepare(settings)
        self._server.load_certificate(settings.listen)
        return adopt

    async def start(self) -> None:
        self._tending = asyncio.create_task(self._app.sessions.tend())
        await self._server.start()

    async def stop(self) -> None:
        """Calls in flight are finished, and every server's process is ended."""
        sessions = self._app.sessions
        if unfinished := await drain(self._server, sessions, sessions.listen.drain_s):
            self._log("warning", "drain_cut_short", requests=unfinished, limit="listen.drain_s")
        await sessions.close_all()
        self._tending.cancel()
        await asyncio.wait([self._tending])
