"""The asyncio client's connections. They are bare protocols, since a host pays for two exchanges on every call."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import cast

from ..api.answers import Answer
from ..api.routes import Target
from .wire import Responses, request, unreachable

_MOST_CONNECTIONS = 64


class _Connection(asyncio.Protocol):
    def __init__(self) -> None:
        self.responses = Responses()
        self._loop = asyncio.get_running_loop()
        self._awaited: tuple[Target, Callable[[Answer | OSError], None], asyncio.TimerHandle] | None = None

    def send(self, call: Target, body: bytes, deadline: float, done: Callable[[Answer | OSError], None]) -> None:
        self._awaited = call, done, self._loop.call_at(deadline, self._time_out)
        self.transport.write(request(call, body))

    async def exchange(self, call: Target, body: bytes, deadline: float) -> Answer:
        if self.transport.is_closing():
            raise ConnectionResetError("it closed the connection")
        outcome: asyncio.Future[Answer | OSError] = self._loop.create_future()
        self.send(call, body, deadline, lambda each: None if outcome.cancelled() else outcome.set_result(each))
        try:
            if isinstance(answer := await outcome, OSError):
                raise answer
        except BaseException:
            self.transport.abort()
            raise
        return answer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.data_received(b"")

    def data_received(self, data: bytes) -> None:
        if not self._awaited:  # it must not be taken for the next call's answer
            return self.transport.abort()
        try:
            answer = self.responses.feed(data, self._awaited[0])
        except OSError as error:
            return self._finish(error)
        return None if answer is None else self._finish(answer)

    def _time_out(self) -> None:
        self._finish(TimeoutError())

    def _finish(self, outcome: Answer | OSError) -> None:
        if self._awaited:
            (_, done, timer), self._awaited = self._awaited, None
            timer.cancel()
            done(outcome)


class AsyncConnections:
    """Kept alive between calls, one for each call in flight."""

    def __init__(self, path: Path, timeout_s: float) -> None:
        self._path = path
        self._timeout_s = timeout_s
        self._idle: list[_Connection] = []
        self._free = asyncio.Semaphore(_MOST_CONNECTIONS)

    async def ask(self, call: Target, body: bytes) -> Answer:
        loop = asyncio.get_running_loop()
        # Waiting for a turn needs no timer: those ahead end by their own, earlier deadlines.
        deadline = loop.time() + self._timeout_s
        await self._free.acquire()
        try:
            while self._idle:
                try:
                    return await self._exchange(self._idle.pop(), call, body, deadline)
                except ConnectionError:  # it was closed while it was kept; every request is safe to repeat
                    continue
            async with asyncio.timeout_at(deadline):
                _, connection = await loop.create_unix_connection(_Connection, str(self._path))
            return await self._exchange(connection, call, body, deadline)
        except OSError as error:
            raise unreachable(self._path, error) from error
        finally:
            self._free.release()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.close()

    async def _exchange(self, connection: _Connection, call: Target, body: bytes, deadline: float) -> Answer:
        answer = await connection.exchange(call, body, deadline)
        self._keep(connection)
        return answer

    def _keep(self, connection: _Connection) -> None:
        if connection.responses.reusable and len(self._idle) < _MOST_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.transport.abort()
