"""Copies between the host and a service, and keeps the session alive from one service to the next.

The host's lines go up as they are, and frames come down. docs/reference/handover.md has the frames and the states.
"""

import json
import os
import select
import signal
from collections.abc import Callable
from time import monotonic

from ..api.errors import UnreachableError
from ..api.handover import MOST_MISSED_BEATS
from .child import Child
from .link import Link
from .output import browse, log, write_error
from .requests import HostLine, Id, cancellation, failure
from .streams import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_BETWEEN_TRIES_S, _EXIT_S, _LAST_OUTPUT_S = 2, 1.5, 5
_LINKED, _LEAVING, _UNLINKED, _ENDED = "linked", "leaving", "unlinked", "ended"
_SERVICE_ENDED, _SERVER_ENDED = "the Schemaward service ended", "the server has ended"


def on_interruption(handler: Callable[..., object]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, handler)


class Pump:
    """`connect` takes the hello and the child, and gives a new link. `link` is one that is open already."""

    def __init__(
        self, connect: Callable[..., Link], hello: dict[str, object], child: Child | None, link: Link | None
    ) -> None:
        self._connect, self._hello, self._child = connect, hello, child
        self._state, self._link, self._status = _UNLINKED, link, 2
        self._host, self._service, self._longest_line = Stream.standard(), Stream(-1, -1), 1 << 24
        # The method of each request that a service has, and the lines that wait for the next service.
        self._open: dict[Id, str] = {}
        self._held: list[HostLine] = []
        # The server's requests that the host has, by the id that the host knows.
        self._asked: dict[Id, Id | None] = {}
        self._is_overlong = self._end_was_sent = self._exit_was_sent = self._was_signalled = False
        # While linked, when the next beat is due and how many were missed. Otherwise when to try again.
        self._due, self._missed_beats, self._last_failure = 0.0, 0, ""
        if link:
            self._adopt(link)

    def run(self) -> int:
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        on_interruption(self._interrupt)
        if not self._link:
            self._reconnect()
        while self._state != _ENDED:
            self._step(signals)
        return self._end()

    def _interrupt(self, number: int, _: object) -> None:
        """A server gets the host's own signal, and as long to end as the host allows."""
        self._was_signalled = True
        if self._child:
            self._child.signal(number)
        else:
            self._state, self._status = _ENDED, 0

    def _step(self, signals: int) -> None:
        host, service, link = self._host, self._service, self._link
        reading, writing = [signals], [each.target for each in (host, service) if each.unwritten]
        # While one side leaves a line's limit unread, the other is held back.
        if (room := self._longest_line - len(host.unwritten)) >= 0:
            if link:
                reading.append(service.source)
            is_full = (link and service.unwritten) or (self._held and sum(len(each.text) for each in self._held) > room)
            if not (host.has_ended or is_full):
                reading.append(host.source)
        ready, _, _ = select.select(reading, writing, [], max(self._due - monotonic(), 0))
        if signals in ready:
            os.read(signals, 4096)
            self._look_at_child()
        if link and service.source in ready:
            self._missed_beats = 0
            self._take_frames(service.read())
        elif link and monotonic() >= self._due:
            self._due, self._missed_beats = monotonic() + link.beat_s, self._missed_beats + (room >= 0)
        if link and self._state != _ENDED and (service.has_ended or self._missed_beats > MOST_MISSED_BEATS):
            self._lose(link)
        if host.source in ready:
            self._read_host()
        host.write()
        if self._state == _UNLINKED:
            self._without_service()
        elif self._link and self._state != _ENDED:
            self._write_service(self._link)

    def _look_at_child(self) -> None:
        if self._link and self._child and not self._exit_was_sent and (status := self._child.status()) is not None:
            self._link.report_exit(status, self._child.account() if status and not self._was_signalled else "")
            self._exit_was_sent = True
            if self._was_signalled:  # its host must not wait for a frozen service
                self._missed_beats, self._due = MOST_MISSED_BEATS, monotonic() + _EXIT_S

    def _read_host(self) -> None:
        host, service = self._host, self._service
        lines = host.read() or (host.lines_ended_by(b"\n") if host.has_ended else [])
        if self._state == _LINKED and len(lines) == 1 and not self._is_overlong:
            service.send(lines[0])
            service.write()  # so that the service works on it while we read it
            self._note_open(HostLine(lines.pop()))
        for line in lines:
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
        if self._state == _UNLINKED or (
            self._state == _LEAVING and line.method and (self._held or line.id is not None)
        ):
            self._held += [line] if line.method else []
            return
        self._note_open(line)
        self._service.send(line.text)

    def _note_open(self, line: HostLine) -> None:
        if line.id is not None:
            self._open.setdefault(line.id, line.method)

    def _write_service(self, link: Link) -> None:
        self._service.write()
        if self._service.unwritten or self._end_was_sent:
            return
        if self._host.has_ended and not self._held:
            self._end_was_sent = True
            link.report_end_of_input()
        elif self._state == _LEAVING and all(method == "subscriptions/listen" for method in self._open.values()):
            self._lose(link)

    def _take_frames(self, lines: list[bytes]) -> None:
        for line in lines:
            kind, text, message = line.split(b"\t", 2)
            if kind == b"log":
                write_error(text + b"\n")
                continue
            if kind == b"host" and message:
                self._host.send(message)
                if len(lines) == 1:
                    self._host.write()
            header: dict[str, Any] = json.loads(text.decode()) if text else {}
            if kind == b"host":
                if "id" in header:
                    self._open.pop(header["id"], None)
                if "asks" in header:
                    self._asked[header["asks"]] = header["for"]
            elif kind == b"settled":
                self._asked.pop(header["asks"], None)
            elif kind == b"state":
                self._hello["resume"] = header["resume"]
            elif kind == b"writing":
                self._hello["ends_line"] = header["may_tear"]
            elif kind == b"leaving" and self._state == _LINKED:
                self._state = _LEAVING
            elif kind == b"browse":
                browse(header["url"])
            elif kind == b"signal" and self._child and not (self._was_signalled and self._child.status() is None):
                self._child.signal(header["number"])
            elif kind == b"close" and self._child:
                self._child.close_input()
            elif kind == b"end":
                self._open.clear()
                self._state, self._status = _ENDED, header.get("status", 1)

    def _adopt(self, link: Link) -> None:
        self._state, self._link, self._longest_line = _LINKED, link, link.longest_line
        self._status, self._missed_beats, self._last_failure, self._hello["unanswered"] = 0, 0, "", []
        self._service, self._due = Stream(link.socket.fileno(), link.socket.fileno()), monotonic() + link.beat_s
        self._take_frames(self._service.lines_ended_by(link.unread))
        held, self._held, self._exit_was_sent = self._held, [], False
        for line in held:
            self._take(line)
        self._look_at_child()

    def _lose(self, link: Link) -> None:
        link.close()
        self._state, self._link, self._due = _UNLINKED, None, 0
        self._service.unwritten.clear()
        self._fail_open(_SERVICE_ENDED)
        for each in self._asked:
            self._host.send(cancellation(each, _SERVICE_ENDED))
        self._hello["unanswered"] = [each for each in self._asked.values() if each is not None]
        self._asked.clear()

    def _fail_open(self, reason: str) -> None:
        for request_id, method in self._open.items():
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
            if child and self._was_signalled:
                child.wait()
            if child and child.stop(_EXIT_S):
                self._status = child.wait() or self._status
            self._state = _ENDED
        elif self._held or monotonic() >= self._due:
            self._reconnect()

    def _reconnect(self) -> None:
        try:
            self._adopt(self._connect(self._hello, self._child, is_suspect=self._missed_beats > MOST_MISSED_BEATS))
        except UnreachableError as error:
            if self._held or str(error) != self._last_failure:
                log("error", "service_unreachable", message=str(error))
            self._due, self._last_failure = monotonic() + _BETWEEN_TRIES_S, str(error)
            self._refuse_held(f"the Schemaward service cannot be reached: {error}")

    def _end(self) -> int:
        host = self._host
        if self._link:
            self._link.close()
        if self._child:
            self._child.stop(0)
            self._status = self._child.wait() if self._was_signalled else self._status
        self._fail_open(_SERVER_ENDED)
        self._refuse_held(_SERVER_ENDED)
        deadline = monotonic() + _LAST_OUTPUT_S
        while host.unwritten and select.select([], [host.target], [], max(deadline - monotonic(), 0))[1]:
            host.write()
        return self._status
