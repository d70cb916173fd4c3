"""Starts a stdio MCP server, and ends it with all that it started."""

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence

from schemaward_inspect.text import quoted
from schemaward_worker.process.sandbox import die_with_parent

from ..api.errors import SchemawardError
from .lines import Lines, open_lines

_TERMINATE_S = 1.5


class ServerError(SchemawardError):
    """The server did not do what MCP asks of it."""


class ServerProcess:
    def __init__(self, process: subprocess.Popen[bytes], lines: Lines) -> None:
        self._process = process
        self.lines = lines
        self.exited = asyncio.ensure_future(asyncio.to_thread(process.wait))

    @property
    def status(self) -> int:
        """As a shell would give it."""
        code = self.exited.result()
        return code if code >= 0 else 128 - code

    async def stop(self, grace_s: float) -> bool:
        """Close its input, then signal it if need be. True if it ended by itself."""
        self.lines.close()
        by_itself, _ = await asyncio.wait([self.exited], timeout=grace_s)
        self._signal(signal.SIGTERM)
        await asyncio.wait([self.exited], timeout=_TERMINATE_S)
        self._signal(signal.SIGKILL)
        await asyncio.shield(self.exited)
        return bool(by_itself)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, number)


@contextlib.asynccontextmanager
async def started(command: Sequence[str], environment: Mapping[str, str], cap: int) -> AsyncIterator[ServerProcess]:
    pipe = subprocess.PIPE
    try:
        # In a session of its own, so that one signal reaches a launcher like npx and the server that it starts.
        process = subprocess.Popen(
            command, 0, stdin=pipe, stdout=pipe, env=environment, start_new_session=True, preexec_fn=die_with_parent
        )
    except OSError as error:
        raise ServerError(f"cannot run {quoted(command[0], 300)}: {error.strerror}") from None
    assert process.stdin and process.stdout
    server = ServerProcess(process, await open_lines(process.stdout, process.stdin, cap))
    try:
        yield server
    finally:
        await server.stop(0)
