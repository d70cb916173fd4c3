"""The two ends that a launcher copies between. Neither ever makes it wait."""

import os
import stat

_READ_BYTES = 1 << 16


class Stream:
    """`begun` is the line that has not ended yet, and `unwritten` waits for the peer to read."""

    def __init__(self, source: int, target: int) -> None:
        self.source, self.target = source, target
        self.begun, self.unwritten = bytearray(), bytearray()
        self.has_ended = False

    @classmethod
    def standard(cls) -> "Stream":
        """Nothing else may then touch the host's messages, as a browser that is opened for a login would."""
        source, target, nothing = os.dup(0), os.dup(1), os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.dup2(2, 1)
        # Not a terminal, which would be left so for the next program.
        if stat.S_IFMT(os.fstat(target).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK):
            os.set_blocking(target, False)
        return cls(source, target)

    def read(self) -> list[bytes]:
        try:
            data = os.read(self.source, _READ_BYTES)
        except BlockingIOError:
            return []
        except OSError:
            data = b""
        self.has_ended = not data
        return self.lines_ended_by(data)

    def lines_ended_by(self, data: bytes) -> list[bytes]:
        *lines, rest = data.split(b"\n")
        if lines and self.begun:
            lines[0] = b"".join((self.begun, lines[0]))
            self.begun.clear()
        self.begun += rest
        return lines

    def send(self, line: bytes) -> None:
        self.unwritten += line
        self.unwritten += b"\n"

    def write(self) -> None:
        try:
            if self.unwritten:
                del self.unwritten[: os.write(self.target, self.unwritten)]
        except BlockingIOError:
            pass
        except OSError:  # the peer has gone, which reading will show
            self.unwritten.clear()
