"""Starts worker processes through pebble, from a fork server that has the engines loaded.

`pebble.ProcessPool` does not suit hostile work: a timeout in native code takes seconds and stalls other calls, the
death of an idle worker breaks the pool, and the parent unpickles what workers send.
"""

import asyncio
import contextlib
import ctypes
import multiprocessing
import os
import select
import signal
import socket
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from pebble import concurrent

from schemaward_worker.protocol import start
from schemaward_worker.protocol.frames import Sandbox

from .fork_server import ForkServer

FORK_SERVER_GONE = 255
_libc = ctypes.CDLL(None)


class Process:
    """One worker, and the service's end of its private socket."""

    def __init__(self, pid: int, channel: socket.socket, exited: Future[Any]) -> None:
        self.pid = pid
        self.channel = channel
        self._exited = exited

    def kill(self) -> None:
        if not self._exited.done():
            _kill(self.pid)

    def cpu_s(self) -> float:
        """The CPU time that it has used, or 0 where that cannot be told."""
        clock = ctypes.c_int()
        if sys.platform == "linux" and not _libc.clock_getcpuclockid(self.pid, ctypes.byref(clock)):
            with contextlib.suppress(OSError):
                return time.clock_gettime(clock.value)
        return 0

    async def exit_code(self) -> int | None:
        """Negative for a signal."""
        try:
            await asyncio.wrap_future(self._exited)
        except Exception as error:
            return getattr(error, "exitcode", None)
        return None


class Launcher:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._server: ForkServer | None = None
        # One thread, so that requests to the fork server do not interleave.
        self._thread = ThreadPoolExecutor(1, "launch")

    async def launch(self, memory_bytes: int) -> Process:
        return await asyncio.wrap_future(self._thread.submit(self._launch, memory_bytes))

    def close(self) -> None:
        """Any worker that is left dies with the fork server."""
        if self._server:
            self._server.process.kill()
        self._thread.shutdown(cancel_futures=True)
        self._stop_server()

    def _launch(self, memory_bytes: int) -> Process:
        if self._server is None or self._server.process.poll() is not None:
            self._stop_server()
            self._server = ForkServer.take()
        context: Any = _Fork(self._server.control)
        ours, theirs = socket.socketpair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.callback(ours.close)
            # pebble's signature says `mp_context`, but it reads `context`, and would fork this process without it.
            run = concurrent.process(context=context)(start.run_worker)  # type: ignore[call-overload]
            exited = run(theirs, context.lifeline, self._sandbox, memory_bytes)
            on_failure.pop_all()
        return Process(context.pid, ours, exited)

    def _stop_server(self) -> None:
        if self._server:
            self._server.stop()
            self._server = None


class _Fork:
    """One launch, as both the multiprocessing context that pebble is given and the process that it then watches."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._reader, self.lifeline = multiprocessing.Pipe(duplex=False)
        self.exitcode: int | None = None

    def get_start_method(self) -> str:
        return "fork"

    def Pipe(self, duplex: bool) -> tuple[Any, Any]:
        return self._reader, self.lifeline

    def Process(self, target: object, args: tuple[object, ...], **_: object) -> "_Fork":
        self._request = target, args
        return self

    def start(self) -> None:
        request, descriptors = start.pack_request(self._request)
        self._report, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [request], [theirs.fileno(), *descriptors])
        if (pid := self._next_number()) is None:
            self._report.close()
            raise EOFError("the fork server ended")
        self.pid = pid

    def is_alive(self) -> bool:
        self.join(0)
        return self.exitcode is None

    def terminate(self) -> None:
        _kill(self.pid)

    def join(self, timeout: float | None = None) -> None:
        if self.exitcode is None:
            poller = select.poll()
            poller.register(self._report, select.POLLIN)
            if poller.poll(None if timeout is None else timeout * 1000):
                with self._report:
                    code = self._next_number()
                self.exitcode = FORK_SERVER_GONE if code is None else code

    def _next_number(self) -> int | None:
        data = self._report.recv(start.NUMBER.size, socket.MSG_WAITALL)
        return start.NUMBER.unpack(data)[0] if data else None


def _kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
