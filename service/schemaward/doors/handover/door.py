"""Takes upgraded connections, runs a session on each, and lets them all go when the service stops."""

import asyncio
import os
import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from ...api.calls import Asker, Party, server_of
from ...api.errors import SchemawardError
from ...api.handover import frame
from ...api.replies import INTERNAL_ERROR
from ...gate.gate import Gate
from ...protocol.messages import encoded, error_response
from ...relay.context import Door
from ...relay.peer import ToHost
from ...relay.requests import Request
from ...relay.session import Session
from ...upstream.lines import longest_line, socket_lines
from ...upstream.upstream import Upstream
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
# A client gives a service up after four beats, so that every request is answered within `limits.request_ms`.
_BEATS_IN_A_REQUEST, _SHORTEST_BEAT_S, _LONGEST_BEAT_S = 6, 1, 5


class Handovers:
    """Only a user's own service has `find_endpoint`, and so reaches remote servers."""

    def __init__(self, gate: Gate, most_descriptors: int, find_endpoint: FindEndpoint | None) -> None:
        self.gate, self.find_endpoint, self._most = gate, find_endpoint, most_descriptors
        self.is_stopping = False
        self._open: dict[asyncio.Task[None], _Handover] = {}
        self.labels: set[str] = set()
        self.beat_s = min(
            max(gate.pool.limits.request_ms / 1000 / _BEATS_IN_A_REQUEST, _SHORTEST_BEAT_S), _LONGEST_BEAT_S
        )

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
        self._beat()

    def _beat(self) -> None:
        for handover in self._open.values():
            handover.beat()
        asyncio.get_running_loop().call_later(self.beat_s, self._beat)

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
        self._is_ready = False
        self._state: State | None = None
        self._remote: RemoteServer | None = None

    def leave(self, cancel: Callable[[], object]) -> None:
        if self._remote:
            self._remote.keep_session_on_stop = True
        if self._channel:
            self._channel.send(b"leaving")
        else:
            cancel()

    def beat(self) -> None:
        if self._is_ready and self._channel and not self._channel.lines.unwritten:
            self._channel.send(b"beat")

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
        # Two hosts may run the same server, and be shown different tools. They may even name the same view.
        named_view = hello.name if ":" in hello.name else None
        label = named_view or f"{hello.name}:{secrets.token_hex(6)}"
        if label in self._door.labels:
            label += f"-{secrets.token_hex(3)}"
        state = None if hello.resume is None else State.read(hello.resume)
        account, log = gate.account(Party(server_of(label))), SessionLog(channel, gate.log)
        async with AsyncExitStack() as stack:
            self._door.labels.add(label)
            stack.callback(self._door.labels.remove, label)
            server: Upstream
            if hello.launcher is None:
                server = guarded.FramedServer(channel)
            elif hello.remote is None:
                server = await stack.enter_async_context(piped(opening.pipes, hello, channel, account))
            else:
                if (find := self._door.find_endpoint) is None:
                    raise HandoverError("only a user's own service reaches remote servers")
                check_is_beside_us(self._socket)
                timeout_s = gate.pool.limits.request_ms / 1000
                reaching = reached(partial(find, hello.remote), channel, timeout_s, account, log)
                server = remote = await stack.enter_async_context(reaching)
                hello.remote, self._remote = None, remote
                remote.keep_session_on_stop = self._door.is_stopping
                stack.push_async_callback(remote.stop, 0)
                if state and state.remote:
                    remote.resume(state.remote)
            door = Door(
                self._to_host,
                log,
                channel.lines.drain,
                self._settled,
                hello.token,
                named_view,
                has_own_log=True,
                is_remote_behind_stdio=hello.is_bridged or self._remote is not None,
                renumbers=state is not None,  # the server may still answer ids that the last service sent
                run=(state and state.run) or secrets.token_hex(8),
                on_event=None if hello.launcher else lambda event: channel.send(b"event", **event._asdict()),
            )
            self._session = session = Session(label, gate, account, server, door)
            stack.push_async_callback(gate.forget, Asker(label))
            channel.send(b"ready", longest_line=channel.lines.cap, beat_s=self._door.beat_s)
            self._is_ready = True
            if state is None:
                log("info", "ready", server=label)
            elif state.agreed:
                session.agree(state.agreed)
            self._save_state(channel, state)
            first = partial(_resume, state, hello.unanswered) if state else None
            if isinstance(server, guarded.FramedServer):
                return {"reason": await guarded.relay(session, channel, first)}
            return {"status": await stdio.relay(session, channel.lines, asyncio.Event(), first)}

    def _to_host(self, message: ToHost) -> None:
        channel, about = self._channel, message.about
        assert channel
        if message.method and about and message.method == about.method and about.wire_id is not None:
            channel.send(b"host", message.text, asks=about.wire_id, **{"for": about.id})
        # A second request with an open id is refused, and leaves the first open.
        elif message.method or not about or about.id is None or about.id in self._session.host.requests.open:
            channel.send(b"host", message.text)
        else:
            self._save_state(channel, self._state)
            channel.respond(about.id, message.text)

    def _settled(self, request: Request) -> None:
        if self._channel and request.wire_id is not None:
            self._channel.send(b"settled", asks=request.wire_id)

    def _save_state(self, channel: Channel, earlier: State | None) -> None:
        if (state := State.of(self._session, self._remote.saved() if self._remote else None, earlier)) != self._state:
            self._state = state
            channel.send(b"state", resume=state.text)


async def _resume(state: State, unanswered: list[str | int | float], session: Session) -> None:
    for each in unanswered:
        session.server.tell(error_response(each, INTERNAL_ERROR, "the Schemaward service ended"))
    await state.catch_up(session)


@contextmanager
def _descriptors() -> Iterator[list[int]]:
    """Those that are still in the list at the end are closed."""
    descriptors: list[int] = []
    try:
        yield descriptors
    finally:
        for each in descriptors:
            os.close(each)
