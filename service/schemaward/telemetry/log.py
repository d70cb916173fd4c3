"""JSON lines on standard error, written by a thread so that a stalled or failing reader never stalls a decision."""

import json
import os
import select
import threading
import time
from collections import deque
from datetime import UTC, datetime
from queue import SimpleQueue
from typing import Protocol, TextIO

from .labels import Level

# Audit lines have room of their own. Another line is taken only while less than its limit waits in all, so it uses
# neither their room nor, once they fall behind, the reader's time. What a server or host prints gives way first.
_AUDIT_BYTES, _USUAL_BYTES, _OUTPUT_BYTES = 8 << 20, 4 << 20, 1 << 20
_OUTPUT = frozenset({"server_output", "stray_output", "unsolicited_response", "message_refused"})
_LONGEST_TEXT = 1000
_GATHER_S, _RETRY_S, _LAST_FLUSH_S = 0.002, 0.2, 1

_Line = tuple[bytes, bool]  # and whether it is an audit line


class Logger(Protocol):
    def __call__(self, level: Level, event: str, **facts: object) -> None: ...


class Log:
    """With no stream, it says nothing."""

    def __init__(self, stream: TextIO | None) -> None:
        self.dropped = self._audit_dropped = self._reported = 0
        self._waiting_bytes = self._audit_bytes = 0
        # Both are reentrant, since a finalizer may log at any moment.
        self._counting = threading.RLock()
        self._new: SimpleQueue[_Line] = SimpleQueue()
        # The writer's own: the lines that it has taken, and whether the first is partly written.
        self._taken: deque[_Line] = deque()
        self._is_mid_line = self._is_closed = False
        self._writer = stream and threading.Thread(target=self._run, args=(stream.fileno(),), daemon=True)
        if self._writer:
            self._writer.start()

    def __call__(self, level: Level, event: str, **facts: object) -> None:
        if not self._writer:
            return
        is_audit = event == "audit"
        with self._counting:
            if not self._has_room(event):
                self.dropped += 1
                self._audit_dropped += is_audit
                return
            line = log_line(level, event, facts)
            self._count(len(line), is_audit)
        self._new.put((line, is_audit))

    def close(self) -> None:
        if self._writer:
            self._is_closed = True
            self._new.put((b"", False))
            self._writer.join(_LAST_FLUSH_S)

    def _has_room(self, event: str) -> bool:
        if event == "audit":
            return self._audit_bytes < _AUDIT_BYTES
        return self._waiting_bytes < (_OUTPUT_BYTES if event in _OUTPUT else _USUAL_BYTES)

    def _count(self, size: int, is_audit: bool) -> None:
        self._waiting_bytes += size
        self._audit_bytes += size * is_audit

    def _run(self, descriptor: int) -> None:
        writable = select.poll()
        writable.register(descriptor, select.POLLOUT)
        while self._taken or not (self._is_closed and self._new.empty()):
            while not (self._taken and self._new.empty()):
                self._taken.append(self._new.get())
            try:
                # Not through sys.stderr: a thread stuck inside its buffer would abort the interpreter's exit.
                self._forget(os.write(descriptor, self._batch()))
            except BlockingIOError:
                writable.poll()
            except OSError:
                self._shed()
                if self._is_closed:
                    return
                time.sleep(_RETRY_S)
            else:
                if not self._taken:
                    self._report_losses()
                    time.sleep(_GATHER_S)  # waking this thread costs a caller more than its line does

    def _batch(self) -> bytearray:
        """A pipe keeps up to PIPE_BUF in one piece among other writers. More goes only for audit lines to catch up."""
        most, batch = max(select.PIPE_BUF, self._audit_bytes // 8), bytearray()
        for line, _ in self._taken:
            if batch and len(batch) + len(line) > most:
                break
            batch += line
        return batch

    def _forget(self, written: int) -> None:
        with self._counting:
            while self._taken and len(self._taken[0][0]) <= written:
                line, is_audit = self._taken.popleft()
                self._count(-len(line), is_audit)
                written -= len(line)
                self._is_mid_line = False
            if written:
                line, is_audit = self._taken[0]
                self._taken[0] = line[written:], is_audit
                self._count(-written, is_audit)
                self._is_mid_line = True

    def _shed(self) -> None:
        """After a failed write, only audit lines and the rest of a begun line wait for the next try."""
        kept = deque([self._taken.popleft()] if self._is_mid_line else [])
        kept.extend(each for each in self._taken if each[1])
        lost = [len(line) for line, is_audit in self._taken if not is_audit]
        self._taken = kept
        with self._counting:
            self._count(-sum(lost), False)
            self.dropped += len(lost)

    def _report_losses(self) -> None:
        if self._reported != self.dropped and self._has_room("lines_dropped"):
            self._reported = self.dropped
            self("warning", "lines_dropped", total=self._reported, audit=self._audit_dropped)


def log_line(level: Level, event: str, facts: dict[str, object]) -> bytes:
    for key, fact in facts.items():
        if isinstance(fact, str) and len(fact) > _LONGEST_TEXT:
            facts[key] = fact[:_LONGEST_TEXT]
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps({"time": now, "level": level, "event": event, **facts}).encode() + b"\n"
