"""Keeps the gate's copy of the server's tools current, and tells the host when the gate's verdict on them changes."""

from collections.abc import Callable
from typing import Any

from schemaward_inspect.findings import QUARANTINE_CODES
from schemaward_worker.jsontext.outline import source

from ..api import replies
from ..api.answers import Decision, Report
from ..api.callers import Caller
from ..api.calls import Call
from ..api.errors import RefusedError, ServerError
from ..client.flows import Flows
from ..config.settings import Limits
from .actions import Task
from .messages import META, Params, inside
from .own_requests import ErrorResponseError, OwnRequests
from .pages import gather_pages
from .tasks import Flow, Lock, Tasks

# Also the least time between the listings that a server's notices, or its `ttlMs`, can cause.
_LOOK_AGAIN_S = 1
_QUIET_S = 4
_LONGEST_TTL_S = 86_400
_BORROWED = tuple(f"{META}{key}" for key in ("protocolVersion", "clientCapabilities", "clientInfo"))


class ToolList:
    def __init__(
        self, tasks: Tasks, flows: Flows, label: str, own: OwnRequests, limits: Limits, announce: Callable[[], None]
    ) -> None:
        self.limits = limits
        self._tasks, self._flows, self._label = tasks, flows, label
        self._own = own
        self._announce = announce
        self._lock = Lock(tasks)
        self._current = False
        # The last listing's report, or the reply that refused it.
        self._last: Any = None
        self._notices = 0
        self._asked_with: tuple[Params, str | None] = ({}, None)
        self._available: set[str | None] = set()
        self._left_out: set[str | None] = set()
        self._look_soon = self._list_soon = False
        self._watcher: Task | None = None
        self._expiry: Task | None = None

    def fetch(self, params: Params, revision: str | None, caller: Caller | None) -> Flow[Any]:
        """List afresh, for the host's own request. Returns the report, or the reply that refuses."""
        return self._lock.holding(self._fetch(params, revision, caller))

    def ready_for(self, call_params: Params, revision: str | None) -> Flow[Any]:
        """List first if the gate has no current list. Returns the reply that refuses the call if that fails."""
        if self._current:
            return None
        return (yield from self._lock.holding(self._catch_up(_borrowed(call_params), revision, self._last)))

    def server_changed(self, *, list_soon: bool) -> None:
        self._current, self._list_soon = False, list_soon
        self._notices += 1

    def decided(self, tool: str | None, decision: Decision) -> None:
        if decision.findings and decision.verdict == "unavailable" and tool in self._available:
            self._look_soon = True

    def _catch_up(self, params: Params, revision: str | None, before: object) -> Flow[Any]:
        # Calls that waited share a failure, or each would wait out a listing of its own.
        failed_meanwhile = self._last is not before and not isinstance(self._last, Report)
        if not self._current and not failed_meanwhile:
            yield from self._fetch(params, revision)
        return None if isinstance(self._last, Report) else self._last

    def _watch(self) -> Flow[None]:
        """A shared service tells nobody of a release, a reload or another view's quarantine, so keep asking."""
        while True:
            for _ in range(_QUIET_S):
                yield _LOOK_AGAIN_S
                if self._look_soon or self._list_soon:
                    break
            yield from self._lock.holding(self._look_again())

    def _look_again(self) -> Flow[None]:
        must_list, self._look_soon, self._list_soon = self._list_soon and not self._current, False, False
        if must_list:
            yield from self._fetch(*self._asked_with)
        elif isinstance(self._last, Report):
            report = yield from self._flows.ask(Call("tools", self._label))
            if isinstance(report, Report) and self._note(report):
                self._announce()

    def _fetch(self, params: Params, revision: str | None, caller: Caller | None = None) -> Flow[Any]:
        self._asked_with = _borrowed(params), revision
        self._watcher = self._watcher or self._tasks.start(self._watch())
        try:
            self._last = yield from self._list(params, revision, caller)
        except ServerError as error:
            self._tasks.note("warning", "listing_failed", message=str(error))
            is_theirs = isinstance(error, ErrorResponseError) and b'{"error":%b}' % error.error
            self._current, self._last = False, is_theirs or replies.error(replies.INTERNAL_ERROR, str(error))
        except RefusedError as error:
            self._current, self._last = False, error.decision
        return self._last

    def _list(self, params: Params, revision: str | None, caller: Caller | None) -> Flow[Report]:
        notices = self._notices
        pages = yield from gather_pages(self._tasks, self._own, params, revision, self.limits)
        self._current = False  # if this is cancelled, the gate may have either list
        report = yield from self._flows.put_tools(self._label, pages.text, caller)
        self._current = notices == self._notices
        self._tasks.cancel(self._expiry)
        if pages.ttl_s is not None:
            self._expiry = self._tasks.later(min(max(pages.ttl_s, _LOOK_AGAIN_S), _LONGEST_TTL_S), self._expire)
        self._log_news(report)
        self._note(report)
        return report

    def _expire(self) -> None:
        self._current = False

    def _log_news(self, report: Report) -> None:
        if report.unmatched_name and self._last is None:
            self._tasks.note("warning", "unmatched_name", server=self._label.partition(":")[0])
        left_out = {tool.name: each for tool in report.tools for each in tool.advice if each.code == "not_shown"}
        for name in left_out.keys() - self._left_out:
            self._tasks.note("warning", "tool_left_out", tool=name, message=left_out[name].message)
        self._left_out = set(left_out)

    def _note(self, report: Report) -> bool:
        """Whether other tools are available than before."""
        before, self._available = self._available, {tool.name for tool in report.tools if tool.available}
        self._look_soon |= any(each.code in QUARANTINE_CODES for tool in report.tools for each in tool.findings)
        return self._available != before


def _borrowed(params: Params) -> Params:
    """From 2026-07-28 each request says who asks and in which revision, so ours take that from one of the host's."""
    kept = {key: source(part) for key, part in inside(params, "_meta").items() if key in _BORROWED}
    return {"_meta": kept} if kept else {}
