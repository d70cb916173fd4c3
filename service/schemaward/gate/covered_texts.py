"""Holds a server's instructions and prompts to what was approved, where `approval_covers` has them."""

import hashlib
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Raw

from schemaward_inspect.findings import Finding, finding
from schemaward_inspect.text import quoted
from schemaward_worker.protocol.frames import Digested, DigestInstructions, DigestPrompts, Unreadable

from ..api.answers import Decision, Report, ToolReport
from ..api.calls import Call, party_of
from ..config.settings import Approval, Covered
from ..pool.outcomes import Busy, Failure
from ..pool.pool import Pool
from ..store.approvals import HOLDING_MODES
from ..store.listings import Listed
from .availability import Availability, private_members
from .decisions import Decisions
from .ingest import decoded_name
from .registry import VIEW_IDLE_S
from .views import View

if TYPE_CHECKING:
    from .approvals_sync import ApprovalsSync


class _Text(NamedTuple):
    name: str | None
    text: bytes
    digest: str | None
    findings: list[Finding]
    shown: bytes


class _Read(NamedTuple):
    """What a worker made of one body."""

    origin: bytes
    size: int
    texts: list[_Text]
    extras: bytes
    has_prompts: bool


class CoveredTexts:
    def __init__(
        self, availability: Availability, pool: Pool, decisions: Decisions, approvals: "ApprovalsSync | None"
    ) -> None:
        self._availability, self._pool, self._decisions = availability, pool, decisions
        self.approvals = approvals
        # By label and kind, least lately listed first, each with the time of that.
        self._views: dict[tuple[str, Covered], tuple[_Read, float]] = {}
        self._size = 0

    async def instructions(self, call: Call, body: bytes) -> Report | Decision:
        """The `result` is an object with the members to show in their place."""
        if isinstance(read := await self._read(call, "instructions", body), Decision):
            return read
        # Record an empty list, so that later prompts need approval.
        if not read.has_prompts and self._mode(call, "prompts") != "off":
            await self._record(call, "prompts", _Read(b"", 0, [], b"", False))
        reports, allowed = await self._record(call, "instructions", read)
        return Report(call.label, reports, Raw(b"".join(allowed) or b"{}"))

    async def prompts(self, call: Call, body: bytes) -> Report | Decision:
        if isinstance(read := await self._read(call, "prompts", body), Decision):
            return read
        reports, allowed = await self._record(call, "prompts", read)
        extras = private_members(read.extras, call.revision) if call.caller else read.extras
        return Report(call.label, reports, Raw(b'{%b"prompts":[%b]}' % (extras, b",".join(allowed))))

    async def prompt(self, call: Call) -> Decision:
        """Whether the prompt named `call.tool` may be fetched. It is an `unknown_tool` until the view has listed it."""
        listed = self._views.get((call.label, "prompts"))
        texts = [each for each in listed[0].texts if each.name == call.tool] if listed else []
        if not texts and self._mode(call, "prompts") in HOLDING_MODES:
            unknown = f"unknown prompt: {quoted(call.tool)}"
            if not listed:
                return self._decisions.list_first(call, unknown)
            return self._decisions.refuse(call, "unknown_tool", unknown)
        for each in texts:
            if findings := self._findings(call, "prompts", each):
                return self._decisions.unavailable(call, findings, each.digest)
        return self._decisions.valid(call, None, None, None)

    def forget(self, label: str) -> None:
        self._drop(label, "instructions")
        self._drop(label, "prompts")

    def _mode(self, call: Call, kind: Covered) -> Approval:
        return self._availability.policies.approval(call.server, kind) if self.approvals else "off"

    def _findings(self, call: Call, kind: Covered, text: _Text) -> list[Finding]:
        mode, approvals = self._mode(call, kind), self.approvals
        if text.findings or not approvals or approvals.known(call.server).allows(kind, text.digest, mode):
            return text.findings
        return [finding("unapproved", server=call.server)]

    async def _read(self, call: Call, kind: Covered, body: bytes) -> _Read | Decision:
        origin, policies = hashlib.sha256(body).digest(), self._availability.policies
        if (last := self._views.get((call.label, kind))) and last[0].origin == origin:
            return last[0]
        most = policies.limits.tools_per_server
        job = (
            DigestPrompts(body, policies.budget, most)
            if kind == "prompts"
            else DigestInstructions(body, policies.budget)
        )
        outcome = await self._pool.run(party_of(call.server, call.caller), job)
        if not isinstance(outcome, Digested):
            assert isinstance(outcome, Unreadable | Failure | Busy)
            return self._decisions.undecided(call, outcome)
        texts = [
            _Text(decoded_name(e.name), e.text, e.digest if e.name else None, e.findings, e.shown or e.text)
            for e in outcome.texts
        ]
        return _Read(origin, len(body), texts, outcome.extras, outcome.has_prompts)

    async def _record(self, call: Call, kind: Covered, read: _Read) -> tuple[list[ToolReport], list[bytes]]:
        """Returns a report on each, and the texts of those that may be shown."""
        self._keep(call.label, kind, read)
        mode = self._mode(call, kind)
        listed = {digest: Listed(name, text, mode) for name, text, digest, *_ in read.texts if name and digest}
        names = frozenset(each.name for each in read.texts if each.name)
        if self.approvals and mode != "off":
            await self.approvals.record(call.label, kind, View(listed, names), call)
        found = [(each, self._findings(call, kind, each)) for each in read.texts]
        reports = [ToolReport(each.name, not findings, each.digest, findings, []) for each, findings in found]
        return reports, [each.shown for each, findings in found if not findings]

    def _keep(self, label: str, kind: Covered, read: _Read) -> None:
        """A view that makes way only has to list again."""
        limits, now = self._availability.policies.limits, monotonic()
        if earlier := self._views.pop((label, kind), None):
            self._size -= earlier[0].size
        self._size += read.size
        while self._views and (
            self._size > limits.registry_bytes_per_server
            or len(self._views) >= 2 * limits.servers
            or now - next(iter(self._views.values()))[1] > VIEW_IDLE_S
        ):
            self._drop(*next(iter(self._views)))
        self._views[label, kind] = read, now

    def _drop(self, label: str, kind: Covered) -> None:
        if dropped := self._views.pop((label, kind), None):
            self._size -= dropped[0].size
        if dropped and self.approvals:
            self.approvals.forget(label, kind)
