"""A guard's session, in which the server's messages travel in frames too."""

import asyncio
from typing import Any

from schemaward_inspect.text import shown

from ...protocol.headers import stateless_headers
from ...protocol.messages import CANCELLED, Id
from ...relay.session import Session
from ...upstream.bridge import open_frame
from ...upstream.lines import EndlessLineError
from ...upstream.upstream import Outgoing, Sink
from ..stdio import FirstWork
from .channel import Channel
from .opening import HandoverError

_LAST_CHECKS_S = 15


class FramedServer:
    """The guard has the transport, and sends what it is told to."""

    status = 0

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.cap = channel.lines.cap

    @property
    def backed_up(self) -> bool:
        return self._channel.lines.backed_up

    async def carry(self, request: Outgoing) -> None:
        header: dict[str, object] = {"id": request.id, "own": True} if request.is_own else {"id": request.id}
        self._send(request, header if request.serves is None else header | {"for": request.serves})

    def tell(self, message: Outgoing) -> None:
        if not (message.provoked and self.backed_up):
            is_cancellation = message.method == CANCELLED and message.id is not None
            self._send(message, {"cancels": message.id} if is_cancellation else {})

    async def drain(self) -> None:
        await self._channel.lines.drain()

    async def run(self, sink: Sink) -> bool:
        """Its messages are read along with the host's."""
        return True

    async def stop(self, grace_s: float) -> bool:
        return True

    def _send(self, message: Outgoing, header: dict[str, object]) -> None:
        # A host that probed with `server/discover` may still fall back to the handshake.
        if message.is_stateless and message.method != "initialize":
            header["headers"] = stateless_headers(message.revision, message.method, message.name, message.headers)
        self._channel.send(b"server", message.text, **header)


async def relay(session: Session, channel: Channel, first: FirstWork | None) -> str:
    """Returns why the session is over."""
    lines, reason = channel.lines, "Schemaward failed, and has ended this session"
    async with session.running():
        if first:
            session.start(first(session))
        try:
            reason = await _read(session, channel)
        except (EndlessLineError, HandoverError) as error:
            reason = str(error) or f"a frame is many times over {lines.cap} bytes (limits.result_bytes)"
        session.answer_all(reason)
    return reason


async def _read(session: Session, channel: Channel) -> str:
    async for incoming in channel.lines:
        if (opened := open_frame(incoming)) is None:
            raise HandoverError(
                "a frame is a kind, a tab, a short JSON object or nothing, a tab, and a message or nothing"
            )
        kind, header, incoming = opened
        del opened
        if kind == b"host":
            await session.from_host(incoming)
        elif kind == b"server":
            await session.from_server(incoming)
        elif kind == b"abort":
            if request := session.host.requests.open.get(_id_in(header)):
                session.abandon(request)
                channel.respond(request.id, b"")
        elif kind == b"failed":
            await session.flush()
            reason = _reason_in(header, "the request could not be sent")
            session.failed(_id_in(header), reason, False if header.get("ran") is False else None)
        elif kind == b"end":
            await session.flush()
            session.server_lost(reason := _reason_in(header, "the server has ended"), for_good=True)
            await session.server.inbox.settle(_LAST_CHECKS_S)
            await asyncio.sleep(0)
            return reason
        del incoming
        await channel.lines.drain()
    return "the host has gone"


def _id_in(header: dict[str, Any]) -> Id | None:
    return found if isinstance(found := header.get("id"), str | int | float) else None


def _reason_in(header: dict[str, Any], otherwise: str) -> str:
    return shown(reason, 500) if isinstance(reason := header.get("reason"), str) and reason else otherwise
