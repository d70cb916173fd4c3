"""Holds what a server declares besides tools to what was approved: its instructions, prompts and skills."""

import hashlib
from time import monotonic
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Raw

from schemaward_inspect.findings import Finding, finding
from schemaward_inspect.text import quoted
from schemaward_worker.protocol.frames import (
    CheckSkillFile,
    Digested,
    DigestInstructions,
    DigestList,
    SchemaRefused,
    Text,
    Unreadable,
)

from ..api.answers import Decision, Report, ToolReport
from ..api.calls import Call, party_of
from ..config.settings import KINDS, Approval, Covered
from ..pool.outcomes import Busy, Failure
from ..pool.pool import Pool
from ..store.approvals import HOLDING_MODES, title_of
from ..store.listings import Listed
from .audiences import audience_of
from .availability import Availability, private_members
from .decisions import Decisions, unquoted
from .ingest import decoded_name
from .registry import VIEW_IDLE_S
from .views import View

if TYPE_CHECKING:
    from .approvals_sync import ApprovalsSync
    from .freezer import Freezer

Listable = Literal["prompts", "skills"]
_LISTABLE: tuple[Listable, ...] = ("prompts", "skills")
_MOST_LOGGED = 100


class _Read(NamedTuple):
    """What a worker made of one body."""

    origin: bytes
    size: int
    texts: list[tuple[str | None, Text]]
    extras: bytes = b""
    offers: tuple[str, ...] = ()


class CoveredTexts:
    def __init__(
        self,
        availability: Availability,
        pool: Pool,
        decisions: Decisions,
        approvals: "ApprovalsSync | None",
        freezer: "Freezer | None",
    ) -> None:
        self._availability, self._pool, self._decisions = availability, pool, decisions
        self.approvals, self._freezer = approvals, freezer
        # By label and kind, least lately listed first, each with the time of that.
        self._views: dict[tuple[str, Covered], tuple[_Read, float]] = {}
        self._size = 0

    async def instructions(self, call: Call, body: bytes) -> Report | Decision:
        """The `result` is an object with the members to show in their place."""
        if isinstance(read := await self._read(call, "instructions", body), Decision):
            return read
        for kind in _LISTABLE:  # record an empty list, so that later ones need approval
            if kind not in read.offers and self._mode(call, kind) != "off":
                await self._record(call, kind, _Read(b"", 0, []))
        reports, allowed = await self._record(call, "instructions", read)
        if self._freezer and read.texts and self._mode(call, "instructions") == "freeze":
            audience, (_, text) = audience_of(call, "instructions"), read.texts[0]
            if audience:
                self._freezer.audiences.note(call.server, audience, {text.likeness.form})
            if not self._is_approved(call, "instructions", text):
                allowed = await self._approved_instructions(self._freezer, call, audience, text)
                reports = [ToolReport("instructions", True, text.digest, [], [], frozen=True)] if allowed else reports
        return Report(call.label, reports, Raw(b"".join(allowed) or b"{}"))

    async def listing(self, call: Call, body: bytes, kind: Listable, *, adds: bool = False) -> Report | Decision:
        """With `adds`, these join what the view has. The `result` then has only them."""
        if isinstance(read := await self._read(call, kind, body), Decision):
            return read
        whole = read
        if adds and (last := self._views.get((call.label, kind))):
            others = [each for each in last[0].texts if each[0] not in dict(read.texts)]
            whole = _Read(b"", sum(len(each.text) for _, each in others) + read.size, others + read.texts)
        reports, _ = await self._record(call, kind, whole)
        allowed = (each.shown or each.text for _, each in read.texts if not self._findings(call, kind, each))
        extras = private_members(read.extras, call.revision) if call.caller else read.extras
        return Report(call.label, reports, Raw(b'{%b"%b":[%b]}' % (extras, kind.encode(), b",".join(allowed))))

    async def entry(self, call: Call, kind: Listable) -> Decision:
        """Whether the one named `call.tool` may be fetched. It is an `unknown_tool` until the view has listed it."""
        listed = self._views.get((call.label, kind))
        texts = [each for name, each in listed[0].texts if name == call.tool] if listed else []
        if not texts and self._mode(call, kind) in HOLDING_MODES:
            unknown = f"unknown {call.topic}: {quoted(call.tool)}"
            if not listed:
                return self._decisions.list_first(call, unknown)
            return self._decisions.refuse(call, "unknown_tool", unknown)
        for each in texts:
            if findings := self._findings(call, kind, each):
                return self._refused(call, kind, each, findings)
        return self._decisions.valid(call, None, None, None)

    def must_list_skills(self, call: Call) -> bool:
        """Whether no resource may be read until it is known which are the files of skills."""
        known, listed = self._availability.book.of(call.server), self._views.get((call.label, "skills"))
        if self._mode(call, "skills") == "off" or (listed and listed[0].size):
            return False
        greeting = self._views.get((call.label, "instructions"))
        is_offered = greeting is not None and "skills" in greeting[0].offers
        return is_offered or bool(known.seen["skills"] or known.approved["skills"]) or _is_like_skill(call.tool or "")

    async def resource(self, call: Call, body: bytes) -> Decision | None:
        """Checks what `resources/read` gave for the address `call.tool`. None if that is no skill's."""
        uri, listed = call.tool or "", self._views.get((call.label, "skills"))
        skills = listed[0].texts if listed else []
        owners = [each for name, each in skills if uri in each.files or (name and uri.startswith(_folder_of(name)))]
        if not owners and not _is_like_skill(uri):
            return None
        digest, known = None, self._availability.book.of(call.server)
        if self._mode(call, "skills") in HOLDING_MODES and (skills or known.approved["skills"]):
            sound = [each for each in owners if not self._findings(call, "skills", each)]
            if (digest := next((each.files[uri] for each in sound if uri in each.files), None)) is None:
                findings = (
                    self._findings(call, "skills", owners[0]) if owners and not sound else [finding("other_file")]
                )
                self._note_withheld(call, "skills", uri, findings)
                return self._decisions.unavailable(call, unquoted(findings))
        policies = self._availability.policies
        outcome = await self._pool.run(
            party_of(call.server, call.caller), CheckSkillFile(body, policies.budget, digest)
        )
        self._note_withheld(call, "skills", uri, outcome.findings if isinstance(outcome, SchemaRefused) else [])
        return self._decisions.decided(call, outcome, policies.of(call.server), None)

    def forget(self, label: str) -> None:
        for kind in KINDS[1:]:
            self._drop(label, kind)

    async def _approved_instructions(
        self, freezer: "Freezer", call: Call, audience: str | None, new: Text
    ) -> list[bytes]:
        approved = await freezer.approved_for(call.server, "instructions", audience, {new.likeness.form})
        for text in (await freezer.texts(call.server, set(approved.values()))).values():
            if isinstance(read := await self._read(call, "instructions", text), _Read):
                return [each.shown or each.text for _, each in read.texts if not each.findings]
        return []

    def _mode(self, call: Call, kind: Covered) -> Approval:
        return self._availability.policies.approval(call.server, kind) if self.approvals else "off"

    def _is_approved(self, call: Call, kind: Covered, text: Text) -> bool:
        return self._availability.book.of(call.server).allows(kind, text.likeness.form, self._mode(call, kind))

    def _findings(self, call: Call, kind: Covered, text: Text) -> list[Finding]:
        if text.findings:
            return text.findings
        if kind == "skills" and not text.files and self._mode(call, kind) in HOLDING_MODES:
            return [finding("no_manifest")]
        return [] if self._is_approved(call, kind, text) else [finding("unapproved", server=call.server)]

    def _refused(self, call: Call, kind: Covered, text: Text, findings: list[Finding]) -> Decision:
        findings = findings if self._is_approved(call, kind, text) else unquoted(findings)
        return self._decisions.unavailable(call, findings, text.digest)

    async def _read(self, call: Call, kind: Covered, body: bytes) -> _Read | Decision:
        origin, policies = hashlib.sha256(body).digest(), self._availability.policies
        if (last := self._views.get((call.label, kind))) and last[0].origin == origin:
            return last[0]
        job = (
            DigestList(body, policies.budget, policies.limits.tools_per_server, kind)
            if kind in ("prompts", "skills")
            else DigestInstructions(body, policies.budget)
        )
        outcome = await self._pool.run(party_of(call.server, call.caller), job)
        if not isinstance(outcome, Digested):
            assert isinstance(outcome, Unreadable | Failure | Busy)
            return self._decisions.undecided(call, outcome)
        texts = [(decoded_name(each.name), each) for each in outcome.texts]
        return _Read(origin, len(body), texts, outcome.extras, tuple(outcome.offers))

    async def _record(self, call: Call, kind: Covered, read: _Read) -> tuple[list[ToolReport], list[bytes]]:
        """Returns a report on each, and the texts of those that may be shown."""
        self._keep(call.label, kind, read)
        mode = self._mode(call, kind)
        listed = {e.digest: Listed(name, e.text, mode, e.likeness) for name, e in read.texts if name and e.digest}
        if self.approvals and mode != "off":
            names = frozenset(name for name, _ in read.texts if name)
            await self.approvals.record(call.label, kind, View(listed, names), call)
        found = [(name, each, self._findings(call, kind, each)) for name, each in read.texts]
        for name, _, findings in [each for each in found if each[2]][:_MOST_LOGGED]:
            self._note_withheld(call, kind, name or "", findings)
        reports = [ToolReport(name, not findings, each.digest, findings, []) for name, each, findings in found]
        return reports, [each.shown or each.text for _, each, findings in found if not findings]

    def _note_withheld(self, call: Call, kind: Covered, name: str, findings: list[Finding]) -> None:
        """What only awaits approval is in the review."""
        if findings and findings != [finding("unapproved", server=call.server)]:
            self._decisions.withheld(call, title_of(kind, name), findings[0].code)

    def _keep(self, label: str, kind: Covered, read: _Read) -> None:
        """A view that makes way only has to list again."""
        limits, now = self._availability.policies.limits, monotonic()
        if earlier := self._views.pop((label, kind), None):
            self._size -= earlier[0].size
        self._size += read.size
        while self._views and (
            self._size > limits.registry_bytes_per_server
            or len(self._views) >= 3 * limits.servers
            or now - next(iter(self._views.values()))[1] > VIEW_IDLE_S
        ):
            self._drop(*next(iter(self._views)))
        self._views[label, kind] = read, now

    def _drop(self, label: str, kind: Covered) -> None:
        if dropped := self._views.pop((label, kind), None):
            self._size -= dropped[0].size
        if dropped and self.approvals:
            self.approvals.forget(label, kind)


def _is_like_skill(uri: str) -> bool:
    return uri.lower().startswith("skill:") or uri.lower().endswith("/skill.md")


def _folder_of(skill: str) -> str:
    return skill[: -len("SKILL.md")] if skill.endswith("/SKILL.md") else f"{skill}/"
