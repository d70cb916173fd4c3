"""A tool while a worker has a job of its, and the account of an overrun."""

from collections.abc import Callable
from datetime import UTC, datetime

from schemaward_inspect.findings import Finding

from ..api.calls import Party, Topic
from ..config.policy import Policy
from .availability import Availability
from .catalogue import Definition


class Blame:
    """`decision_id` ties a quarantine's log line to the decision that tells of it."""

    __slots__ = (
        "_availability",
        "_new_id",
        "_party",
        "_server",
        "_topic",
        "decision_id",
        "digest",
        "is_unreviewed",
        "policy",
        "tool",
    )

    def __init__(
        self,
        availability: Availability,
        server: str,
        topic: Topic,
        tool: Definition,
        policy: Policy,
        new_id: Callable[[], str],
        party: Party | None = None,
        is_unreviewed: bool = False,
    ) -> None:
        self._availability, self._server, self._topic, self._new_id = availability, server, topic, new_id
        self.tool, self.policy, self.digest = tool, policy, tool.inspected.digest
        self._party, self.is_unreviewed = party, is_unreviewed
        self.decision_id: str | None = None

    @property
    def name(self) -> str | None:
        return self.tool.name

    def held(self) -> Finding | None:
        return self._availability.held(self._server, self.tool, self.policy, self._party)

    def hold(self, why: Finding, body_bytes: int) -> Finding:
        self.decision_id = self._new_id()
        clues, when = self.tool.clues(self._topic), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        cause = f"; the likely cause is {clues.suspect}" if clues.suspect else ""
        account = f"{why.message}. This was at {when}, on {body_bytes} bytes of {self._topic}{cause}"
        why = Finding(why.code, clues.suspect_at, account)
        facts = {"id": self.decision_id, "route": self._topic, "bytes": body_bytes}
        facts |= {"likely_cause": clues.suspect, "place": clues.suspect_at} if clues.suspect else {}
        self._availability.hold(self._server, self.tool, self.policy, why, self._party, facts)
        return why
