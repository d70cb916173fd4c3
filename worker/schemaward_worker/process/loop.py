"""A worker's life once it is confined: read a job, do it under its budget, reply."""

import gc
import resource
import socket
import sys
from collections.abc import Callable
from typing import Any

from ..jobs.checks import Checker
from ..jobs.listing import split_listing
from ..jobs.meter import Meter
from ..jobs.tools import inspect_operator_schema, inspect_tool
from ..jsontext.decoding import UnreadableError
from ..protocol import frames
from ..protocol.frames import HEADER, Frame, Job, Raised, Unreadable, decode_job, pack
from .timer import arm

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT


class Worker:
    def __init__(self) -> None:
        self._checker = checker = Checker()
        self._handlers: dict[type, Callable[[Any, Meter], Frame]] = {
            frames.SplitListing: lambda job, meter: split_listing(job),
            frames.InspectTool: inspect_tool,
            frames.InspectOperatorSchema: inspect_operator_schema,
            frames.CheckArguments: checker.arguments,
            frames.CheckResult: checker.result,
            frames.CheckElicitation: checker.elicitation,
            frames.CheckValue: checker.value,
        }

    def do(self, job: Job, send: Callable[[Frame], None]) -> Frame:
        try:
            return self._handlers[type(job)](job, Meter(job, send, arm))
        except UnreadableError as error:
            return Unreadable(error.verdict, error.reason)
        except BaseException as error:  # a panic in the pattern engine is not an Exception
            return Raised(type(error).__name__)
        finally:
            arm(0)

    def serve(self, channel: socket.socket, memory_bytes: int) -> None:
        """Return when the service closes the channel."""
        serial = 0
        too_big = _peak_memory() + memory_bytes // 4

        def send(frame: Frame) -> None:
            channel.sendall(pack(frame, serial))

        # Garbage is collected between jobs, so that no call pays for another's.
        gc.disable()
        while data := channel.recv(1 << 16):
            length, serial, _ = HEADER.unpack_from(data)
            while missing := HEADER.size + length - len(data):
                if not (rest := channel.recv(missing, socket.MSG_WAITALL)):
                    return
                data += rest
            reply = self.do(decode_job(memoryview(data)[HEADER.size :]), send)
            # What one server leaves in memory must not make another's call run out of it.
            channel.sendall(pack(reply, serial, retire=_peak_memory() > too_big))
            self._checker.cache.trim()
            if gc.get_count()[0] > _ALLOCATIONS_BETWEEN_COLLECTIONS:
                gc.collect()
