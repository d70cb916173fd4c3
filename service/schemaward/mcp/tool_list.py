"""Keeps the gate's copy of the server's tools current, and tells the host when the gate's verdict on them changes."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Raw

from schemaward_inspect.findings import QUARANTINE_CODES
from schemaward_worker.jsontext.outline import Members, Outline, written

from ..api import replies
from ..api.answers import Decision, Report
from ..config.settings import Limits
from ..proxy.gate_client import GateClient
from ..telemetry.log import Log
from ..transport.server_process import ServerError
from .capabilities import META
from .messages import opened
from .pages import ErrorResponseError, OwnRequests, gather_pages

# Also the least time between listings that a server's own notices can cause.
_LOOK_AGAIN_S = 1
_QUIET_S = 4


class ToolList:
    def __init__(
        self, door: GateClient, requests: OwnRequests, limits: Limits, announce: Callable[[], None], log: Log
    ) -> None:
        self.limits = limits
        self._door = door
        self._requests = requests
        self._announce = announce
        self._log = log
        self._lock = asyncio.Lock()
        self._current = False
        self._last: Report | Any = None
        self._notices = 0
        self._params: Mapping[str, Outline] | None = None
        self._available: set[str | None] = set()
        self._quarantined = False
        self._look = asyncio.Event()

    async def fetch(self, params: Mapping[str, Outline]) -> Report | Any:
        """List afresh, for the host's own request. Returns the report, or the reply that refuses."""
        async with self._lock:
            return await self._fetch(params)

    async def ready_for(self, call_params: Mapping[str, Outline]) -> Any:
        """List first if the gate has no current list. Returns the reply that refuses the call if that fails."""
        if self._current:
            return None
        before = self._last
        async with self._lock:
            # Calls that waited share a failure, or each would wait out a listing of its own.
            failed_meanwhile = self._last is not before and not isinstance(self._last, Report)
            if not self._current and not failed_meanwhile:
                await self._fetch(_protocol_meta(call_params))
            return None if isinstance(self._last, Report) else self._last

    def server_changed(self) -> None:
        self._current = False
        self._notices += 1
        self._look.set()

    def decided(self, tool: str, decision: Decision) -> None:
        if decision.findings and decision.verdict == "unavailable" and tool in self._available:
            self._look.set()

    async def watch(self) -> None:
        """A shared service tells nobody of a release, a reload or another view's quarantine, so keep asking."""
        while True:
            if not self._quarantined:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._look.wait(), _QUIET_S)
            has_cause = self._look.is_set() or self._current
            self._look.clear()
            if self._params is not None and has_cause:
                await self._look_again(self._params)
            await asyncio.sleep(_LOOK_AGAIN_S)

    async def _look_again(self, params: Mapping[str, Outline]) -> None:
        async with self._lock:
            if not self._current:
                await self._fetch(params)
            elif isinstance(report := await self._door.tools(), Report):
                before = self._available
                self._note(report)
                if self._available != before:
                    self._announce()

    async def _fetch(self, params: Mapping[str, Outline]) -> Report | Any:
        self._last = await self._list(params)
        return self._last

    async def _list(self, params: Mapping[str, Outline]) -> Report | Any:
        self._params, notices = _protocol_meta(params), self._notices
        try:
            answer = await self._door.listing(await gather_pages(self._requests, params, self.limits))
        except ServerError as error:
            self._current = self._quarantined = False
            self._log("warning", "listing_failed", message=str(error))
            if isinstance(error, ErrorResponseError):
                return Raw(f'{{"error":{error.error}}}'.encode())
            return replies.error(replies.INTERNAL_ERROR, str(error))
        self._current = isinstance(answer, Report) and notices == self._notices
        if isinstance(answer, Decision):
            return answer.reply
        self._note(answer)
        return answer

    def _note(self, report: Report) -> None:
        self._available = {tool.name for tool in report.tools if tool.available}
        self._quarantined = any(each.code in QUARANTINE_CODES for tool in report.tools for each in tool.findings)
        if self._quarantined:
            self._look.set()


def _protocol_meta(params: Mapping[str, Outline]) -> Mapping[str, Outline]:
    """From 2026-07-28 each request says its protocol version, so ours borrow that from one of the host's."""
    meta = opened(params.get("_meta"))
    kept = {key: part for key, part in meta.items() if key.startswith(META)} if isinstance(meta, Members) else {}
    return {"_meta": written(kept)} if kept else {}
