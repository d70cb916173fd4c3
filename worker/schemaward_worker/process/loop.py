"""A worker's life once it is confined: read a job, do it under its budget, reply."""

import gc
import resource
import socket
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

from ..jobs.checks import Checker
from ..jobs.comparing import compare_tools
from ..jobs.listing import split_listing
from ..jobs.meter import Meter
from ..jobs.texts import check_skill_file, digest_instructions, digest_list
from ..jobs.tools import freeze_tool, inspect_operator_schema, inspect_tool, show_events
from ..jsontext.decoding import UnreadableError
from ..protocol import frames
from ..protocol.frames import HEADER, Frame, Job, Raised, Unreadable, decode_job, pack
from .timer import arm

_ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_TOO_SHORT_TO_GROW_S = 0.0005
_LONGEST_BATCH_S = 0.01
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT


class _LeftError(Exception):
    pass


def _leave(_: Frame) -> None:
    raise _LeftError


class Worker:
    def __init__(self, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        # The seconds that the timer was set to while this worker was idle, as a CPU clock stands still then.
        self._preset_s = 0.0
        self._checker = checker = Checker(memory_bytes)
        self._handlers: dict[type, Callable[[Any, Meter], Frame]] = {
            frames.SplitListing: lambda job, meter: split_listing(job),
            frames.DigestList: lambda job, meter: digest_list(job),
            frames.CheckSkillFile: lambda job, meter: check_skill_file(job),
            frames.ShowEvents: show_events,
            frames.FreezeTool: freeze_tool,
            frames.CompareTools: compare_tools,
            frames.DigestInstructions: lambda job, meter: digest_instructions(job),
            frames.InspectTool: inspect_tool,
            frames.InspectOperatorSchema: inspect_operator_schema,
            frames.CheckArguments: checker.arguments,
            frames.CheckResult: checker.result,
            frames.CheckElicitation: checker.elicitation,
            frames.CheckValue: checker.value,
            frames.CheckBatch: self._batch,
        }

    def do(self, job: Job, send: Callable[[Frame], None]) -> Frame:
        try:
            return self._handlers[type(job)](job, Meter(job, send, self._arm))
        except UnreadableError as error:
            return Unreadable(error.verdict, error.reason)
        except BaseException as error:  # a panic in the pattern engine is not an Exception
            return Raised(type(error).__name__)

    def _batch(self, batch: frames.CheckBatch, _: Meter) -> frames.Passed:
        """Each job has its own budget. One that needs compiling or explaining is left, as are all after a time."""
        ends, verdicts = monotonic() + _LONGEST_BATCH_S, list[frames.Valid | None]()
        for job in batch.jobs:
            reply = self.do(job, _leave) if monotonic() < ends else None
            verdicts.append(reply if type(reply) is frames.Valid else None)
            if type(reply) is Raised and reply.error != _LeftError.__name__:
                raise RuntimeError  # its state can no longer be trusted
        return frames.Passed(verdicts)

    def _arm(self, seconds: float) -> None:
        if seconds != self._preset_s:
            arm(seconds)
        self._preset_s = 0

    def serve(self, channel: socket.socket) -> None:
        """Return when the service closes the channel."""
        serial = 0
        too_big = _peak_memory() + self._memory_bytes // 4

        def send(frame: Frame) -> None:
            channel.sendall(pack(frame, serial))

        # Garbage is collected between jobs, so that no call pays for another's.
        gc.disable()
        while data := channel.recv(1 << 16):
            length, serial, _ = HEADER.unpack_from(data)
            while missing := HEADER.size + length - len(data):
                self._arm(0)
                if not (rest := channel.recv(missing, socket.MSG_WAITALL)):
                    return
                data += rest
            began, job = monotonic(), decode_job(memoryview(data)[HEADER.size :])
            reply = self.do(job, send)
            if took_long := monotonic() - began > _TOO_SHORT_TO_GROW_S:
                arm(0)
            # What one server leaves in memory must not make another's call run out of it.
            channel.sendall(pack(reply, serial, (took_long or not serial % 64) and _peak_memory() > too_big))
            self._checker.cache.trim()
            if gc.get_count()[0] > _ALLOCATIONS_BETWEEN_COLLECTIONS:
                arm(0)
                gc.collect()
            # Most likely the next job is a small one too, which then need not wait for this.
            self._preset_s = job.budget.seconds(0)
            del job, reply, data
            arm(self._preset_s)
