"""Starts a stdio MCP server, and ends it with all that it started."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO

from schemaward_inspect.text import quoted

from ..api.errors import ServerError
from ..confine.confinement import Confinement
from ..confine.grants import Wanted
from ..shares.account import Account
from .group_tether import kill_at_exit
from .lines import EndlessLineError, Lines, loops_copy, open_lines
from .upstream import Incoming, Outgoing, Sink

_TERMINATE_S = 1.5
_LAST_OUTPUT_S = 1
# Of those that arrive together, so that a flood does not crowd out the log.
_MOST_ERROR_LINES, _ERROR_BYTES = 50, 1 << 16
_TETHER = str(Path(__file__).with_name("tether.py"))


class ServerProcess:
    """`exited` brings its return code, and `signal_group` signals it with all that it started."""

    def __init__(
        self,
        lines: Lines,
        exited: asyncio.Future[int],
        signal_group: Callable[[int], None],
        errors: IO[bytes] | None = None,
    ) -> None:
        self._lines, self._exited, self._signal_group, self._errors = lines, exited, signal_group, errors
        self._is_hosts_to_end = False
        # What a host should be told once it has ended by itself.
        self.account: Callable[[], str] = str

    @classmethod
    def of_child(
        cls, pid: int, wait: Callable[[], int], lines: Lines, errors: IO[bytes] | None = None
    ) -> "ServerProcess":
        loop = asyncio.get_running_loop()
        exited: asyncio.Future[int] = loop.create_future()

        def await_exit() -> None:
            status = wait()
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(exited.set_result, status)

        def signal_group(number: int) -> None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, number)

        threading.Thread(target=await_exit, daemon=True).start()
        return cls(lines, exited, signal_group, errors)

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

    async def carry(self, request: Outgoing) -> None:
        self._send(request.text)

    def tell(self, message: Outgoing) -> None:
        if not (message.provoked and self._lines.backed_up):
            self._send(message.text)

    def pass_signal(self, number: int) -> None:
        """The server now has as long to end as the host allows."""
        self._is_hosts_to_end = True
        self._signal_group(number)

    def _signal(self, number: int) -> None:
        if not self._is_hosts_to_end or self._exited.done():
            self._signal_group(number)

    def _send(self, line: bytes) -> None:
        self._lines.send(line)

    async def _deliver(self, sink: Sink, incoming: Incoming) -> None:
        await sink.from_server(incoming)

    async def drain(self) -> None:
        await self._lines.drain()

    async def run(self, sink: Sink, is_wanted: Callable[[Incoming], bool] = bool) -> bool:
        if (reading := sink.spawn(self._read(sink, is_wanted))) is None:
            return True
        try:
            await asyncio.wait([reading, self._exited], return_when=asyncio.FIRST_COMPLETED)
            if not reading.done():  # something that it started may hold the pipe open
                self._signal(signal.SIGTERM)
                await asyncio.wait([reading], timeout=_LAST_OUTPUT_S)
            await sink.flush()
            return not reading.done() or bool(reading.result())
        finally:
            reading.cancel()

    async def read_errors(self, account: Account, on_line: Callable[[str], None]) -> None:
        assert self._errors
        async with _reader_of(self._errors) as reader:
            while data := await reader.read(_ERROR_BYTES):
                await account.turn(of_server=True)
                for line in data.split(b"\n", _MOST_ERROR_LINES)[:_MOST_ERROR_LINES]:
                    if line.strip():
                        on_line(line.rstrip(b"\r").decode(errors="replace"))

    async def _read(self, sink: Sink, is_wanted: Callable[[Incoming], bool]) -> bool:
        try:
            async for incoming in self._lines:
                if is_wanted(incoming):
                    await self._deliver(sink, incoming)
                del incoming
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
        return bool(by_itself) or self._is_hosts_to_end

    def discard(self) -> None:
        """Leave nothing behind, even if `stop` was cut short."""
        if not self._exited.done():
            self._signal_group(signal.SIGKILL)
        self._lines.abort()
        if self._errors:
            self._errors.close()


@contextlib.asynccontextmanager
async def started(
    command: Sequence[str],
    environment: Mapping[str, str],
    cap: int,
    account: Account,
    wanted: Wanted | None,
    *,
    one_of_many: bool = False,
) -> AsyncIterator[ServerProcess]:
    """A server shares our standard error, and its group ends with us, unless it is a gateway's `one_of_many`."""
    confined = wanted and Confinement(command, environment, wanted)
    rules = [confined.rules, confined.version, +confined.network] if confined else []
    environment = confined.environment if confined else environment
    pipe, (failure_out, failure_in) = subprocess.PIPE, os.pipe()
    tether = [sys.executable, "-I", "-S", _TETHER, str(os.getpid()), str(failure_in), environment.get("LC_CTYPE", "-")]
    with os.fdopen(failure_out, "rb", 0) as failures:
        try:
            # In a session of its own, so that one signal reaches a launcher like npx and the server that it starts.
            process = subprocess.Popen(
                [*tether, " ".join(map(str, rules)), *command],
                0,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe if one_of_many or confined else None,
                env=environment,
                start_new_session=True,
                pass_fds=[failure_in, *rules[:1]],
            )
        except OSError as error:
            raise ServerError(f"cannot run {quoted(command[0], 300)}: {error.strerror}") from None
        finally:
            for each in (failure_in, *rules[:1]):
                os.close(each)
        if not one_of_many:
            kill_at_exit(process.pid)
        assert process.stdin and process.stdout
        lines = await open_lines(process.stdout, process.stdin, cap, account, of_server=True)
        server = ServerProcess.of_child(process.pid, process.wait, lines, process.stderr)
        if confined and process.stderr and not one_of_many:
            confined.copy_errors(os.dup(process.stderr.fileno()))
            server.account = confined.account
        try:
            async with _reader_of(failures) as reader:
                if failure := await reader.read():
                    raise ServerError(f"cannot run {quoted(command[0], 300)}: {failure.decode()}")
            yield server
            await server.stop(0)
        finally:
            server.discard()


@contextlib.asynccontextmanager
async def _reader_of(pipe: IO[bytes]) -> AsyncIterator[asyncio.StreamReader]:
    reader = asyncio.StreamReader(_ERROR_BYTES)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        partial(asyncio.StreamReaderProtocol, reader), loops_copy(pipe)
    )
    with contextlib.closing(transport):
        yield reader
