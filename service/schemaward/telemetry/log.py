"""JSON lines on standard error, written so that a stalled reader never stalls a decision."""

import contextlib
import json
import queue
import threading
from datetime import UTC, datetime
from typing import TextIO

from .labels import Level

_MOST_WAITING = 10_000
_LONGEST_TEXT = 1000
_LAST_FLUSH_S = 1


class Log:
    """With no stream, it says nothing."""

    def __init__(self, stream: TextIO | None) -> None:
        self.dropped = 0
        self._lines: queue.Queue[bytes | None] = queue.Queue(_MOST_WAITING)
        self._writer = stream and threading.Thread(target=self._write, args=(stream.fileno(),), daemon=True)
        if self._writer:
            self._writer.start()

    def __call__(self, level: Level, event: str, **facts: object) -> None:
        if self._writer:
            entry = {"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "level": level, "event": event}
            cut = {key: fact[:_LONGEST_TEXT] if isinstance(fact, str) else fact for key, fact in facts.items()}
            try:
                self._lines.put_nowait(json.dumps(entry | cut).encode() + b"\n")
            except queue.Full:
                self.dropped += 1

    def close(self) -> None:
        if self._writer:
            with contextlib.suppress(queue.Full):
                self._lines.put(None, timeout=_LAST_FLUSH_S)
                self._writer.join(_LAST_FLUSH_S)

    def _write(self, descriptor: int) -> None:
        # Not through sys.stderr: a thread stuck inside its buffer would abort the interpreter's exit.
        with contextlib.suppress(OSError), open(descriptor, "wb", buffering=0, closefd=False) as stream:
            while line := self._lines.get():
                stream.write(line)
