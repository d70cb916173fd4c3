"""Starts a stdio MCP server, and ends it with all that it started."""

import asyncio
import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from schemaward_inspect.text import quoted
from schemaward_worker.protocol.start import die_with_parent

from ..api.errors import ServerError
from ..mcp.actions import ToServer
from .lines import EndlessLineError, Lines, open_lines
from .upstream import Sink

_TERMINATE_S = 1.5
_LAST_OUTPUT_S = 1
# Of those that arrive together, so that a flood does not crowd out the log.
_MOST_ERROR_LINES = 50


class ServerProcess:
    def __init__(self, process: subprocess.Popen[bytes], lines: Lines) -> None:
        self._process = process
        self._lines = lines
        loop = asyncio.get_running_loop()
        self._exited: asyncio.Future[Any] = loop.create_future()
        threading.Thread(
            target=lambda: loop.call_soon_threadsafe(self._exited.set_result, process.wait()), daemon=True
        ).start()

    @property
    def cap(self) -> int:
        return self._lines.cap

    @cap.setter
    def cap(self, cap: int) -> None:
        self._lines.cap = cap

    @property
    def backed_up(self) -> bool:
        return self._lines.backed_up

    @property
    def status(self) -> int:
        code = self._exited.result()
        return int(code if code >= 0 else 128 - code)

    def send(self, message: ToServer) -> None:
        if not (message.provoked and self._lines.backed_up):
            self._lines.send(message.text)

    async def drain(self) -> None:
        await self._lines.drain()

    async def run(self, sink: Sink) -> bool:
        reading = asyncio.create_task(self._read(sink))
        try:
            await asyncio.wait([reading, self._exited], return_when=asyncio.FIRST_COMPLETED)
            if not reading.done():  # something that it started may hold the pipe open
                self._signal(signal.SIGTERM)
                await asyncio.wait([reading], timeout=_LAST_OUTPUT_S)
            await sink.flush()
            return not reading.done() or reading.result()
        finally:
            reading.cancel()

    async def _read(self, sink: Sink) -> bool:
        try:
            async for line in self._lines:
                await sink.put(line, None)
                del line
        except EndlessLineError:
            return False
        return True

    async def stop(self, grace_s: float) -> bool:
        """Close its input, then signal it if need be. True if it ended by itself."""
        self._lines.close()
        by_itself, _ = await asyncio.wait([self._exited], timeout=grace_s)
        self._signal(signal.SIGTERM)
        await asyncio.wait([self._exited], timeout=_TERMINATE_S)
        self._signal(signal.SIGKILL)
        await asyncio.shield(self._exited)
        return bool(by_itself)

    def discard(self) -> None:
        """Leave nothing behind, even if `stop` was cut short."""
        if not self._exited.done():
            self._signal(signal.SIGKILL)
        self._lines.abort()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


@contextlib.asynccontextmanager
async def started(
    command: Sequence[str], environment: Mapping[str, str], cap: int, on_stderr: Callable[[str], None] | None = None
) -> AsyncIterator[ServerProcess]:
    """Without `on_stderr`, the server shares ours."""
    pipe = subprocess.PIPE
    try:
        # In a session of its own, so that one signal reaches a launcher like npx and the server that it starts.
        process = subprocess.Popen(
            command,
            0,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe if on_stderr else None,
            env=environment,
            start_new_session=True,
            preexec_fn=die_with_parent,
        )
    except OSError as error:
        raise ServerError(f"cannot run {quoted(command[0], 300)}: {error.strerror}") from None
    assert process.stdin and process.stdout
    server = ServerProcess(process, await open_lines(process.stdout, process.stdin, cap))
    errors = None
    try:
        if on_stderr:
            errors, _ = await asyncio.get_running_loop().connect_read_pipe(partial(_Errors, on_stderr), process.stderr)
        yield server
    finally:
        try:
            await server.stop(0)
        finally:
            server.discard()
            if errors:
                errors.close()


class _Errors(asyncio.Protocol):
    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line

    def data_received(self, data: bytes) -> None:
        for line in data.splitlines()[:_MOST_ERROR_LINES]:
            self._on_line(line.decode(errors="replace"))
