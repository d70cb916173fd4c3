"""A remote server that a launcher's child reaches, since the service must not. These are both ends of their pipes.

The service sends `server` frames, whose header is an `Outgoing`. The bridge sends `server`, `failed` and `renewed`.
"""

import asyncio
import json
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from schemaward_inspect.text import shown

from ..api.errors import NotRunError, ServerError
from ..api.handover import frame
from ..protocol.messages import CANCELLED, Id, Message, reading
from ..shares.account import Account
from .lines import Lines
from .server_process import ServerProcess
from .upstream import Incoming, Outgoing, RenewedError, Sink

if TYPE_CHECKING:
    from .remote import RemoteServer

_LONGEST_HEADER = 1 << 18
_SENT = ("method", "revision", "is_stateless", "id", "name", "headers", "provoked")
_FAILURES = {each.__name__: each for each in (ServerError, NotRunError, RenewedError)}
_LAST_ANSWERS_S = 10


def open_frame(line: Incoming) -> tuple[bytes, dict[str, Any], Incoming] | None:
    """None if it is no frame."""
    with suppress(ValueError, RecursionError):
        kind, text, message = line.data.split(b"\t", 2)
        if len(text) <= _LONGEST_HEADER and isinstance(header := json.loads(text) if text else {}, dict):
            return kind, header, Incoming(message, line.holding, line.refusal)
    return None


def _frame(kind: bytes, message: bytes = b"", /, **header: object) -> bytes:
    return frame(kind, json.dumps(header).encode(), message)


class BridgedServer(ServerProcess):
    """The service's end."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._carried: dict[str, tuple[Outgoing, asyncio.Future[ServerError]]] = {}

    async def carry(self, request: Outgoing) -> None:
        assert request.settled
        failure: asyncio.Future[ServerError] = asyncio.get_running_loop().create_future()
        self._carried[repr(request.id)] = request, failure
        try:
            self.tell(request)
            await asyncio.wait([request.settled, failure], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._carried.pop(repr(request.id), None)
        if failure.done() and not request.settled.done():
            raise failure.result()

    def tell(self, message: Outgoing) -> None:
        if not (message.provoked and self.backed_up):
            facts = {key: getattr(message, key) for key in _SENT}
            self._send(_frame(b"server", message.text, **facts, awaited=message.settled is not None))

    async def _deliver(self, sink: Sink, incoming: Incoming) -> None:
        kind, header, message = open_frame(incoming) or (b"", {}, incoming)  # the last service read half of it
        origin, failure = self._carried.get(repr(header.get("id")), (None, None))
        if kind == b"server" and origin:
            origin.was_turned_away = header.get("turned_away") is True
            await sink.from_exchange(message, origin)
        elif kind == b"server":
            await sink.from_server(message)
        elif kind == b"failed" and failure and not failure.done():
            await sink.flush()
            failure.set_result(_FAILURES.get(str(header.get("as")), ServerError)(shown(str(header.get("reason")), 900)))
        elif kind == b"renewed":
            sink.server_renewed()


class Bridge:
    """The child's end, and the sink of its server."""

    def __init__(self, service: Lines, server: "RemoteServer", account: Account) -> None:
        self._service, self._server, self._account = service, server, account
        self._tasks: set[asyncio.Task[Any]] = set()
        # By the id as text, since some servers echo 1 as "1".
        self._open: dict[str, tuple[Outgoing, asyncio.Task[Any]]] = {}

    async def run(self) -> None:
        """Until the service's frames end."""
        self.spawn(self._server.run(self))
        await asyncio.sleep(0)
        async for line in self._service:
            _, header, incoming = open_frame(line) or (b"", {}, line)
            if header.keys() != {*_SENT, "awaited"} or incoming.refusal:
                continue
            message = Outgoing(text=incoming.data, **{key: header[key] for key in _SENT})
            if header["awaited"]:
                message.settled = asyncio.get_running_loop().create_future()
                self._open[str(message.id)] = message, self.spawn(self._carry(message))
                await asyncio.sleep(0)  # or a later notification would overtake it
                continue
            if message.method == CANCELLED and (cancelled := self._open.get(str(message.id))):
                cancelled[1].cancel()
            self._server.tell(message)
            await self._server.drain()
        await self._server.stop(_LAST_ANSWERS_S)

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def from_server(self, incoming: Incoming) -> None:
        await self._pass_on(incoming, None)

    async def from_exchange(self, incoming: Incoming, origin: Outgoing) -> None:
        await self._pass_on(incoming, origin)

    def server_renewed(self) -> None:
        self._service.send(_frame(b"renewed"))

    async def _carry(self, request: Outgoing) -> None:
        try:
            await self._server.carry(request)
        except ServerError as error:
            kind = next(each.__name__ for each in type(error).__mro__ if each.__name__ in _FAILURES)
            self._service.send(_frame(b"failed", id=request.id, reason=str(error), **{"as": kind}))
        finally:
            self._open.pop(str(request.id), None)

    async def _pass_on(self, incoming: Incoming, origin: Outgoing | None) -> None:
        """It reads a message only to learn which request it ends."""
        message = await self._account.in_turns(reading(incoming.data, from_server=True), of_server=True)
        line = incoming.data.replace(b"\r", b" ").replace(b"\n", b" ")
        facts = {"id": origin.id, "turned_away": origin.was_turned_away} if origin else {}
        self._service.send(_frame(b"server", line, **facts))
        if message.kind == "response":
            is_its_own = (
                origin and str(message.id) not in self._open and (not isinstance(message, Message) or message.is_error)
            )
            answered: Id | None = origin.id if origin and is_its_own else message.id
            if (found := self._open.get(str(answered))) and (settled := found[0].settled) and not settled.done():
                settled.set_result(None)
        await self._service.drain()
