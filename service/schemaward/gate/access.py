"""The gate's side of access: which servers have a guard, and the record of whom it let in."""

import asyncio

from ..access.denials import DeniedError
from ..access.guard import Guard
from ..api.answers import Decision
from ..api.callers import Caller
from ..api.calls import Call
from ..config.settings import Settings
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .decisions import Decisions


class AccessControl:
    """With `takes_tokens`, settings that cannot check one are an error at once."""

    def __init__(self, decisions: Decisions, metrics: Metrics, log: Log, *, takes_tokens: bool) -> None:
        self.guards: dict[str, Guard] = {}
        self._decisions = decisions
        self._metrics = metrics
        self._log = log
        self._takes_tokens = takes_tokens

    def guards_for(self, settings: Settings) -> dict[str, Guard]:
        """Raises SettingsError. What is known of an issuer that has not changed is kept, in case it is down."""
        guards = {}
        for name, connection in settings.connections().items():
            if connection.access:
                guard = guards[name] = Guard(name, connection.access, settings, self._log)
                if self._takes_tokens:
                    present = self.guards.get(name)
                    is_same = present and present.identity == guard.identity and not connection.access.jwks_file
                    guard.tokens = present.tokens if present and is_same else guard.tokens
        return guards

    async def close(self) -> None:
        if self._takes_tokens:
            await asyncio.gather(*(guard.tokens.issuer.close() for guard in self.guards.values()))

    async def admit(self, call: Call) -> Caller | Decision:
        """Check the token of a request to a server that has a guard."""
        try:
            return await self.guards[call.server].caller_of(call.token)
        except DeniedError as denial:
            return self.deny(call, denial)

    def deny(self, call: Call, denial: DeniedError) -> Decision:
        guard = self.guards.get(call.server)
        self._metrics.denials[denial.reason].inc()
        decision = self._decisions.refuse(
            call, denial.verdict, str(denial), challenge=denial.challenge(guard and guard.metadata_url)
        )
        return self.audited(call, decision, denial.reason)

    def audited(self, call: Call, decision: Decision, reason: str | None = None) -> Decision:
        self._audit(call, decision.id, decision.allow, decision.verdict, reason)
        return decision

    def not_sent(self, call: Call, allowed: Decision | None) -> None:
        """A call went no further, for a reason that was not the gate's. The line has the id of any that allowed it."""
        self._audit(call, self._decisions.new_id() if allowed is None else allowed.id, False, "not_sent", None)

    def _audit(self, call: Call, decision_id: str, allow: bool, verdict: str, reason: str | None) -> None:
        caller = call.caller
        self._log(
            "info",
            "audit",
            id=decision_id,
            route=call.route,
            server=call.server,
            tool=call.tool,
            subject=caller and caller.subject,
            client=caller and caller.client,
            allow=allow,
            verdict=verdict,
            reason=reason,
        )
