"""Runs the gateway's application on uvicorn, with the bounds on connections that uvicorn leaves to others."""

import asyncio
import select
import socket
import ssl
import struct
import sys
from array import array
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import uvicorn
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from schemaward_inspect.text import shown

from ...config.kinds import SettingsError
from ...config.network import Listen

_LONGEST_HEAD = 1 << 16
_HEAD_S = 10
_KEEP_ALIVE_S = 75
_MOST_PIPELINED = 16
_SO_ATTACH_FILTER, _HANDSHAKE_S = 26, 0.05
# Classic BPF over a TCP header: load the flags, and drop the packet if SYN is among them.
_DROP_SYN = ((0x30, 0, 0, 13), (0x45, 0, 1, 0x02), (0x06, 0, 0, 0), (0x06, 0, 0, 0xFFFFFFFF))


class Connection(HttpToolsProtocol):
    """It is in each request's scope, so that an exchange can hear of its end, or end it, without a task for that."""

    # Those that are owed nothing, oldest first, and how many connections there may be in all.
    idle: dict["Connection", None] = {}  # noqa: RUF012
    most = 1024

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.on_close: Callable[[], None] | None = None
        # Requests with a later one behind them. uvicorn tells only the last that the host has gone.
        self._followed: deque[RequestResponseCycle] = deque()
        self._head_bytes = 0
        self._head_timer: asyncio.TimerHandle | None = self.loop.call_later(_HEAD_S, transport.abort)
        self.idle[self] = None
        if len(self.connections) > self.most:
            oldest = next(iter(self.idle))
            del self.idle[oldest]
            oldest.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.idle.pop(self, None)
        self._stop_timer()
        for cycle in self._followed:
            cycle.disconnected = True
        if self.on_close:
            self.on_close()

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(b"")  # it stops the keep-alive timer
        try:
            try:
                self.parser.feed_data(data)
            except HttpParserUpgrade as upgrade:
                self._ignore_upgrade(data[upgrade.args[0] :])
        except (HttpParserError, HttpParserUpgrade):
            self.send_400_response("Invalid HTTP request received.")
        if self._head_bytes > _LONGEST_HEAD:
            self.transport.abort()
        elif self._head_bytes and not self._head_timer and self in self.idle:
            self._head_timer = self.loop.call_later(_HEAD_S, self.transport.abort)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        if (
            len(self.pipeline) >= _MOST_PIPELINED
            or sum(len(name) + len(value) for name, value in self.headers) > _LONGEST_HEAD
        ):
            raise ValueError("too much")
        self._head_bytes = 0
        self._stop_timer()
        self.idle.pop(self, None)
        if self.cycle and not self.cycle.response_complete:
            self._followed.append(self.cycle)
        self.scope["connection"] = self  # type: ignore[typeddict-unknown-key]
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _ignore_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 on plain http, and the parser would take the body for the new protocol."""
        line = b"%b %b HTTP/%b" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        kept = (b"%b: %b" % each for each in self.headers if each[0] != b"upgrade")
        self.parser = HttpRequestParser(self)
        self.parser.feed_data(b"\r\n".join((line, *kept, b"", rest)))

    def on_response_complete(self) -> None:
        if self._followed:
            self._followed.popleft()
        if not self.pipeline and not self.transport.is_closing():
            self.idle[self] = None
        super().on_response_complete()

    def _stop_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None


class WebServer(uvicorn.Server):
    def __init__(
        self, app: Callable[..., Awaitable[None]], sock: socket.socket, listen: Listen, most_connections: int
    ) -> None:
        Connection.most = most_connections
        options: dict[str, Any] = {
            "access_log": False,
            "server_header": False,
            "date_header": False,
            "proxy_headers": False,
        }
        config = uvicorn.Config(
            app,
            http=Connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="critical",
            timeout_keep_alive=_KEEP_ALIVE_S,
            **options,
        )
        config.load()
        config.ssl = self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH) if listen.cert_file else None
        super().__init__(config)
        self._socket = sock
        self.load_certificate(listen)

    def load_certificate(self, listen: Listen) -> None:
        """A renewed one serves from the next connection on."""
        if self._tls and listen.cert_file:
            try:
                for context in (ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), self._tls):  # try it first
                    context.load_cert_chain(listen.cert_file, listen.key_file, password="")
            except OSError as error:
                raise SettingsError(
                    f"listen.cert_file or key_file: {shown(listen.cert_file, 300)}: {error.strerror}"
                ) from None

    async def start(self) -> None:
        self._serving = asyncio.create_task(self.serve([self._socket]))
        while not self.started:
            if self._serving.done():
                return await self._serving
            await asyncio.sleep(0.002)
        return None

    @property
    def served(self) -> int:
        return self.server_state.total_requests

    @property
    def is_busy(self) -> bool:
        return bool(self.server_state.tasks)

    @property
    def has_connections(self) -> bool:
        return bool(self.server_state.connections)

    def retire_connections(self) -> None:
        """From now on each response says that it is its connection's last."""
        self.server_state.lame_duck = True
        for connection in self.server_state.connections:
            connection.retire(0)

    async def close_port(self) -> None:
        """Closing resets each connection that is not yet accepted, though its request may have been sent.

        So on Linux none may begin for a moment before. One that tries is refused when it tries again, a second later.
        """
        if sys.platform == "linux":
            program = array("B", b"".join(struct.pack("HBBI", *each) for each in _DROP_SYN))
            with suppress(OSError):  # some sandboxes have no filters
                where = struct.pack("HP", len(_DROP_SYN), program.buffer_info()[0])
                self._socket.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, where)
                await asyncio.sleep(_HANDSHAKE_S)
        (waiting := select.poll()).register(self._socket, select.POLLIN)
        for _ in range(self.config.backlog):
            if not waiting.poll(0):
                break
            await asyncio.sleep(0)
        for server in self.servers:
            server.close()
        self._socket.close()
        await asyncio.sleep(0)  # the last that was accepted is then among the connections

    def close_idle_connections(self) -> None:
        for connection in list(self.server_state.connections):
            connection.shutdown()

    async def stop(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        for task in (tasks := [self._serving, *self.server_state.tasks]):
            task.cancel()
        await asyncio.wait(tasks)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the service has its own handlers
