"""Keeps the gate's copy of the server's tools current, and tells the host when the gate's verdict on them changes."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Protocol

from schemaward_inspect.canonical import compact, digest
from schemaward_inspect.findings import QUARANTINE_CODES, Finding, finding
from schemaward_worker.jsontext.outline import edited

from ..api import replies
from ..api.answers import Decision, Report
from ..api.errors import ServerError
from ..config.settings import table_name
from ..protocol.messages import Params, given, inside
from .asking import BesideGate, patiently
from .notices import Notices
from .pages import Asking, ErrorResponseError, Pages, borrowed, gather_pages
from .peer import Host
from .requests import RefusalError, Request

# The least time between the listings that a server's notices, or its `ttlMs`, can cause.
_BETWEEN_LISTINGS_S = 1
_MOST_SHOWN, _MOST_LOGGED = 8192, 20


class ToolEvent(NamedTuple):
    """`code` is a finding's, or else the verdict on a call."""

    kind: Literal["missing", "frozen", "refused"]
    tool: str | None
    code: str
    digest: str | None


class Shared(Protocol):
    """The listing of a session that other replicas serve too."""

    async def recall(self, *, for_host: bool) -> Pages | None: ...

    async def remember(self, pages: Pages, *, for_host: bool) -> None: ...

    def forget(self) -> None: ...


class ToolList:
    """It keeps no listing, only the digests that the host was shown."""

    def __init__(
        self,
        session: BesideGate,
        host: Host,
        notices: Notices,
        shared: Shared | None,
        on_event: Callable[[ToolEvent], None] | None,
        *,
        logs_refusals: bool,
    ) -> None:
        self.on_event = on_event
        self._events: set[ToolEvent] = set()
        # The gate's notice, and the last that the model got in a result, with whether that was all text.
        self._notice: str | None = None
        self._told: tuple[str | None, bool] = (None, False)
        self._session, self._host, self._announce = session, host, notices.announce_change
        self._lock, self._now = asyncio.Lock(), asyncio.get_running_loop().time
        self._current_until = 0.0
        self.shared, self.logs_refusals = shared, logs_refusals
        self.digests: dict[str | None, str | None] = {}
        # How many listings have ended, and the reply that refused the last, if one did.
        self._listings = 0
        self._refusal: Any = None
        self._notices = 0
        self._asked_with: Asking | None = None
        self.available: set[str | None] = set()
        # All that the host has been shown here, once it has asked.
        self.shown: set[str | None] | None = None
        # Changes whenever the host should list again.
        self.fingerprint = ""
        self._left_out: set[str | None] = set()
        self._must_list = self._must_look = self._is_following = False

    async def fetch(self, asking: Asking) -> Report:
        """List afresh, for the host's own request."""
        async with self._lock:
            if report := await self._fetch(asking, for_host=True):
                earlier = self.shown if self.shown and len(self.shown) < _MOST_SHOWN else set()
                self.shown = earlier | self.available
                return report
            raise RefusalError(self._refusal)

    def was_shown(self, name: str | None, findings: list[Finding]) -> bool:
        """A host may have listed in another session, as LangChain does. That showed what is held or quarantined."""
        if self.shown is not None and (name in self.shown or not self._host.requests.multiplexed):
            return name in self.shown
        held = finding("unapproved", server=self._session.account.party.server)
        return any(each.code in QUARANTINE_CODES or each == held for each in findings)

    def with_notice(self, response: Params) -> Params:
        """Adds the notice to the first result. Some hosts drop the text of one that has structured content."""
        result = inside(response, "result")
        content, is_text = result.get("content"), given(result, "structuredContent") is None
        if not self._notice or self._told in ((self._notice, is_text), (self._notice, True)):
            return response
        if not isinstance(content, bytes) or not content.startswith(b"["):
            return response
        self._told, blocks = (self._notice, is_text), content[1:-1].strip()
        block = compact({"type": "text", "text": self._notice})
        return edited(response, ("result", "content"), b"[%b]" % b",".join(filter(None, (blocks, block))))

    async def ready_for(self, request: Request, params: Params) -> None:
        """List first if the gate has no current list. If that fails, the call is refused."""
        if self._now() < self._current_until:
            return
        before = self._listings
        async with self._lock:
            # Calls that waited share a failure, or each would wait out a listing of its own.
            has_failed = self._listings != before and self._refusal is not None
            if self._now() >= self._current_until and not has_failed:
                await self._fetch(Asking(borrowed(params), request.revision, request.caller))
            if self._refusal is not None:
                request.outcome = "refused" if isinstance(self._refusal, Decision) else "failed"
                raise RefusalError(self._refusal)

    async def follow(self) -> None:
        """Have a current list, although the host has asked for none here."""
        async with self._lock:
            if self._now() >= self._current_until:
                await self._fetch(Asking({}, None, self._session.caller))

    def server_changed(self, *, list_soon: bool) -> None:
        self.expire()
        self._must_list = list_soon
        if self.shared:
            self.shared.forget()
        self._follow_soon()

    def expire(self) -> None:
        self._current_until = 0
        self._notices += 1

    def gate_changed(self) -> None:
        self._must_look = True
        self._follow_soon()

    def _follow_soon(self) -> None:
        if self._asked_with and not self._is_following and (self._must_list or self._must_look):
            self._is_following = True
            self._session.spawn(self._follow())

    async def _follow(self) -> None:
        session = self._session
        while self._asked_with and (self._must_list or self._must_look):
            await asyncio.sleep(_BETWEEN_LISTINGS_S if self._must_list else 0)
            async with self._lock:
                must_list = self._must_list and self._now() >= self._current_until
                must_look, self._must_list, self._must_look = self._must_look, False, False
                if must_list:
                    await self._fetch(self._asked_with._replace(caller=session.caller))
                elif must_look and self._refusal is None:
                    report = await patiently(session.gate.get_tools, session.asker())
                    must_look = isinstance(report, Report) and self._note(report)
                if must_look:
                    self._announce()
        self._is_following = False

    async def _fetch(self, asking: Asking, *, for_host: bool = False) -> Report | None:
        self._asked_with, report = Asking(borrowed(asking.params), asking.revision), None
        try:
            answer = await self._list(asking, for_host)
            report, self._refusal = (answer, None) if isinstance(answer, Report) else (None, answer)
        except ServerError as error:
            self._session.log("warning", "listing_failed", message=str(error))
            is_theirs = isinstance(error, ErrorResponseError) and b'{"error":%b}' % error.error
            self._current_until, self._refusal = 0, is_theirs or replies.error(replies.INTERNAL_ERROR, str(error))
        self._listings += 1
        return report

    async def _list(self, asking: Asking, for_host: bool) -> Report | Decision:
        known = await self.shared.recall(for_host=for_host) if self.shared else None
        session, notices = self._session, self._notices
        pages = known or await gather_pages(self._host, asking, session.limits)
        self._current_until = 0  # if this is cancelled, the gate may have either list
        report = await patiently(session.gate.put_tools, session.asker(asking.caller), pages.text)
        if isinstance(report, Report):
            if notices == self._notices:
                ttl_s = float("inf") if pages.ttl_s is None else max(pages.ttl_s, _BETWEEN_LISTINGS_S)
                self._current_until = self._now() + ttl_s
            self._log_news(report)
            self._note(report)
            self.digests = {tool.name: tool.digest for tool in report.tools}
            if self.shared and not known and notices == self._notices:
                await self.shared.remember(pages, for_host=for_host)
        return report

    def _log_news(self, report: Report) -> None:
        log = self._session.log
        if report.unmatched_name and not self._listings:
            log("warning", "unmatched_name")
        left_out = {tool.name: each for tool in report.tools for each in tool.advice if each.code == "not_shown"}
        if self.logs_refusals:
            left_out |= {tool.name: each for tool in report.tools if not tool.available for each in tool.findings[:1]}
        for name in left_out.keys() - self._left_out:
            log("warning", "tool_left_out", tool=name, message=left_out[name].message)
        self._left_out = set(left_out)

    def _note(self, report: Report) -> bool:
        """Whether other tools are available than before, or there is another notice."""
        before, self.available = self.fingerprint, {tool.name for tool in report.tools if tool.available}
        frozen = sorted(str(tool.name) for tool in report.tools if tool.frozen)
        self.fingerprint, self._notice = (
            digest([sorted(map(str, self.available)), frozen, report.notice]),
            report.notice,
        )
        self._tell_events(report)
        return self.fingerprint != before

    def _tell_events(self, report: Report) -> None:
        events = [ToolEvent("frozen", each.name, "not_approved", each.digest) for each in report.tools if each.frozen]
        for tool in report.tools:
            if why := tool.findings or [each for each in tool.advice if each.code == "not_shown"]:
                events.append(ToolEvent("missing", tool.name, why[0].code, tool.digest))
        news, self._events = [each for each in events if each not in self._events], set(events)
        if frozen := [each.tool for each in news if each.kind == "frozen"]:
            name = self._session.account.party.server
            message = (
                f"these tools have changed, and are shown as they were approved; see `schemaward review {name}`. "
                f'For a server that you are editing, set approval = "off" in [{table_name(name)}]'
            )
            self._session.log("warning", "tools_frozen", tools=frozen[:_MOST_LOGGED], message=message)
        if self.on_event:
            for each in news:
                self.on_event(each)
