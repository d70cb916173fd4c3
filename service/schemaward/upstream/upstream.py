"""What every transport to a server offers, and what it reports back."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from ..mcp.actions import ToServer
from ..mcp.messages import Overlong
from ..mcp.pending import Request


class Sink(NamedTuple):
    """Waiting on `put` holds the server back. `flush` waits until all that was put has been acted on."""

    put: Callable[[bytes | Overlong, Request | None], Awaitable[None]]
    flush: Callable[[], Awaitable[None]]
    # A request will get no response, for this reason. The last says whether the server acted on it, if that is known.
    failed: Callable[[Request, str, bool | None], None]
    # The server has lost its session and what was open in it, for this reason.
    lost: Callable[[str], None]
    # It has begun a new session; or, with a call, that call has not run and needs checking against the new one.
    renewed: Callable[[ToServer | None], None]


class Upstream(Protocol):
    # The most bytes in one message.
    cap: int

    @property
    def backed_up(self) -> bool: ...

    @property
    def status(self) -> int:
        """Its exit status as a shell would give it, once it has ended by itself."""

    def send(self, message: ToServer) -> None: ...

    async def drain(self) -> None: ...

    async def run(self, sink: Sink) -> bool:
        """Deliver its messages until it ends. False if an endless line ended it."""

    async def stop(self, grace_s: float) -> bool:
        """True if it ended by itself within `grace_s`."""
