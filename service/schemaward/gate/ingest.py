"""Takes a listing in: one job to split it, then one for each tool that is new, so that blame is exact."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from weakref import WeakValueDictionary

from schemaward_inspect.findings import Finding
from schemaward_worker.protocol.frames import Inspected, InspectTool, Listing, SplitListing, Unreadable

from ..api.calls import Party
from ..pool.outcomes import Busy, Failure
from ..pool.pool import Pool
from ..telemetry.metrics import Metrics
from .availability import Availability
from .blame import Blame
from .catalogue import Catalogue, Definition


class Ingest:
    def __init__(self, pool: Pool, availability: Availability, metrics: Metrics) -> None:
        self._pool = pool
        self._availability = availability
        self._metrics = metrics
        # What any view of a NAME still holds, so that an equal listing or tool is neither read nor stored again.
        self._catalogues: WeakValueDictionary[tuple[str, bytes, int], Catalogue] = WeakValueDictionary()
        self._definitions: WeakValueDictionary[tuple[str, bytes], Definition] = WeakValueDictionary()
        # Told how many more tools there are to inspect, and how many more are done.
        self.progress: Callable[[int, int], None] = lambda found, done: None

    async def admit(
        self, server: str, body: bytes, room: int, decision_id: str
    ) -> Catalogue | Unreadable | Failure | Busy:
        """It stops inspecting once the tools outgrow `room`, as the registry will then refuse them."""
        policies = self._availability.policies
        origin = (server, hashlib.sha256(body).digest(), policies.limits.tools_per_server)
        if equal := self._catalogues.get(origin):
            tools, extras = equal.tools, equal.extras
        else:
            split = await self._pool.run(
                Party(server), SplitListing(body, policies.budget, policies.limits.tools_per_server)
            )
            if not isinstance(split, Listing):
                assert isinstance(split, Unreadable | Failure | Busy)
                return split
            tools, extras = (
                [self.definition(server, decoded_name(name), text) for name, text in split.tools],
                split.extras,
            )
        if busy := await self.inspect(server, tools, decision_id, room):
            return busy
        catalogue = self._catalogues[origin] = Catalogue(tools, extras)
        return catalogue

    async def inspect(
        self, server: str, tools: Sequence[Definition], decision_id: str, room: float = float("inf")
    ) -> Busy | None:
        """Inspect those of `tools` that have not been under the rules in force, even if a reload comes meanwhile."""
        while True:
            policies = self._availability.policies
            busy = await self._inspect_stale(server, tools, decision_id, room)
            if busy or policies is self._availability.policies:
                return busy

    def definition(self, server: str, name: str | None, text: bytes) -> Definition:
        if (tool := self._definitions.get((server, text))) is None:
            tool = self._definitions[server, text] = Definition(name, text)
        return tool

    async def _inspect_stale(
        self, server: str, tools: Sequence[Definition], decision_id: str, room: float
    ) -> Busy | None:
        policies = self._availability.policies
        stale = dict.fromkeys(tool for tool in tools if tool.rules != policies.of(server, tool.name).rules)
        rest = iter(stale)
        busy: Busy | None = None

        async def work() -> None:
            nonlocal busy, room
            while not busy and room >= 0 and (tool := next(rest, None)):
                busy = await self._inspect_one(server, tool, decision_id) or busy
                room -= tool.size
                self.progress(0, 1)

        if stale:
            self.progress(len(stale), 0)
            await asyncio.gather(*(work() for _ in range(min(len(stale), self._pool.scheduler.share))))
        return busy

    async def _inspect_one(self, server: str, tool: Definition, decision_id: str) -> Busy | None:
        policies = self._availability.policies
        policy = policies.of(server, tool.name)
        blame = _Uninspected(self._availability, server, "listing", tool, policy, lambda: decision_id)
        if tool.rules == policy.rules or blame.held():
            return None
        outcome = await self._pool.run(Party(server), InspectTool(tool.text, policies.budget, policy.rules), blame)
        if isinstance(outcome, Inspected):
            tool.update(policy.rules, outcome)
            self._metrics.found(outcome.findings)
        return outcome if isinstance(outcome, Busy) else None


class _Uninspected(Blame):
    """A tool that overruns its inspection has no known constraints, so it is held by its text."""

    def held(self) -> Finding | None:
        return super().held() if self.tool.rules is None else None

    def hold(self, why: Finding, body_bytes: int) -> Finding:
        self.tool.forget_inspection()
        return super().hold(why, body_bytes)


def decoded_name(name: bytes | None) -> str | None:
    try:
        return None if name is None else name.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:  # only a compromised worker sends this
        return None
