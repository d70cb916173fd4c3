"""The blocking client."""

import contextlib
import os
import socket
import time
from pathlib import Path
from typing import Any, Self

from ..api.answers import Answer, Decision, Report
from ..api.routes import Target
from ..config.locations import socket_path
from .flows import CheckedCall, Flow, Flows, T
from .wire import Responses, request, unreachable


class Connections:
    """Kept alive between calls, and safe to share among threads."""

    def __init__(self, path: Path, timeout_s: float) -> None:
        self._path = path
        self._timeout_s = timeout_s
        self._idle: list[tuple[socket.socket, Responses]] = []

    def ask(self, call: Target, body: bytes = b"") -> Answer:
        try:
            # One that was kept may have been closed since. Every request is safe to repeat.
            with contextlib.suppress(IndexError, ConnectionError):
                return self._exchange(*self._idle.pop(), call, body)
            return self._exchange(self._connect(), Responses(), call, body)
        except OSError as error:
            raise unreachable(self._path, error) from error

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection, _ in idle:
            connection.close()

    def _connect(self) -> socket.socket:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(self._timeout_s)
            connection.connect(str(self._path))
            return connection.dup()

    def _exchange(self, connection: socket.socket, responses: Responses, call: Target, body: bytes) -> Answer:
        answer = None
        try:
            with contextlib.suppress(BrokenPipeError):  # a refusal may have come before the body was all sent
                connection.sendall(request(call, body))
            while answer is None:
                answer = responses.feed(connection.recv(1 << 16), call)
            return answer
        finally:
            if answer is not None and responses.reusable:
                self._idle.append((connection, responses))
            else:
                connection.close()


class Client:
    """Asks a running service. It raises UnreachableError rather than decide anything itself.

    A value is decoded JSON, or `bytes` of JSON text. `busy_s` bounds the time spent retrying `busy`.
    """

    def __init__(
        self, socket: str | os.PathLike[str] | None = None, *, timeout_s: float = 60, busy_s: float = 5
    ) -> None:
        self._connections = Connections(socket_path(socket), timeout_s)
        self._flows = Flows(busy_s)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connections.close()

    def put_tools(self, server: str, listing: Any) -> Report:
        """Replace the server's tools with a `tools/list` result or a list of its pages. Show the model `.result`."""
        return self._run(self._flows.put_tools(server, listing))

    def get_tools(self, server: str) -> Report:
        return self._run(self._flows.report(Target("tools", server)))

    def check_arguments(
        self, server: str, tool: str, arguments: Any, *, token: str | None = None, confirmed: str | None = None
    ) -> CheckedCall:
        return self._run(self._flows.check_arguments(server, tool, arguments, token, confirmed))

    def check_result(self, call: CheckedCall, result: Any) -> Decision:
        return self._run(self._flows.check_result(call, result))

    def check_form(self, server: str, requested_schema: Any) -> Decision:
        return self._run(self._flows.check_form(server, requested_schema))

    def check_answer(self, server: str, requested_schema: Any, answer: Any) -> Decision:
        return self._run(self._flows.check_answer(server, requested_schema, answer))

    def validate(self, schema: Any, instance: Any) -> Decision:
        return self._run(self._flows.validate(schema, instance))

    def release(self, server: str, tool: str) -> Report:
        return self._run(self._flows.report(Target("release", server, tool)))

    def forget(self, server: str) -> None:
        self._run(self._flows.forget(server))

    def review(self, server: str) -> dict[str, Any]:
        """This and the next three need the admin socket."""
        return self._run(self._flows.administer("review", server))

    def approve(
        self, server: str, seen: str, tools: list[str] | None = None, *, by: str | None = None
    ) -> dict[str, Any]:
        return self._run(self._flows.administer("approve", server, seen=seen, tools=tools, by=by))

    def reject(
        self, server: str, seen: str, tools: list[str] | None = None, *, by: str | None = None
    ) -> dict[str, Any]:
        return self._run(self._flows.administer("reject", server, seen=seen, tools=tools, by=by))

    def forget_approvals(self, server: str, *, by: str | None = None) -> dict[str, Any]:
        return self._run(self._flows.administer("forget_approvals", server, by=by))

    def _run(self, flow: Flow[T]) -> T:
        answer: Answer | None = None
        while True:
            try:
                step = flow.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if isinstance(step, tuple):
                answer = self._connections.ask(*step)
            else:
                time.sleep(step)
