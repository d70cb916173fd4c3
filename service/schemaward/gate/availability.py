"""Whether each tool may be called now. Reports and decisions both ask here, so what is listed is what is enforced."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Raw

from schemaward_inspect.findings import QUARANTINE_CODES, Finding, finding
from schemaward_worker.jsontext.outline import Bounds, outline, source

from ..api.answers import Report, ServerCounts, ToolReport
from ..api.calls import STATELESS, server_of
from ..config.policy import Policies, Policy
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .callers_quarantine import CallersQuarantine
from .catalogue import Catalogue, Definition
from .quarantine import Quarantine

_DUPLICATE = finding("duplicate_name", ["name"])
_AWAITED = finding("awaits_inspection")


class Viewer(NamedTuple):
    """The caller that a listing is for."""

    lane: str
    may_call: Callable[[Policy], bool]


def _private(extras: bytes, host: str | None) -> bytes:
    """A listing's other members, saying that no cache may show it to another caller."""
    members = outline(b"{%b}" % extras.removesuffix(b","), {}, Bounds(decoded_bytes=0))
    assert isinstance(members, dict)
    is_marked = "cacheScope" in members or (host or "") >= STATELESS
    return source({**members, "cacheScope": b'"private"'})[1:-1] + b"," if is_marked else extras


class Accused:
    """One tool during one job. `decision_id` ties a quarantine's log line to the decision that tells of it."""

    __slots__ = ("_availability", "_lane", "_new_id", "_server", "decision_id", "digest", "policy", "tool")

    def __init__(
        self,
        availability: "Availability",
        server: str,
        tool: Definition,
        policy: Policy,
        new_id: Callable[[], str],
        lane: str | None = None,
    ) -> None:
        self._availability, self._server, self._new_id = availability, server, new_id
        self.tool, self.policy, self.digest = tool, policy, tool.inspected.digest
        self._lane = lane
        self.decision_id: str | None = None

    def held(self) -> Finding | None:
        return self._availability.held(self._server, self.tool, self.policy, self._lane)

    def hold(self, why: Finding) -> None:
        self.decision_id = self._new_id()
        self._availability.hold(self._server, self.tool, self.policy, why, self.decision_id, self._lane)


class Availability:
    def __init__(self, policies: Policies, metrics: Metrics, log: Log) -> None:
        self.policies = policies
        self.quarantine = Quarantine()
        self.for_callers = CallersQuarantine()
        self._metrics = metrics
        self._log = log

    def held(self, server: str, tool: Definition, policy: Policy, lane: str | None = None) -> Finding | None:
        """`lane` is the caller's, on a server that has `access`."""
        for_all = self.quarantine.finding(server, tool.key, policy.quarantine_s)
        return for_all or (self.for_callers.terms.finding(lane, tool.key, policy.quarantine_s) if lane else None)

    def hold(
        self, server: str, tool: Definition, policy: Policy, why: Finding, decision_id: str, lane: str | None
    ) -> None:
        is_new, is_for_all = False, True
        if lane:
            is_new, is_for_all = self.for_callers.add(server, lane, tool.key, why, policy.quarantine_s)
        if (is_for_all and self.quarantine.add(server, tool.key, why, policy.quarantine_s)) or is_new:
            self._metrics.quarantines[why.code].inc()
            self._metrics.found([why])
            facts = {
                "server": server,
                "tool": tool.name,
                "codes": [why.code],
                "scope": "all" if is_for_all else "caller",
            }
            self._log("warning", "quarantine", id=decision_id, **facts)

    def release(self, server: str, tool: str | None) -> bool:
        return self.quarantine.release(server, tool) | self.for_callers.release(server, tool)

    def findings(
        self, server: str, tool: Definition, policy: Policy, *, contested: bool, lane: str | None = None
    ) -> list[Finding]:
        """Empty exactly when the tool is available."""
        found = policy.exclusions(tool.inspected.digest) + tool.inspected.findings
        if contested:
            found.append(_DUPLICATE)
        if (lane or server in self.quarantine.servers) and (held := self.held(server, tool, policy, lane)):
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
        tools, listed = [], []
        for tool in catalogue.tools:
            inspected = tool.inspected
            policy = self.policies.of(server, tool.name)
            findings = self.findings(
                server, tool, policy, contested=tool.name in catalogue.contested, lane=viewer and viewer.lane
            )
            hidden = inspected.shown.hidden
            advice = [*inspected.advice, hidden] if hidden else inspected.advice
            tools.append(ToolReport(tool.name, not findings, inspected.digest, findings, inspected.warnings, advice))
            if with_result and not findings and not (host and hidden) and (not viewer or viewer.may_call(policy)):
                is_original = host is None and policy.shown_schemas != "safe"
                listed.append(
                    (tool.name, tool.enforced if is_original else tool.shown(stateless=(host or "") >= STATELESS))
                )
        if not with_result:
            return Report(label, tools)
        # A server that repeats a definition gets it listed once.
        result = Raw(
            b'{%b"tools":[%b]}'
            % (_private(catalogue.extras, host) if viewer else catalogue.extras, b",".join(dict(listed).values()))
        )
        return Report(label, tools, result, unmatched_name=bool(host) and self.policies.lacks_table(server))

    def adopt(self, policies: Policies) -> None:
        for server in self.quarantine.servers:
            self.still_held(server)  # ends the terms that have run out, which a longer one must not bring back
        self.policies = policies

    def still_held(self, server: str) -> ServerCounts:
        """The tools that will be refused whenever the server is listed."""
        keys = self.quarantine.servers.get(server, ())
        held = (
            key for key in keys if self.quarantine.finding(server, key, self.policies.of(server, key[0]).quarantine_s)
        )
        return ServerCounts(server, 0, 0, 0, sorted({name or "" for name, _ in held}), False)

    def counts(self, label: str, catalogue: Catalogue, *, backed_off: bool) -> ServerCounts:
        tools = self.report(label, catalogue).tools
        available = sum(tool.available for tool in tools)
        held = [tool.name or "" for tool in tools if any(each.code in QUARANTINE_CODES for each in tool.findings)]
        return ServerCounts(label, len(tools), available, len(tools) - available, held, backed_off)
