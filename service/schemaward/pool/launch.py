"""Starts worker processes through pebble, from a fork server that has the engines loaded."""

import asyncio
import atexit
import contextlib
import multiprocessing
import os
import signal
import socket
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import forkserver, process, resource_tracker
from typing import Any

from pebble import concurrent

from schemaward_worker.process import entry
from schemaward_worker.protocol.frames import Sandbox

_FORKSERVER = multiprocessing.get_context("forkserver")
# Each worker also imports the program's main module, unless that is loaded already.
_FORKSERVER.set_forkserver_preload(
    ["schemaward_worker.process.preload", "schemaward_worker.process.entry", "pebble", "schemaward.cli.main"]
)
# multiprocessing is not safe to start from two threads at once.
_STARTER = ThreadPoolExecutor(1, "launch")


class Process:
    """One worker, and the service's end of its private socket."""

    def __init__(self, pid: int, channel: socket.socket, exited: Future[Any]) -> None:
        self.pid = pid
        self.channel = channel
        self._exited = exited

    def kill(self) -> None:
        if not self._exited.done():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)

    async def exit_code(self) -> int | None:
        """Negative for a signal."""
        try:
            await asyncio.wrap_future(self._exited)
        except Exception as error:
            return getattr(error, "exitcode", None)
        return None


class _OneLaunch:
    """A multiprocessing context that shows us the pipe and the process that pebble makes with it."""

    def __init__(self) -> None:
        self.reader, self.lifeline = _FORKSERVER.Pipe(duplex=False)

    def get_start_method(self) -> str:
        return "forkserver"

    def Pipe(self, duplex: bool) -> tuple[Any, Any]:
        return self.reader, self.lifeline

    def Process(self, **arguments: Any) -> Any:
        self.process = _FORKSERVER.Process(**arguments)
        return self.process


async def launch(sandbox: Sandbox, memory_bytes: int) -> Process:
    try:
        return await asyncio.wrap_future(_STARTER.submit(_launch, sandbox, memory_bytes))
    except FileNotFoundError:
        # The fork server's socket was cleaned out of the temporary folder. The next launch starts another.
        process.current_process()._config.pop("tempdir", None)  # type: ignore[attr-defined]
        await asyncio.wrap_future(_STARTER.submit(_stop_multiprocessing))
        raise


def _launch(sandbox: Sandbox, memory_bytes: int) -> Process:
    # The fork server inherits this thread's mask, so Ctrl-C cannot end it while it loads.
    # The tracker comes first, since starting it clears the mask.
    resource_tracker.ensure_running()
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP))
    context: Any = _OneLaunch()
    ours, theirs = socket.socketpair()
    with theirs:
        # pebble's signature says `mp_context`, but it reads `context`, and would fork this process without it.
        start = concurrent.process(name="schemaward-worker", context=context)(entry.run)  # type: ignore[call-overload]
        exited = start(theirs, context.lifeline, sandbox, memory_bytes)
    # The next start would poll this process too, and could take its exit code from under pebble's thread.
    process._children.discard(context.process)  # type: ignore[attr-defined]
    return Process(context.process.pid, ours, exited)


@atexit.register
def _stop_multiprocessing() -> None:
    """Its two helper processes would otherwise outlast us for a moment, and be left for init to reap."""
    with contextlib.suppress(OSError):
        forkserver._forkserver._stop()  # type: ignore[attr-defined]
        resource_tracker._resource_tracker._stop()  # type: ignore[attr-defined]
