"""Whether each tool may be called now. Reports and decisions both ask here, so what is listed is what is enforced."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from msgspec import Raw

from schemaward_inspect.findings import QUARANTINE_CODES, Finding, finding
from schemaward_inspect.text import shown
from schemaward_worker.jsontext.outline import Bounds, outline, source

from ..api.answers import Report, ServerCounts, ToolReport, UnavailableTool
from ..api.calls import STATELESS, Party, server_of
from ..config.policy import Policies, Policy
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .approval_book import ApprovalBook
from .callers_quarantine import CallersQuarantine
from .catalogue import Catalogue, Definition, StandIn, crowded
from .notice import notice_name, notice_text, notice_tool
from .quarantine import Quarantine

_DUPLICATE = finding("duplicate_name", ["name"])
_AWAITED = finding("awaits_inspection")
_CROWDED = finding("shown_crowded", ["inputSchema"])


class Viewer(NamedTuple):
    """The caller that a listing is for."""

    party: Party
    may_call: Callable[[Policy], bool]


def private_members(extras: bytes, host: str | None) -> bytes:
    """A listing's other members, saying that no cache may show it to another caller."""
    members = outline(b"{%b}" % extras.removesuffix(b","), {}, Bounds(decoded_bytes=0))
    assert isinstance(members, dict)
    is_marked = "cacheScope" in members or (host or "") >= STATELESS
    return source({**members, "cacheScope": b'"private"'})[1:-1] + b"," if is_marked else extras


class Availability:
    def __init__(self, policies: Policies, book: ApprovalBook, metrics: Metrics, log: Log) -> None:
        self.policies, self.book = policies, book
        self.quarantine = Quarantine()
        self.for_callers = CallersQuarantine()
        # Told the server whose quarantines have changed.
        self.on_change: Callable[[str], None] = lambda server: None
        self._metrics = metrics
        self._log = log

    def held(self, server: str, tool: Definition, policy: Policy, party: Party | None = None) -> Finding | None:
        """`party` is the caller's, on a server that has `access`."""
        for quarantine, holder in ((self.quarantine, Party(server)), (self.for_callers.quarantine, party)):
            if holder and holder in quarantine.parties:
                quarantine.recognise(holder, tool.key, partial(tool.origin, policy.rules))
                if why := quarantine.finding(holder, tool.key, policy.quarantine_s):
                    return why
        return None

    def hold(
        self,
        server: str,
        tool: Definition,
        policy: Policy,
        why: Finding,
        party: Party | None,
        facts: Mapping[str, object],
    ) -> None:
        is_new, is_for_all = False, True
        # A tool that overran its inspection is held by its text, which no version hashes otherwise.
        origin = tool.origin(policy.rules) if tool.inspected.digest else b""
        if party:
            is_new, is_for_all = self.for_callers.add(server, party, tool.key, why, policy.quarantine_s, origin)
        if (is_for_all and self.quarantine.add(Party(server), tool.key, why, policy.quarantine_s, origin)) or is_new:
            self.on_change(server)
            self._metrics.quarantines[why.code].inc()
            self._metrics.found([why])
            scope = "all" if is_for_all else "caller"
            self._log("warning", "quarantine", server=server, tool=tool.name, codes=[why.code], scope=scope, **facts)

    def release(self, server: str, tool: str | None) -> bool:
        self.on_change(server)
        return self.quarantine.release(Party(server), tool) | self.for_callers.release(server, tool)

    def is_approved(self, server: str, tool: Definition, policy: Policy) -> bool:
        return (
            policy.approval == "off"
            or "tools" not in policy.approval_covers
            or self.book.of(server).allows("tools", tool.inspected.likeness.form, policy.approval)
        )

    def may_freeze(self, server: str, tool: Definition) -> bool:
        policy = self.policies.of(server, tool.name)
        is_sound = tool.inspected.input_plan is not None and not tool.inspected.shown.hidden
        return policy.approval == "freeze" and is_sound and not self.is_approved(server, tool, policy)

    def stand_in(self, server: str, catalogue: Catalogue, tool: Definition, policy: Policy) -> StandIn | None:
        """For a tool that is not approved."""
        found = catalogue.frozen.get(tool) if policy.approval == "freeze" else None
        if found and found.approved in self.book.of(server).approved["tools"]:
            return found if found.shown.inspected.input_plan and found.shown.rules == policy.rules else None
        return None

    def findings(
        self, server: str, tool: Definition, policy: Policy, *, is_held: bool, contested: bool, party: Party | None
    ) -> list[Finding]:
        """Empty exactly when the tool is available. It `is_held` if it is neither approved nor frozen."""
        found = policy.exclusions(tool.inspected.digest) + tool.inspected.findings
        if is_held and not found and tool.inspected.digest:
            found.append(finding("unapproved", server=server))
        if contested:
            found.append(_DUPLICATE)
        if (party or Party(server) in self.quarantine.parties) and (held := self.held(server, tool, policy, party)):
            found.append(held)
        return found or ([] if tool.inspected.input_plan and tool.rules == policy.rules else [_AWAITED])

    def report(
        self,
        label: str,
        catalogue: Catalogue,
        *,
        with_result: bool = False,
        host: str | None = None,
        viewer: Viewer | None = None,
    ) -> Report:
        """`host` is the MCP revision of the host that a proxy will show the result to."""
        server = server_of(label)
        tools, listed, missing = [], [], []
        faces = [self._face(server, catalogue, tool) for tool in catalogue.tools]
        lean, stateless = crowded(filter(None, faces)), (host or STATELESS) >= STATELESS
        for sent, face in zip(catalogue.tools, faces, strict=True):
            policy, contested = self.policies.of(server, sent.name), sent.name in catalogue.contested
            findings = self.findings(
                server, sent, policy, is_held=face is None, contested=contested, party=viewer and viewer.party
            )
            inspected = (tool := face or sent).inspected
            hidden = inspected.shown.hidden
            advice = [*inspected.advice, hidden] if hidden else inspected.advice
            if tool in lean:
                advice = [*advice, _CROWDED]
            is_frozen = tool is not sent and not findings
            tools.append(
                ToolReport(
                    tool.name, not findings, sent.inspected.digest, findings, inspected.warnings, advice, is_frozen
                )
            )
            if viewer and not viewer.may_call(policy):
                continue
            if (
                findings
                and not policy.blocked
                and not self.book.of(server).has_rejected("tools", inspected.likeness.form)
            ):
                missing.append(findings)
            if with_result and not findings and not (host and hidden):
                is_original = host is None and policy.shown_schemas == "original"
                text = tool.enforced if is_original else tool.shown(stateless=stateless, lean=tool in lean)
                listed.append((tool.name, text))
        notice = self._notice(server, missing) if self.policies.of(server).notice == "tool" else None
        if not with_result:
            return Report(label, tools, notice=notice)
        if notice:
            listed.append((notice_name(server), notice_tool(server, notice)))
        # A server that repeats a definition gets it listed once.
        result = Raw(
            b'{%b"tools":[%b]}'
            % (
                private_members(catalogue.extras, host) if viewer else catalogue.extras,
                b",".join(dict(listed).values()),
            )
        )
        return Report(
            label, tools, result, unmatched_name=bool(host) and self.policies.lacks_table(server), notice=notice
        )

    def _face(self, server: str, catalogue: Catalogue, tool: Definition) -> Definition | None:
        """The definition to show, or None for a tool that is held."""
        if self.is_approved(server, tool, policy := self.policies.of(server, tool.name)):
            return tool
        return (found := self.stand_in(server, catalogue, tool, policy)) and found.shown

    def _notice(self, server: str, missing: list[list[Finding]]) -> str | None:
        held = missing.count([finding("unapproved", server=server)])
        changed = sum(not (each.is_quiet and each.mode == "freeze") for each in self.book.pending.get(server, ()))
        return notice_text(changed, held, len(missing) - held)

    def adopt(self, policies: Policies) -> None:
        for party in self.quarantine.parties:
            self.still_held(party.server)  # ends those that have run out, which a longer one must not bring back
        self.policies = policies
        self.book.version += 1

    def timed_quarantines(self) -> dict[str, frozenset[object]]:
        """For each server, the quarantines that hold now and will end by themselves."""
        held: dict[str, set[object]] = {}
        for quarantine in (self.quarantine, self.for_callers.quarantine):
            for party, keys in quarantine.parties.items():
                for key in keys:
                    length_s = self.policies.of(party.server, key[0]).quarantine_s
                    if length_s != "never" and quarantine.finding(party, key, length_s):
                        held.setdefault(party.server, set()).add((party, key))
        return {server: frozenset(keys) for server, keys in held.items()}

    def still_held(self, server: str) -> ServerCounts:
        """The tools that will be refused whenever the server is listed."""
        keys = self.quarantine.parties.get(Party(server), ())
        found = (
            (key[0], self.quarantine.finding(Party(server), key, self.policies.of(server, key[0]).quarantine_s))
            for key in keys
        )
        held = {name or "": why for name, why in found if why}
        return ServerCounts(server, 0, 0, 0, sorted(held), False, [_refusal(*each) for each in sorted(held.items())])

    def counts(self, label: str, catalogue: Catalogue, *, backed_off: bool) -> ServerCounts:
        tools = self.report(label, catalogue).tools
        held = [tool.name or "" for tool in tools if any(each.code in QUARANTINE_CODES for each in tool.findings)]
        # A tool that no host is shown is of no more use than a refused one.
        against = (
            (tool, tool.findings or [each for each in tool.advice if each.code == "not_shown"]) for tool in tools
        )
        refusals = [_refusal(tool.name or "", why[0]) for tool, why in against if why]
        return ServerCounts(label, len(tools), len(tools) - len(refusals), len(refusals), held, backed_off, refusals)


def _refusal(tool: str, why: Finding) -> UnavailableTool:
    return UnavailableTool(shown(tool, 200), why.code, why.pointer, why.message)
