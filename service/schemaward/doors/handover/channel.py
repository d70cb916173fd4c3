"""The service's end of a handover's connection: it writes frames, and is the session's log."""

import json

from ...api.handover import frame
from ...protocol.messages import encoded
from ...telemetry.labels import Level
from ...telemetry.log import Log, log_line
from ...upstream.lines import Lines


class Channel:
    def __init__(self, lines: Lines) -> None:
        self.lines = lines

    def send(self, kind: bytes, message: bytes = b"", /, **header: object) -> None:
        self.lines.send(frame(kind, json.dumps(header).encode() if header else b"", message))

    def respond(self, request_id: object, message: bytes) -> None:
        self.lines.send(frame(b"host", b'{"id":%b}' % encoded(request_id), message))


class SessionLog(Log):
    """A fault of ours is also logged by the service."""

    def __init__(self, channel: Channel, services: Log) -> None:
        super().__init__(None)
        self._lines, self._services = channel.lines, services

    def __call__(self, level: Level, event: str, **facts: object) -> None:
        if event == "internal_error":
            self._services(level, event, **facts)
        if not self._lines.backed_up:
            self._lines.send(frame(b"log", log_line(level, event, facts).rstrip()))
