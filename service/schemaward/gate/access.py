"""The gate's side of access: which servers have a guard, and the record of whom it let in."""

import asyncio
from collections.abc import Mapping
from time import monotonic
from typing import TYPE_CHECKING

from msgspec.structs import astuple

from ..access.call_rates import CallRates
from ..access.denials import DeniedError
from ..access.guard import Guard
from ..api.answers import Decision, Throttled
from ..api.callers import Caller
from ..api.calls import Call
from ..config.policy import Policy
from ..config.settings import Settings
from ..telemetry.labels import CallOutcome
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .decisions import Decisions

if TYPE_CHECKING:
    from ..access.issuer import Issuer
    from ..access.token_exchange import TokenExchange

_LEAST_BETWEEN_PROBES_S = 1


class AccessControl:
    """With `takes_tokens`, settings that cannot check one are an error at once."""

    def __init__(self, decisions: Decisions, metrics: Metrics, log: Log, *, takes_tokens: bool) -> None:
        self.guards: dict[str, Guard] = {}
        # The gateway's, by their server. Their issuers must be reached too.
        self.exchanges: dict[str, TokenExchange] = {}
        self._decisions = decisions
        self._metrics = metrics
        self._log = log
        self._takes_tokens = takes_tokens
        self._rates = CallRates()
        self._reaching: asyncio.Task[None] | None = None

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
        if self._reaching:
            self._reaching.cancel()
        if self._takes_tokens:
            await asyncio.gather(*(guard.tokens.issuer.client.close() for guard in self.guards.values()))

    def were_issuers_reached(self) -> bool:
        """Whether each has answered once. Those that have not are asked in the background, as no token may come."""
        issuers: list[Issuer | TokenExchange] = [
            *(each.tokens.issuer for each in self.guards.values()),
            *self.exchanges.values(),
        ]
        unreached = [each for each in issuers if not each.client.was_reached]

        async def reach() -> None:
            await asyncio.gather(*(each.reach() for each in unreached))
            await asyncio.sleep(_LEAST_BETWEEN_PROBES_S)

        if unreached and (not self._reaching or self._reaching.done()):
            self._reaching = asyncio.create_task(reach())
        return not unreached

    def is_issuer_reachable(self, server: str) -> bool:
        exchange = self.exchanges.get(server)
        return self.guards[server].tokens.issuer.is_reachable and (exchange is None or exchange.client.is_reachable)

    def denial_for_rate(self, call: Call, policy: Policy, *, counts: bool = False) -> DeniedError | None:
        """Callers with no token count as one. With `counts`, a call that is not denied uses up one."""
        if policy.calls_per_minute is None:
            return None
        key, now = (call.server, call.caller and call.caller.key, policy.has_own_rate and call.tool), monotonic()
        if wait_s := self._rates.wait_s(key, policy.calls_per_minute, now):
            return DeniedError("rate", detail=f"{policy.calls_per_minute}; ask again in {wait_s} s", wait_s=wait_s)
        if counts:
            self._rates.count(key, now)
        return None

    async def admit(self, call: Call) -> Caller | Decision:
        """Check the token of a request to a server that has a guard."""
        try:
            return await self.guards[call.server].caller_of(call.asker.token)
        except DeniedError as denial:
            return self.deny(call, denial)

    def deny(self, call: Call, denial: DeniedError, facts: Mapping[str, object] | None = None) -> Decision:
        """`facts` are for the audit line of a request that has no caller."""
        guard = self.guards.get(call.server)
        self._metrics.denials[denial.reason].inc()
        challenge = denial.challenge(guard and guard.metadata_url)
        decision = self._decisions.refuse(call, denial.verdict, str(denial), None, denial.wait_s, challenge)
        if denial.reason == "rate":
            decision = Throttled(*astuple(decision))
        return self.audited(call, decision, reason=denial.reason, **facts or {}) if guard else decision

    def audited(self, call: Call, decision: Decision, **facts: object) -> Decision:
        self._audit(call, decision.id, allow=decision.allow, verdict=decision.verdict, digest=decision.digest, **facts)
        return decision

    def admitted(self, call: Call) -> str:
        """A request that needs no decision but access is about to be sent. Returns its line's id."""
        self._audit(call, line_id := self._decisions.new_id(), allow=True, verdict="admitted")
        return line_id

    def ended(self, call: Call, line_id: str, outcome: CallOutcome, seconds: float) -> None:
        """It has no `allow`, so that it is not counted as a second call."""
        self._audit(call, line_id, route="outcome", outcome=outcome, duration_ms=round(seconds * 1000, 2))

    def not_sent(self, call: Call, allowed: Decision | None, outcome: CallOutcome, seconds: float) -> None:
        """A call went no further, for a reason that was not the gate's. The line has the id of any that allowed it."""
        line_id = self._decisions.new_id() if allowed is None else allowed.id
        self._audit(
            call, line_id, allow=False, verdict="not_sent", outcome=outcome, duration_ms=round(seconds * 1000, 2)
        )

    def _audit(self, call: Call, line_id: str, **own: object) -> None:
        caller = call.caller
        line = {
            "id": line_id,
            "route": call.topic,
            "server": call.server,
            "tool": call.tool,
            "digest": call.digest,
            "issuer": caller and caller.issuer,
            "subject": caller and caller.subject,
            "client": caller and caller.client,
            "token_id": caller and caller.token_id,
            "allow": None,
            "verdict": None,
            "reason": None,
            **(caller.facts if caller else {}),
            **own,
        }
        self._log("info", "audit", **line)
