"""The one place that decides. It allows only what a worker has finished checking; every other path refuses."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from time import monotonic
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from msgspec.structs import replace

from schemaward_worker.protocol import frames
from schemaward_worker.protocol.frames import Unreadable

from ..api.answers import Answer, Decision, Health, Report, ServerCounts, Servers
from ..api.calls import Call, Party, RouteName, party_of, public_label, server_of
from ..config.kinds import SettingsError
from ..config.policy import Policies
from ..config.settings import Settings, default_workers
from ..pool.outcomes import Busy
from ..pool.pool import Pool
from ..shares.account import Account
from ..shares.memory import Memory
from ..shares.turns import Turns
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics
from .access import AccessControl
from .availability import Availability
from .catalogue import Catalogue
from .changes import Changes
from .covered_texts import CoveredTexts
from .decisions import Decisions
from .ingest import Ingest
from .operator_schemas import load_policies
from .registry import Registry
from .relay_routes import RelayRoutes
from .tool_checks import ToolChecks

if TYPE_CHECKING:
    from .store_sync import StoreSync


class Gate:
    """`alone` says that it will serve one server only, through a door that has no tokens."""

    def __init__(self, settings: Settings, log: Log, *, alone: bool = False) -> None:
        self.log = log
        self.metrics = metrics = Metrics()
        self.registry = Registry()
        size = settings.workers or (2 if alone else default_workers())
        self.pool = Pool(size, settings.sandbox, settings.limits, metrics, log, alone=alone)
        self.availability = Availability(Policies(settings, {}), metrics, log)
        self.decisions = Decisions(self.registry, metrics, log)
        self.access = AccessControl(self.decisions, metrics, log, takes_tokens=not alone)
        self._settings = settings
        self.store_sync: StoreSync | None = None
        self.ingest = Ingest(self.pool, self.availability, metrics)
        self._tool_checks = ToolChecks(
            self.registry, self.availability, self.access, self.ingest, self.pool, self.decisions
        )
        self.memory, self.turns = Memory(settings.limits.inflight_bytes, alone=alone), Turns()
        self.changes = Changes(self.registry, self.availability)
        self.watching, self.availability.on_change = self.changes.watching, self.changes.announce
        for_relays = RelayRoutes(self)
        self._texts = CoveredTexts(self.availability, self.pool, self.decisions)
        self.registry.on_forget = self.view_ended
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._handlers: dict[RouteName, Callable[[Call, bytes], Awaitable[Answer]]] = {
            "listing": self._listing,
            "tools": self._tools,
            "arguments": self._tool_checks.ask,
            "result": self._tool_checks.ask,
            "elicitation": self._own_schema,
            "validate": self._own_schema,
            "instructions": self._texts.instructions,
            "prompts": self._texts.prompts,
            "prompt": self._texts.prompt,
            "release": self._release,
            "servers": self._servers,
            "forget": self._forget,
            "health": self._health,
            "changes": self.changes.wait,
            "sampling": for_relays.sampling,
            "definition": for_relays.definition,
            "task_result": self._tool_checks.task_result,
            "keep": for_relays.keep,
            "recall": for_relays.recall,
        }

    async def __aenter__(self) -> "Gate":
        async with AsyncExitStack() as stack:
            if self._settings.has_store:
                from .store_sync import StoreSync

                store_sync = StoreSync(self._settings, self.availability, self.metrics, self.log)
                stack.push_async_callback(store_sync.close)
                store_sync.on_change, self.availability.pending = self.changes.announce, store_sync.pending
                await store_sync.start()
                self.store_sync = self._tool_checks.store_sync = store_sync
                self._texts.approvals = store_sync.approvals
            stack.push_async_callback(self.access.close)
            await self.pool.start()
            stack.push_async_callback(self.pool.close)
            await self.configure(self._settings)
            self._closing = stack.pop_all()
        if "seccomp" not in self.pool.protections:
            self.log("warning", "reduced_confinement", protections=self.pool.protections)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def configure(self, settings: Settings) -> None:
        """Put `settings` in force, or raise and change nothing. A tool is inspected anew at its next use."""
        for key in ("state_dir", "state_url_env"):
            if getattr(settings, key) != getattr(self._settings, key):
                raise SettingsError(f"{key}: changes only at a restart")
        guards = self.access.guards_for(settings)
        self.availability.adopt(await load_policies(settings, self.pool))
        self.access.guards = guards
        self.pool.limits, self.memory.limit = settings.limits, settings.limits.inflight_bytes
        for label in self.registry.labels:
            self._warn_of_unmatched(label)
        if self.store_sync:
            await self.store_sync.approvals.reconfigure(self.registry.labels)
        self.changes.announce_all()

    def view_ended(self, label: str) -> None:
        """What it listed no longer counts as listed here, even if it is kept for `status`."""
        if self.store_sync:
            self.store_sync.approvals.forget(label, "tools")
        self._texts.forget(label)

    def account(self, party: Party) -> Account:
        return Account(self.memory, self.turns, party)

    def ask(self, call: Call, body: bytes = b"") -> Awaitable[Answer]:
        if len(body) > self.body_limit(call)[0]:
            return self.oversized(call, len(body))
        return self._handlers[call.route](call, body)

    def ask_now(self, call: Call, body: bytes, done: Callable[[Decision | None], None]) -> bool:
        """Spares an ordinary call the cost of a task. If it returns False, or `done` gets None, use `ask`."""
        is_ordinary = call.route in ("arguments", "result") and len(body) <= self.body_limit(call)[0]
        return is_ordinary and self._tool_checks.ask_now(call, body, done)

    def body_limit(self, call: Call) -> tuple[int, str]:
        policies = self.availability.policies
        if call.route == "arguments" and call.server in self.access.guards:  # a tool's own is told only to its callers
            return policies.limits.arguments_bytes, "arguments_bytes"
        if call.route in ("arguments", "elicitation"):
            return policies.of(call.server, call.tool).arguments_bytes, "arguments_bytes"
        if call.route in ("listing", "sampling", "instructions", "prompts"):
            return policies.limits.list_bytes, "list_bytes"
        if call.route in ("task_result", "keep"):  # these bring a definition too
            return policies.limits.result_bytes + policies.limits.list_bytes, "result_bytes"
        return policies.limits.result_bytes, "result_bytes"

    async def oversized(self, call: Call, size: int, cap: tuple[int, str] | None = None) -> Decision:
        """Refuse a body that has `size` bytes or more, which a door need not have read."""
        if call.route == "listing":
            async with self._lock(call):
                self._empty(call)
        is_audited = call.route in ("arguments", "result") and call.server in self.access.guards
        if is_audited and call.route == "arguments" and call.caller is None:
            if isinstance(caller := await self.access.admit(call), Decision):
                return caller
            call = call.by(None, caller)
        decision = self.decisions.oversized(call, size, cap or self.body_limit(call))
        return self.access.audited(call, decision) if is_audited else decision

    async def _own_schema(self, call: Call, body: bytes) -> Decision:
        """The schema comes with the value, so there is no tool to quarantine."""
        policies = self.availability.policies
        policy = policies.of(call.server)
        kind = frames.CheckValue if call.route == "validate" else frames.CheckElicitation
        outcome = await self.pool.run(
            party_of(call.server, call.caller), kind(body, policies.budget, policy.value_depth, policy.rules)
        )
        return self.decisions.decided(call, outcome, policy, None)

    async def _listing(self, call: Call, body: bytes) -> Report | Decision:
        registry, limits = self.registry, self.availability.policies.limits
        async with self._lock(call):
            room, shortage = registry.room(call.label, limits, monotonic())
            if room < 0:
                return self.decisions.refuse(call, "too_large", shortage)
            listing_id = self.decisions.new_id()
            outcome = await self.ingest.admit(call.server, body, room, listing_id)
            if isinstance(outcome, Catalogue):
                is_first = call.label not in registry.labels
                if (refusal := registry.store(call.label, outcome, limits, monotonic())) is None:
                    await self._record(call.label, call)
                    report = self.availability.report(
                        call.label, outcome, with_result=True, host=call.host, viewer=self._tool_checks.viewer(call)
                    )
                    self.decisions.listed(report, listing_id)
                    self._warn_of_unmatched(call.label)
                    if is_first and report.unmatched_name:
                        self.log("warning", "unmatched_name", server=call.server)
                    return report
                outcome = Unreadable("too_large", refusal)
            if not isinstance(outcome, Busy) and not (isinstance(outcome, Unreadable) and outcome.is_error_response):
                self._empty(call)
            return self.decisions.undecided(call, outcome)

    async def _tools(self, call: Call, _: bytes = b"") -> Report | Decision:
        if (catalogue := self.registry.labels.get(call.label)) is None:
            return self.decisions.unknown_server(call)
        catalogue.used_at = monotonic()
        if busy := await self.ingest.inspect(call.server, catalogue.tools, self.decisions.new_id()):
            return self.decisions.undecided(call, busy)
        await self._record(call.label)
        return self.availability.report(call.label, catalogue, viewer=self._tool_checks.viewer(call))

    async def _release(self, call: Call, _: bytes) -> Report | Decision:
        """A NAME will do for its views, which an operator may not know."""
        server = self.registry.servers.get(call.server)
        having = [label for label, each in server.catalogues.items() if call.tool in each.by_name] if server else []
        lifted = self.availability.release(call.server, call.tool)
        if not lifted and not having:
            return self.decisions.unknown_tool(call) if server else self.decisions.unknown_server(call)
        if lifted:
            facts = {"server": call.server, "kind": "tools", "tool": call.tool, "account": call.account}
            self.log("info", "audit", id=self.decisions.new_id(), route="release", action="released", **facts)
        if lifted and self.store_sync:
            self.store_sync.quarantines.released(call.server, call.tool or "", call.account or "")
            await asyncio.shield(self.store_sync.saving)
        self.pool.scheduler.pardon(call.server)
        self.log("info", "release", server=call.server, tool=call.tool, lifted=lifted)
        if not having:
            return Report(call.label, [])
        return await self._tools(Call("release", call.label if call.label in having else having[0], call.tool))

    async def _servers(self, call: Call, _: bytes) -> Servers:
        counts = []
        newest_last = sorted(self.registry.labels.items(), key=lambda each: each[1].used_at)
        for label, catalogue in sorted({public_label(label): each for label, each in newest_last}.items()):
            server = server_of(label)
            await self.ingest.inspect(server, catalogue.tools, self.decisions.new_id())
            counts.append(self.availability.counts(label, catalogue, backed_off=self.pool.backed_off(Party(server))))
            await asyncio.sleep(0)
        unlisted = map(
            self.availability.still_held,
            sorted({party.server for party in self.availability.quarantine.parties} - self.registry.servers.keys()),
        )
        counts += [each for each in unlisted if each.quarantined]
        if self.store_sync:
            pending = self.store_sync.unreviewed()
            unlisted_names = sorted(pending.keys() - {server_of(each.server) for each in counts})
            counts += [ServerCounts(name, 0, 0, 0, [], False) for name in unlisted_names if pending[name]]
            counts = [replace(each, pending=pending.get(server_of(each.server), 0)) for each in counts]
        return Servers(counts, self.decisions.tally.totals(), self.store_sync.failure if self.store_sync else None)

    async def _forget(self, call: Call, _: bytes) -> Report | Decision:
        self.changes.end_waits(call.label)
        async with self._lock(call):
            if self.registry.forget(call.label):
                return Report(call.label, [])
        return self.decisions.unknown_server(call)

    async def _health(self, call: Call, _: bytes) -> Health:
        pool = self.pool
        return Health(
            pool.workers > 0, pool.workers, pool.size, [*pool.protections], self.availability.policies.report_modes
        )

    async def _record(self, label: str, listing: Call | None = None) -> None:
        if self.store_sync and (catalogue := self.registry.labels.get(label)):
            await self.store_sync.approvals.record_tools(label, catalogue, listing)

    def _lock(self, call: Call) -> asyncio.Lock:
        """Changes to one NAME take effect in the order that they came, so its views never inspect a tool twice."""
        return self._locks.setdefault(call.server, asyncio.Lock())

    def _warn_of_unmatched(self, label: str) -> None:
        if names := self.availability.policies.unmatched(server_of(label), self.registry.labels[label].by_name):
            self.log("warning", "unmatched_settings", server=public_label(label), tools=names)

    def _empty(self, call: Call) -> None:
        self.registry.store(call.label, Catalogue(), self.availability.policies.limits, monotonic())
