"""What every way to a server offers, and what it reports back to its session."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from ..api.callers import Caller
from ..api.errors import NotRunError
from ..protocol.messages import Id
from ..shares.memory import Holding

# A message that has been opened takes its text and its parts, and a request has some objects of its own.
_COPIES, _OVERHEAD = 2, 4096


def weight(size: int) -> int:
    """What a message of `size` bytes is charged."""
    return _COPIES * size + _OVERHEAD


class Incoming(NamedTuple):
    """A message as it came. With a `refusal` it was too large to keep, and `data` is only its two ends."""

    data: bytes
    holding: Holding | None
    refusal: str = ""


class Outgoing(Struct, kw_only=True, eq=False):
    """One message for the server. `id` is a request's own, or that of the request that a cancellation is about."""

    text: bytes
    # Empty for a response.
    method: str = ""
    revision: str | None = None
    # Whether it says its revision itself, as messages do from 2026-07-28.
    is_stateless: bool = False
    holding: object = None
    id: Id | None = None
    # Our own answer to something that the server sent, which may be dropped if it has stopped reading.
    provoked: bool = False
    # For a request: what it names, the headers for it, whose it is, and what is done once it needs no more carrying.
    name: str | None = None
    headers: Mapping[str, str] | None = None
    passed_on: Mapping[str, str] | None = None
    caller: Caller | None = None
    settled: asyncio.Future[Any] | None = None
    # Whether the relay made the request itself, and the id of the host's request that it serves.
    is_own: bool = False
    serves: Id | None = None
    # Set if the server answered with an HTTP status which says that it did not act.
    was_turned_away: bool = False


class RemoteSession(Struct):
    """All that another process needs to go on with a session. `handshake` has each message's method, name and text."""

    id: str | None
    revision: str | None
    handshake: list[tuple[str, str | None, bytes]]
    cookies: list[str]


class RenewedError(NotRunError):
    """A call was not sent, since it was checked against the tools of a session that the server has forgotten."""


class RemoteSink(Protocol):
    """What takes a remote server's messages."""

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any] | None:
        """Run `work` for no longer than the session. None if that has ended."""

    async def from_server(self, incoming: Incoming) -> None:
        """Take the next message of a stream that all requests share. Waiting here holds the server back."""

    async def from_exchange(self, incoming: Incoming, origin: Outgoing) -> None:
        """Act on a message that came in answer to `origin`."""

    def server_renewed(self) -> None:
        """The server has begun a new session, in which it may have other tools."""


class Sink(RemoteSink, Protocol):
    """The session, as its server's transport sees it."""

    async def flush(self) -> None:
        """Wait until all that the server has sent has been read."""

    def failed(self, wire_id: Id | None, reason: str, ran: bool | None) -> None:
        """A request will get no response. `ran` says whether the server acted on it, if that is known."""

    def server_lost(self, reason: str) -> None:
        """The server has ended, with all that was open. It may be started again."""


class Upstream(Protocol):
    # The most bytes in one message.
    cap: int

    @property
    def backed_up(self) -> bool: ...

    @property
    def status(self) -> int:
        """Its exit status as a shell would give it, once it has ended by itself."""

    async def carry(self, request: Outgoing) -> None:
        """Send a request, and deliver what comes on its own stream, if it has one. Raises ServerError."""

    def tell(self, message: Outgoing) -> None:
        """Send a notification or a response."""

    async def drain(self) -> None: ...

    async def run(self, sink: Sink) -> bool:
        """Deliver its messages until it ends. False if an endless line ended it. It starts before all else."""

    async def stop(self, grace_s: float) -> bool:
        """True if it ended by itself within `grace_s`."""
