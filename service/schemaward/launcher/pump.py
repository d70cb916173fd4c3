"""Copies between the host and the service, and keeps the session alive from one service to the next.

The host's lines go up as they are. Frames come down: those of docs/reference/handover.md, and `signal`, `close` and
`browse`.
"""

import json
import os
import select
import signal
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from ..api.errors import UnreachableError
from .child import Child
from .link import Link, connect
from .output import browse, log, write_error
from .requests import HostLine, failure
from .streams import Stream

_BETWEEN_TRIES_S, _EXIT_S, _LAST_OUTPUT_S = 2, 1.5, 5


def on_interruption(handler: Callable[..., object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handler)


class Pump:
    _link: Link | None
    _service: Stream
    _longest_line: int

    def __init__(self, link: Link, hello: dict[str, object], child: Child | None) -> None:
        self._hello, self._child, self._host = hello, child, Stream.standard()
        # The method and size of each request that a service has, and the lines that wait for the next service.
        self._open: dict[str | float, tuple[str, int]] = {}
        self._held: list[HostLine] = []
        self._is_overlong = self._end_was_sent = self._is_leaving = self._is_interrupted = self._is_unreachable = False
        self._status: int | None = None
        self._next_try = 0.0
        self._adopt(link)

    def run(self) -> int:
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        on_interruption(self._interrupt)
        self._look_at_child()
        with suppress(KeyboardInterrupt):
            while self._status is None and not self._is_interrupted:
                self._step(signals)
        return self._end()

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True

    def _step(self, signals: int) -> None:
        host, service, link = self._host, self._service, self._link
        reading, writing = [signals], [each.target for each in (host, service) if each.unwritten]
        # While one side leaves a line's limit unread, the other is held back.
        if (room := self._longest_line - len(host.unwritten)) >= 0:
            if link:
                reading.append(service.source)
            if not (host.has_ended or service.unwritten or (self._held and self._held_bytes() > room)):
                reading.append(host.source)
        ready, _, _ = select.select(reading, writing, [], None if link else max(self._next_try - monotonic(), 0))
        if signals in ready:
            os.read(signals, 4096)
            self._look_at_child()
        if link and service.source in ready:
            self._take_frames(service.read())
            if service.has_ended:
                self._lose(link)
        if host.source in ready:
            self._read_host()
        host.write()
        if self._link:
            self._write_service(self._link)
        elif self._status is None and not self._is_interrupted:
            self._without_service()

    def _held_bytes(self) -> int:
        return sum(len(each.text) for each in self._held)

    def _look_at_child(self) -> None:
        if self._link and self._child and (status := self._child.status()) is not None:
            self._link.report_exit(status)

    def _read_host(self) -> None:
        host, service = self._host, self._service
        for line in host.read() or (host.lines_ended_by(b"\n") if host.has_ended else []):
            if self._is_overlong:
                service.send(line)
                self._is_overlong = False
            else:
                self._take(HostLine(line))
        if self._is_overlong or len(host.begun) > self._longest_line:  # which the service refuses, as it comes
            service.unwritten += host.begun
            host.begun.clear()
            self._is_overlong = True

    def _take(self, line: HostLine) -> None:
        """A service that is leaving still gets what its open calls may need."""
        if not self._link or (self._is_leaving and line.method and (self._held or line.id is not None)):
            self._held += [line] if line.method else []
            return
        if line.id is not None:
            self._open.setdefault(line.id, (line.method, len(line.text)))
        self._service.send(line.text)

    def _write_service(self, link: Link) -> None:
        self._service.write()
        if self._service.unwritten or self._end_was_sent:
            return
        if self._host.has_ended and not self._held:
            self._end_was_sent = True
            link.report_end_of_input()
        elif self._is_leaving and all(method == "subscriptions/listen" for method, _ in self._open.values()):
            self._lose(link)

    def _take_frames(self, lines: list[bytes]) -> None:
        for line in lines:
            kind, header, message = line.split(b"\t", 2)
            if kind == b"host":
                if header:
                    self._open.pop(json.loads(header.decode()).get("id"), None)
                if message:
                    self._host.send(message)
            elif kind == b"log":
                write_error(header + b"\n")
            else:
                self._obey(kind, header)

    def _obey(self, kind: bytes, text: bytes) -> None:
        header = json.loads(text or b"{}")
        if kind == b"state":
            self._hello["resume"] = header["resume"]
        elif kind == b"leaving":
            self._is_leaving = True
        elif kind == b"browse":
            browse(header["url"])
        elif kind == b"signal" and self._child:
            self._child.signal(header["number"])
        elif kind == b"close" and self._child:
            self._child.close_input()
        elif kind == b"end":
            self._open.clear()
            self._status = header.get("status", 1)

    def _adopt(self, link: Link) -> None:
        self._link, self._longest_line, self._is_unreachable = link, link.longest_line, False
        self._service = Stream(link.socket.fileno(), link.socket.fileno())
        self._take_frames(self._service.lines_ended_by(link.unread))
        held, self._held = self._held, []
        for line in held:
            self._take(line)

    def _lose(self, link: Link) -> None:
        link.close()
        self._link, self._is_leaving = None, False
        self._service.unwritten.clear()
        # A pipe takes this much in one piece. Of more, the service may have left half a line.
        self._hello["ends_line"] = sum(size for _, size in self._open.values()) >= select.PIPE_BUF
        self._fail_open("the Schemaward service ended")

    def _fail_open(self, reason: str) -> None:
        for request_id, (method, _) in self._open.items():
            self._host.send(failure(request_id, method, reason, None))
        self._open.clear()

    def _refuse_held(self, reason: str) -> None:
        for line in self._held:
            if line.id is not None:
                self._host.send(failure(line.id, line.method, reason, False))
        self._held.clear()

    def _without_service(self) -> None:
        child = self._child
        self._service.unwritten.clear()
        if (self._host.has_ended and not self._held) or (child and (child.input < 0 or child.status() is not None)):
            self._status = child.wait() if child and child.stop(_EXIT_S) else 0
        elif self._held or monotonic() >= self._next_try:
            self._reconnect()

    def _reconnect(self) -> None:
        on_interruption(signal.default_int_handler)
        try:
            link = connect(self._hello, self._child)
        except UnreachableError as error:
            if self._held or not self._is_unreachable:
                log("error", "service_unreachable", message=str(error))
            self._is_unreachable = True
            self._refuse_held("the Schemaward service cannot be reached")
            return
        finally:
            on_interruption(self._interrupt)
            self._next_try = monotonic() + _BETWEEN_TRIES_S
        self._adopt(link)
        self._look_at_child()

    def _end(self) -> int:
        host, child = self._host, self._child
        if self._link:
            self._link.close()
        if child:
            child.stop(0)
        self._fail_open("the server has ended")
        self._refuse_held("the server has ended")
        deadline = monotonic() + _LAST_OUTPUT_S
        while host.unwritten and select.select([], [host.target], [], max(deadline - monotonic(), 0))[1]:
            host.write()
        if self._status is not None:
            return self._status
        return child.wait() if child else 0
