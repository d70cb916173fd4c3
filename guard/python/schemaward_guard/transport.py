"""`guard`, which wraps a transport of the `mcp` SDK and is one itself."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from typing import Any, TypeVar, cast

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from mcp.shared.message import SessionMessage

from .link import Service
from .session import Event, Session

Streams = TypeVar("Streams", bound=tuple[Any, ...])


def guard(
    transport: AbstractAsyncContextManager[Streams],
    *,
    name: str,
    socket: str | os.PathLike[str] | None = None,
    token: str | None = None,
    on_event: Callable[[Event], object] | None = None,
) -> AbstractAsyncContextManager[Streams]:
    """The same transport, with every message in either direction passed through Schemaward.

    `name` is the server's name in Schemaward's settings, approvals and logs. `socket` names a running service; without
    it the shared one is used, and started if need be. `token` is the caller's, for a server that has `access` rules.
    `on_event` is called with an `Event` for each tool that is missing or frozen, and for each call that is refused.

    Entering it raises ConnectionError if there is no service, or if the service refuses.
    """
    if not isinstance(transport, AbstractAsyncContextManager):
        raise TypeError(
            "guard() takes a transport, such as stdio_client(server) or streamable_http_client(url), "
            f"not {type(transport).__name__}"
        )
    return _guarded(transport, Service(name, socket, token), on_event)


@asynccontextmanager
async def _guarded(
    transport: AbstractAsyncContextManager[Streams], service: Service, on_event: Callable[[Event], object] | None
) -> AsyncIterator[Streams]:
    with closing(Session(service, await service.connect(), on_event)) as session:
        async with transport as (from_server, to_server, *rest):
            failure = None
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(session.run)
                tasks.start_soon(session.read_server, from_server)
                tasks.start_soon(session.write_server, to_server)
                try:
                    yield cast(Streams, (session.to_host, _WriteStream(session), *rest))
                except Exception as error:  # raised below, or the group would wrap it
                    failure = error
                tasks.cancel_scope.cancel()
            if failure:
                raise failure


class _WriteStream:
    """What the client writes to. It runs in the sender's task, and so can keep the sender's context."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._is_closed = False

    async def send(self, item: SessionMessage) -> None:
        await checkpoint_if_cancelled()  # a call that has already been given up must not run
        if self._is_closed:
            raise anyio.ClosedResourceError
        self._session.from_host(item)

    async def aclose(self) -> None:
        self._is_closed = True

    async def __aenter__(self) -> "_WriteStream":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
