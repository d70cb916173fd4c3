"""What a door gives a session, and what a session gives its handlers."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from ..telemetry.log import Logger
from .asking import BesideGate
from .notices import Notices
from .peer import Host, Server, ToHost
from .records import Records
from .requests import Request
from .tool_list import Shared, ToolEvent, ToolList


class Door(NamedTuple):
    to_host: Callable[[ToHost], None]
    log: Logger
    # Waits while the host is not reading, where that should hold the server back.
    host_is_ready: Callable[[], Awaitable[None]] | None = None
    # Is told when a request of the server's is no longer open.
    on_settled: Callable[[Request], None] | None = None
    # For the gate to check, and the label that the client chose, if that has a view.
    token: str | None = None
    named_view: str | None = None
    # The log is not the gate's, which tells of refused tools already.
    has_own_log: bool = False
    is_remote_behind_stdio: bool = False
    # The host is many stateless clients, and each request comes on a stream of its own.
    multiplexed: bool = False
    # Another process has, or had, requests open in this session, so no sender's id is safe to pass on.
    renumbers: bool = False
    # Where they outlive this session, or other replicas share them.
    records: Records | None = None
    shared_listing: Shared | None = None
    # Names one run of the server, which may number its tasks from 1. It is empty where sessions share a server.
    run: str = ""
    # Is told of each tool that is missing, frozen or refused.
    on_event: Callable[[ToolEvent], None] | None = None


class Relay(BesideGate, Protocol):
    """A session, as its handlers see it."""

    door: Door
    host: Host
    server: Server
    notices: Notices
    tools: ToolList
    records: Records
    run: str
    held_prompts: list[str]
    host_shows_forms: bool

    def agree(self, revision: str) -> None: ...
