"""Makes every decision, so that each is counted, and each refusal is logged and has its reply."""

import itertools
import secrets
from typing import Any

from msgspec.structs import replace

from schemaward_inspect.findings import Finding
from schemaward_inspect.text import quoted, shown
from schemaward_worker.protocol.frames import MOST_VIOLATIONS, Headers, Invalid, SchemaRefused, Unreadable, Valid

from ..api import replies
from ..api.answers import Decision, Report, Verdict
from ..api.calls import Call, public_label
from ..config.policy import Policy
from ..pool.outcomes import Busy, Failure
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .registry import Registry
from .report_tally import ReportTally


def unquoted(findings: list[Finding]) -> list[Finding]:
    """Those against a definition that is not approved, with none of its text."""
    why = "its definition has not been approved, so only `schemaward status` says more"
    return list(dict.fromkeys(e if e.code == "not_approved" else Finding(e.code, "", why) for e in findings))


class Decisions:
    def __init__(self, registry: Registry, metrics: Metrics, log: Log) -> None:
        self._registry = registry
        self._metrics = metrics
        self._log = log
        self.tally = ReportTally()
        self.new_id = map(f"{secrets.token_hex(4)}-{{:x}}".format, itertools.count(1)).__next__

    def decided(self, call: Call, outcome: Any, policy: Policy, digest: str | None) -> Decision:
        if type(outcome) is not Valid and type(outcome) is not Invalid:
            return self.undecided(call, outcome, digest)
        if outcome.tier:
            self._metrics.tiers[outcome.tier].inc()
        timeout_s = policy.call_timeout_s if call.topic == "arguments" else None
        if isinstance(outcome, Valid):
            decision = self.valid(call, digest, timeout_s, outcome.headers)
            if outcome.replacement is None:
                return decision
            if call.topic == "arguments":
                self._metrics.repairs.inc()
                self._log("info", "arguments_repaired", id=decision.id, server=public_label(call.label), tool=call.tool)
            return replace(decision, replacement=outcome.replacement)
        self._metrics.found(outcome.findings)
        return self.invalid(call, outcome, policy, digest, timeout_s)

    def undecided(
        self, call: Call, outcome: Unreadable | SchemaRefused | Failure | Busy | Finding, digest: str | None = None
    ) -> Decision:
        match outcome:
            case Unreadable():
                return self.refuse(call, outcome.verdict, outcome.reason, digest)
            case Busy():
                return self.refuse(call, "busy", outcome.reason, digest, outcome.retry_after_s)
            case Finding():
                return self.unavailable(call, [outcome], digest)
        findings = [outcome.finding] if isinstance(outcome, Failure) else outcome.findings
        self._metrics.found(findings)
        return self.unavailable(call, findings, digest)

    def oversized(self, call: Call, size: int, cap: tuple[int, str]) -> Decision:
        reason = f"the body has at least {size} bytes, over the limit of {cap[0]}; send less, or raise {cap[1]}"
        return self.refuse(call, "too_large", reason)

    def unknown_server(self, call: Call) -> Decision:
        return self.refuse(call, "unknown_server", "no tools are listed for this server; send its list, then ask again")

    def unknown_tool(self, call: Call) -> Decision:
        return self.refuse(call, "unknown_tool", f"unknown tool: {quoted(call.tool)}")

    def list_first(self, call: Call, reason: str) -> Decision:
        """The relay lists and asks again, so this refuses nobody, and is not counted or logged."""
        reply = replies.refusal(call.topic, "unknown_tool", reason)
        return Decision(False, "unknown_tool", self.new_id(), None, [], [], reply=reply)

    def valid(self, call: Call, digest: str | None, timeout_s: float | None, headers: Headers | None) -> Decision:
        self._metrics.decisions[call.topic, "valid"].inc()
        return Decision(True, "valid", self.new_id(), digest, [], [], timeout_s=timeout_s, headers=headers)

    def invalid(
        self, call: Call, outcome: Invalid, policy: Policy, digest: str | None, timeout_s: float | None
    ) -> Decision:
        mode = {"arguments": policy.arguments, "result": policy.results}.get(call.topic)
        # A refused form is a refused schema, which no mode lets through.
        allow = mode == "report" and not outcome.findings
        decision = Decision(
            allow,
            "reported" if allow else "invalid",
            self.new_id(),
            digest,
            outcome.violations[:MOST_VIOLATIONS],
            outcome.findings,
            outcome.truncated,
            None if allow else replies.invalid(call.topic, outcome, as_error=policy.argument_errors == "protocol"),
            timeout_s if allow else None,
            headers=outcome.headers if allow else None,
        )
        places = [shown(place, 300) for place in outcome.places[:MOST_VIOLATIONS]]
        if allow:
            self.tally.add(call, places)
        return self.recorded(call, decision, places=places)

    def unavailable(
        self, call: Call, findings: list[Finding], digest: str | None = None, decision_id: str | None = None
    ) -> Decision:
        reply = replies.refusal(call.topic, "unavailable", replies.unavailable(call.topic, findings))
        decision = Decision(False, "unavailable", decision_id or self.new_id(), digest, [], findings, reply=reply)
        return self.recorded(call, decision)

    def refuse(
        self,
        call: Call,
        verdict: Verdict,
        reason: str,
        digest: str | None = None,
        retry_after_s: int = 1,
        challenge: str | None = None,
    ) -> Decision:
        reply = replies.refusal(call.topic, verdict, reason)
        wait_s = retry_after_s if verdict == "busy" else None
        decision = Decision(
            False, verdict, self.new_id(), digest, [], [], reply=reply, retry_after_s=wait_s, challenge=challenge
        )
        return self.recorded(call, decision)

    def withheld(self, call: Call, title: str, code: str) -> None:
        """For instructions, a prompt or a skill that no approval would bring back."""
        self._log("warning", "text_refused", server=public_label(call.label), name=title, code=code)

    def listed(self, report: Report, listing_id: str) -> None:
        self._metrics.listings.inc()
        refused = [tool for tool in report.tools if not tool.available]
        self._log(
            "info",
            "listing",
            id=listing_id,
            server=public_label(report.server),
            tools=len(report.tools),
            refused=len(refused),
        )
        for tool in refused:
            codes = sorted({each.code for each in tool.findings})
            facts = {"server": public_label(report.server), "tool": tool.name, "verdict": "unavailable", "codes": codes}
            self._log("info", "tool_refused", id=listing_id, **facts)
        # The operator's findings and duplicate names are made here, not by a worker's inspection.
        made_here = ("not_approved", "duplicate_name")
        self._metrics.found(each for tool in refused for each in tool.findings if each.code in made_here)

    def recorded(self, call: Call, decision: Decision, **facts: object) -> Decision:
        if counter := self._metrics.decisions.get((call.topic, decision.verdict)):
            counter.inc()
        if not decision.allow and (server := self._registry.servers.get(call.server)):
            server.refusals += 1
        # Paths and messages may name keys from the payload, so only codes and places in the schema are logged.
        codes = {each.code for each in decision.findings} | {each.keyword for each in decision.violations}
        self._log(
            "info",
            "decision",
            id=decision.id,
            route=call.topic,
            server=public_label(call.label) or None,
            tool=call.tool,
            verdict=decision.verdict,
            codes=sorted(codes),
            **facts,
        )
        return decision
