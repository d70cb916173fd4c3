"""Where a worker process starts."""

import os
import signal
import socket
from multiprocessing.connection import Connection
from typing import NoReturn

from ..protocol.frames import Ready, Sandbox, Unconfined, pack
from ..protocol.start import die_with_parent
from .loop import Worker
from .sandbox import close_all_but, confine


def run(channel: socket.socket, lifeline: Connection, sandbox: Sandbox, memory_bytes: int) -> NoReturn:
    """`lifeline` is pebble's result pipe. It stays open so that pebble sees the exit, and is never written to."""
    status = 1
    try:
        try:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            die_with_parent()
            close_all_but({channel.fileno(), lifeline.fileno()})
            worker = Worker(memory_bytes)
            protections = confine(channel.fileno(), sandbox, memory_bytes)
        except Exception as error:
            channel.sendall(pack(Unconfined(f"{type(error).__name__}: {error}"), 0))
        else:
            channel.sendall(pack(Ready(protections), 0))
            worker.serve(channel)
            status = 0
    finally:
        os._exit(status)
