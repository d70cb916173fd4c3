"""Whether each tool may be called now. Reports and decisions both ask here, so what is listed is what is enforced."""

from collections.abc import Callable

from msgspec import Raw

from schemaward_inspect.findings import QUARANTINE_CODES, Finding, finding

from ..api.answers import Report, ServerCounts, ToolReport
from ..api.calls import STATELESS, server_of
from ..config.policy import Policies, Policy
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .catalogue import Catalogue, Definition
from .quarantine import Quarantine

_DUPLICATE = finding("duplicate_name", ["name"])
_AWAITED = finding("awaits_inspection")


class Accused:
    """One tool during one job. `decision_id` ties a quarantine's log line to the decision that tells of it."""

    __slots__ = ("_availability", "_new_id", "_server", "decision_id", "digest", "policy", "tool")

    def __init__(
        self, availability: "Availability", server: str, tool: Definition, policy: Policy, new_id: Callable[[], str]
    ) -> None:
        self._availability, self._server, self._new_id = availability, server, new_id
        self.tool, self.policy, self.digest = tool, policy, tool.inspected.digest
        self.decision_id: str | None = None

    def held(self) -> Finding | None:
        return self._availability.held(self._server, self.tool, self.policy)

    def hold(self, why: Finding) -> None:
        self.decision_id = self._new_id()
        self._availability.hold(self._server, self.tool, self.policy, why, self.decision_id)


class Availability:
    def __init__(self, policies: Policies, metrics: Metrics, log: Log) -> None:
        self.policies = policies
        self.quarantine = Quarantine()
        self._metrics = metrics
        self._log = log

    def held(self, server: str, tool: Definition, policy: Policy) -> Finding | None:
        return self.quarantine.finding(server, tool.key, policy.quarantine_s)

    def hold(self, server: str, tool: Definition, policy: Policy, why: Finding, decision_id: str) -> None:
        if self.quarantine.add(server, tool.key, why, policy.quarantine_s):
            self._metrics.quarantines[why.code].inc()
            self._metrics.found([why])
            self._log("warning", "quarantine", id=decision_id, server=server, tool=tool.name, codes=[why.code])

    def findings(self, server: str, tool: Definition, policy: Policy, *, contested: bool) -> list[Finding]:
        """Empty exactly when the tool is available."""
        found = policy.exclusions(tool.inspected.digest) + tool.inspected.findings
        if contested:
            found.append(_DUPLICATE)
        if server in self.quarantine.servers and (held := self.held(server, tool, policy)):
            found.append(held)
        return found or ([] if tool.inspected.input_plan and tool.rules == policy.rules else [_AWAITED])

    def report(self, label: str, catalogue: Catalogue, *, with_result: bool = False, host: str | None = None) -> Report:
        """`host` is the MCP revision of the host that a proxy will show the result to."""
        server = server_of(label)
        tools, listed = [], []
        for tool in catalogue.tools:
            inspected = tool.inspected
            policy = self.policies.of(server, tool.name)
            findings = self.findings(server, tool, policy, contested=tool.name in catalogue.contested)
            hidden = inspected.shown.hidden
            advice = [*inspected.advice, hidden] if hidden else inspected.advice
            tools.append(ToolReport(tool.name, not findings, inspected.digest, findings, inspected.warnings, advice))
            if with_result and not findings and not (host and hidden):
                is_original = host is None and policy.shown_schemas != "safe"
                listed.append(
                    (tool.name, tool.enforced if is_original else tool.shown(stateless=(host or "") >= STATELESS))
                )
        if not with_result:
            return Report(label, tools)
        # A server that repeats a definition gets it listed once.
        result = Raw(b'{%b"tools":[%b]}' % (catalogue.extras, b",".join(dict(listed).values())))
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
