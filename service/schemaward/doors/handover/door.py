"""Takes upgraded connections, runs a session on each, and lets them all go when the service stops."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from ...api.calls import Call, Party, server_of
from ...api.errors import SchemawardError
from ...api.handover import frame
from ...gate.gate import Gate
from ...protocol.messages import encoded
from ...relay.peer import ToHost
from ...relay.session import Session
from ...upstream.lines import longest_line, socket_lines
from ...upstream.upstream import Outgoing, Upstream
from .. import stdio
from . import guarded
from .channel import Channel, SessionLog
from .opening import HandoverError, Opening, read_opening
from .piped import piped
from .remote import FindEndpoint, check_is_beside_us, reached
from .resuming import State

if TYPE_CHECKING:
    from ...upstream.remote import RemoteServer

_LEAVING_S, _LAST_BYTES_S = 10, 5
_DESCRIPTORS_EACH = 5


class Handovers:
    """Only a user's own service has `find_endpoint`, and so reaches remote servers."""

    def __init__(self, gate: Gate, most_descriptors: int, find_endpoint: FindEndpoint | None) -> None:
        self.gate, self.find_endpoint, self._most = gate, find_endpoint, most_descriptors
        self.is_stopping = False
        self._open: dict[asyncio.Task[None], _Handover] = {}

    @property
    def descriptors(self) -> int:
        return _DESCRIPTORS_EACH * len(self._open)

    def take(self, descriptor: int) -> bool:
        if self.is_stopping or self.descriptors >= self._most:
            return False
        handover = _Handover(self, socket.socket(fileno=os.dup(descriptor)))
        self._open[task := asyncio.create_task(handover.run())] = handover
        task.add_done_callback(self._open.pop)
        return True

    async def start(self) -> None:
        """The socket's listener brings its connections."""

    async def stop(self) -> None:
        self.is_stopping = True
        for task, handover in self._open.items():
            handover.leave(task.cancel)
        if self._open:
            await asyncio.wait(self._open, timeout=_LEAVING_S)
        for task, handover in self._open.items():
            handover.cut()
            task.cancel()
        if self._open:
            await asyncio.wait(self._open)


class _Handover:
    _session: Session

    def __init__(self, door: Handovers, sock: socket.socket) -> None:
        self._door, self._gate, self._socket = door, door.gate, sock
        self._channel: Channel | None = None
        self._state: State | None = None
        self._remote: RemoteServer | None = None

    def leave(self, cancel: Callable[[], object]) -> None:
        if self._remote:
            self._remote.is_handed_on = True
        if self._channel:
            self._channel.send(b"leaving")
        else:
            cancel()

    def cut(self) -> None:
        """The other end then answers what is open, and resumes."""
        if self._channel:
            self._channel.lines.abort()

    async def run(self) -> None:
        gate, sock, limits = self._gate, self._socket, self._gate.pool.limits
        sock.setblocking(False)
        with sock, _descriptors() as pipes:
            try:
                async with asyncio.timeout(limits.request_ms / 1000):
                    opening = await read_opening(sock, gate.account(Party("")).holding(), pipes)
            except (HandoverError, OSError) as error:
                with suppress(OSError):
                    sock.send(frame(b"end", encoded({"reason": str(error) or "no hello came in time"})) + b"\n")
                return
            account = gate.account(Party(server_of(opening.hello.name)))
            lines = await socket_lines(sock.dup(), opening.rest, longest_line(limits), account)
            self._channel = channel = Channel(lines)
            try:
                try:
                    channel.send(b"end", **await self._relay(opening, channel))
                except SchemawardError as error:
                    channel.send(b"end", reason=str(error))
                lines.close()
                with suppress(TimeoutError):
                    await asyncio.wait_for(lines.closed(), _LAST_BYTES_S)
            finally:
                lines.abort()

    async def _relay(self, opening: Opening, channel: Channel) -> dict[str, object]:
        """Returns the header of the last frame."""
        gate, hello = self._gate, opening.hello
        # Two hosts may run the same server, and be shown different tools.
        label = hello.name if ":" in hello.name else f"{hello.name}:{secrets.token_hex(6)}"
        state = None if hello.resume is None else State.read(hello.resume)
        account, log = gate.account(Party(server_of(label))), SessionLog(channel, gate.log)
        async with AsyncExitStack() as stack:
            server: Upstream
            if hello.launcher is None:
                server = guarded.FramedServer(channel)
            elif hello.remote is None:
                server = await stack.enter_async_context(piped(opening.pipes, channel, account))
                if hello.ends_line:
                    server.tell(Outgoing(text=b""))
            else:
                if (find := self._door.find_endpoint) is None:
                    raise HandoverError("only a user's own service reaches remote servers")
                check_is_beside_us(self._socket)
                timeout_s = gate.pool.limits.request_ms / 1000
                reaching = reached(partial(find, hello.remote), channel, timeout_s, account, log)
                server = remote = await stack.enter_async_context(reaching)
                hello.remote, self._remote = None, remote
                remote.is_handed_on = self._door.is_stopping
                stack.push_async_callback(remote.stop, 0)
                if state and state.remote:
                    remote.resume(state.remote)
            self._session = session = Session(label, gate.pool.limits, account, gate, server, self._to_host, log)
            session.token, session.host_is_ready = hello.token, channel.lines.drain
            session.tools.logs_refusals = True
            session.server.only_seems_local = self._remote is not None
            stack.push_async_callback(gate.ask, Call("forget", label))
            channel.send(b"ready", longest_line=channel.lines.cap)
            if state:
                state.restore(session)
            else:
                log("info", "ready", server=label)
            self._save_state(channel, state)
            first = state.catch_up if state else None
            if isinstance(server, guarded.FramedServer):
                server.session = session
                return {"reason": await guarded.relay(session, channel, first)}
            return {"status": await stdio.relay(session, channel.lines, asyncio.Event(), first)}

    def _to_host(self, message: ToHost) -> None:
        channel, about = self._channel, message.about
        assert channel
        if message.method and about and message.method == about.method and about.wire_id != about.id:
            channel.send(b"host", message.text, **{"for": about.id})
        # A second request with an open id is refused, and leaves the first open.
        elif message.method or not about or about.id is None or about.id in self._session.host.requests.open:
            channel.send(b"host", message.text)
        else:
            self._save_state(channel, self._state)
            channel.respond(about.id, message.text)

    def _save_state(self, channel: Channel, earlier: State | None) -> None:
        if (state := State.of(self._session, self._remote.saved() if self._remote else None, earlier)) != self._state:
            self._state = state
            channel.send(b"state", resume=state.text)


@contextmanager
def _descriptors() -> Iterator[list[int]]:
    """Those that are still in the list at the end are closed."""
    descriptors: list[int] = []
    try:
        yield descriptors
    finally:
        for each in descriptors:
            os.close(each)
