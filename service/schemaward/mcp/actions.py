"""What the protocol logic asks of whoever drives it."""

from collections.abc import Generator
from typing import Any

from msgspec import Struct

from ..api.answers import Decision
from ..api.calls import Call
from ..telemetry.labels import Level
from .pending import Request


class Task:
    """One flow of steps, which the driver resumes when what it waits for has come."""

    __slots__ = ("done", "flow", "is_with_driver")

    def __init__(self, flow: Generator[Any, Any, object]) -> None:
        self.flow = flow
        self.done = self.is_with_driver = False


class Send(Struct, kw_only=True):
    """One message for a side.

    `about` is the host's request whose stream it belongs to, or for the server the request that it is or cancels.
    """

    text: bytes
    about: Request | None = None
    # Empty for a response. With no text either, it says that a stream's request was cancelled and will get none.
    method: str = ""
    revision: str | None = None
    # Our own answer to something that the side sent, which may be dropped if that side has stopped reading.
    provoked: bool = False
    # For a response: its error's code, and the gate's decision if that refused.
    error_code: int | None = None
    refusal: Decision | None = None


class ToHost(Send, kw_only=True):
    pass


class ToServer(Send, kw_only=True):
    pass


class Ask(Struct):
    """Resume `task` with the gate's answer."""

    task: Task
    call: Call
    body: bytes


class Wake(Struct):
    """Resume `task` after a time."""

    task: Task
    seconds: float


class Abandon(Struct):
    """What `task` waited for is no longer wanted."""

    task: Task


class Note(Struct):
    level: Level
    event: str
    facts: dict[str, object]


Action = ToHost | ToServer | Ask | Wake | Abandon | Note
