"""The one place that decides. It allows only what a worker has finished checking; every other path refuses."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary

from msgspec.structs import replace

from schemaward_inspect.findings import Finding, finding
from schemaward_inspect.text import quoted
from schemaward_worker.protocol import frames
from schemaward_worker.protocol.frames import Unreadable

from ..access.denials import DeniedError
from ..api.answers import Decision, Health, Report, ServerCounts, Servers
from ..api.calls import Asker, Call, Party, party_of, public_label, server_of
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
from .approval_book import ApprovalBook
from .audiences import audience_of
from .availability import Availability
from .call_records import CallRecords
from .catalogue import Catalogue
from .changes import Changes
from .covered_texts import CoveredTexts, Listable
from .decisions import Decisions
from .freezer import Freezer
from .ingest import Ingest
from .offered_tools import show_events, show_offered
from .operator_schemas import load_policies
from .registry import Registry
from .tool_checks import ToolChecks

if TYPE_CHECKING:
    from .store_sync import StoreSync

T = TypeVar("T")


class Gate:
    """`alone` says that it will serve one server only, through a door that has no tokens."""

    def __init__(self, settings: Settings, log: Log, *, alone: bool = False) -> None:
        self.log = log
        self.metrics = metrics = Metrics()
        self.registry = Registry()
        size = settings.workers or (2 if alone else default_workers())
        self.pool = Pool(size, settings.sandbox, settings.limits, metrics, log, alone=alone)
        self.availability = Availability(Policies(settings, {}), ApprovalBook(), metrics, log)
        self.decisions = Decisions(self.registry, metrics, log)
        self.access = AccessControl(self.decisions, metrics, log, takes_tokens=not alone)
        self._settings = settings
        self.changes = Changes(self.registry, self.availability)
        self.watching, self.availability.on_change = self.changes.watching, self.changes.announce
        self.store_sync: StoreSync | None = None
        if settings.has_store:
            from . import store_sync

            self.store_sync = store_sync.StoreSync(settings, self.availability, metrics, log, self.changes.announce)
        store = self.store_sync
        self.records = CallRecords(store.records if store else None)
        self.ingest = Ingest(self.pool, self.availability, metrics)
        self._freezer = freezer = Freezer(self.availability, self.ingest, self.pool, store.aside) if store else None
        self._tool_checks = ToolChecks(
            self.registry, self.availability, self.access, self.ingest, self.pool, self.decisions, store, freezer
        )
        self.memory, self.turns = Memory(settings.limits.inflight_bytes, alone=alone), Turns()
        self._texts = CoveredTexts(
            self.availability, self.pool, self.decisions, store.approvals if store else None, freezer
        )
        self.registry.on_forget = self.view_ended
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def __aenter__(self) -> "Gate":
        async with AsyncExitStack() as stack:
            if self.store_sync:
                stack.push_async_callback(self.store_sync.close)
                await self.store_sync.start()
            if self._freezer:
                stack.push_async_callback(self._freezer.audiences.settle)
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

    def put_tools(self, asker: Asker, listing: bytes) -> Awaitable[Report | Decision]:
        return self._bounded(Call("listing", asker), listing, self._listing)

    def get_tools(self, asker: Asker) -> Awaitable[Report | Decision]:
        return self._tools(Call("tools", asker))

    def check_arguments(
        self, asker: Asker, tool: str, arguments: bytes, digest: str | None = None
    ) -> Awaitable[Decision]:
        return self._bounded(Call("arguments", asker, tool, digest), arguments, self._tool_checks.check)

    def check_result(
        self, asker: Asker, tool: str, result: bytes, digest: str | None = None, definition: bytes | None = None
    ) -> Awaitable[Decision]:
        """A task brings the `definition` that its call was checked against, which may no longer be listed."""
        return self._bounded(
            Call("result", asker, tool, digest), result, partial(self._tool_checks.check, definition=definition)
        )

    def check_form(self, asker: Asker, form: bytes) -> Awaitable[Decision]:
        """`form` is an object with the `requestedSchema`, and the `message` to show or the `answer` to check."""
        return self._bounded(Call("elicitation", asker), form, self._own_schema)

    def validate(self, schema_and_instance: bytes) -> Awaitable[Decision]:
        return self._bounded(Call("validate", Asker()), schema_and_instance, self._own_schema)

    def show_offered(self, asker: Asker, listing: bytes) -> Awaitable[Report | Decision]:
        show = partial(show_offered, policies=self.availability.policies, pool=self.pool, decisions=self.decisions)
        return self._bounded(Call("sampling", asker), listing, show)

    def show_events(self, asker: Asker, page: bytes) -> Awaitable[Report | Decision]:
        show = partial(show_events, policies=self.availability.policies, pool=self.pool, decisions=self.decisions)
        return self._bounded(Call("events", asker), page, show)

    async def put_instructions(self, asker: Asker, greeting: bytes) -> Report | Decision:
        call = await self._identified(Call("instructions", asker))
        return await self._bounded(call, greeting, self._texts.instructions)

    def put_list(
        self, asker: Asker, kind: Listable, listing: bytes, *, adds: bool = False
    ) -> Awaitable[Report | Decision]:
        return self._bounded(Call(kind, asker), listing, partial(self._texts.listing, kind=kind, adds=adds))

    def check_entry(self, asker: Asker, kind: Listable, name: str) -> Awaitable[Decision]:
        return self._texts.entry(Call("prompt" if kind == "prompts" else "skill", asker, name), kind)

    def must_list_skills(self, asker: Asker, uri: str) -> bool:
        return self._texts.must_list_skills(Call("skill", asker, uri))

    def check_resource(self, asker: Asker, uri: str, result: bytes) -> Awaitable[Decision | None]:
        return self._texts.resource(Call("skill", asker, uri), result)

    def may_ask(self, label: str) -> bool:
        return self.availability.policies.may_ask(server_of(label))

    def definition(self, label: str, tool: str, digest: str) -> bytes | None:
        """The one with this digest as its server sent it, unless it has been replaced and dropped."""
        if (catalogue := self.registry.labels.get(label)) is None:
            return None
        found = catalogue.earlier(tool, digest, monotonic()) or catalogue.by_name.get(tool)
        return found.text if found and found.inspected.digest == digest else None

    def _bounded(
        self, call: Call, body: bytes, decide: Callable[[Call, bytes], Awaitable[T]]
    ) -> Awaitable[T | Decision]:
        return self.oversized(call, len(body)) if len(body) > self.body_limit(call)[0] else decide(call, body)

    def check_now(self, call: Call, body: bytes, done: Callable[[Decision | None], None]) -> bool:
        """Spares an ordinary check the cost of a task. If it returns False, or `done` gets None, ask as usual."""
        is_ordinary = call.topic in ("arguments", "result") and len(body) <= self.body_limit(call)[0]
        return is_ordinary and self._tool_checks.check_now(call, body, done)

    def body_limit(self, call: Call) -> tuple[int, str]:
        policies = self.availability.policies
        if call.topic == "arguments" and call.server in self.access.guards:  # a tool's own is told only to its callers
            return policies.limits.arguments_bytes, "arguments_bytes"
        if call.topic in ("arguments", "elicitation"):
            return policies.of(call.server, call.tool).arguments_bytes, "arguments_bytes"
        if call.topic in ("listing", "sampling", "instructions", "prompts", "skills", "events"):
            return policies.limits.list_bytes, "list_bytes"
        return policies.limits.result_bytes, "result_bytes"

    async def oversized(self, call: Call, size: int, cap: tuple[int, str] | None = None) -> Decision:
        """Refuse a body that has `size` bytes or more, which a door need not have read."""
        if call.topic == "listing":
            async with self._lock(call):
                self._empty(call)
        is_audited = call.topic in ("arguments", "result") and call.server in self.access.guards
        if is_audited and call.topic == "arguments" and call.caller is None:
            if isinstance(caller := await self.access.admit(call), Decision):
                return caller
            call = call.by(caller)
        decision = self.decisions.oversized(call, size, cap or self.body_limit(call))
        return self.access.audited(call, decision) if is_audited else decision

    async def _own_schema(self, call: Call, body: bytes) -> Decision:
        """The schema comes with the value, so there is no tool to quarantine."""
        policies = self.availability.policies
        policy = policies.of(call.server)
        kind = frames.CheckValue if call.topic == "validate" else frames.CheckElicitation
        outcome = await self.pool.run(
            party_of(call.server, call.caller), kind(body, policies.budget, policy.value_depth, policy.rules)
        )
        return self.decisions.decided(call, outcome, policy, None)

    async def _listing(self, call: Call, body: bytes) -> Report | Decision:
        registry, limits = self.registry, self.availability.policies.limits
        audience = audience_of(await self._identified(call), "tools")
        async with self._lock(call):
            room, shortage = registry.room(call.label, limits, monotonic())
            if room < 0:
                return self.decisions.refuse(call, "too_large", shortage)
            listing_id = self.decisions.new_id()
            outcome = await self.ingest.admit(call.server, body, room, listing_id)
            if isinstance(outcome, Catalogue):
                is_first, outcome.audience = call.label not in registry.labels, audience
                if (refusal := registry.store(call.label, outcome, limits, monotonic())) is None:
                    await self._record(call.label, call)
                    report = self.availability.report(
                        call.label, outcome, with_result=True, host=call.revision, viewer=self._tool_checks.viewer(call)
                    )
                    self.decisions.listed(report, listing_id)
                    self._warn_of_unmatched(call.label)
                    for each in self.unmatched_rules(call.label) if is_first else ():
                        self.log("warning", "unmatched_rule", server=call.server, message=each.message)
                    if is_first and report.unmatched_name:
                        self.log("warning", "unmatched_name", server=call.server)
                    return report
                outcome = Unreadable("too_large", refusal)
            if not isinstance(outcome, Busy) and not (isinstance(outcome, Unreadable) and outcome.is_error_response):
                self._empty(call)
            return self.decisions.undecided(call, outcome)

    async def _tools(self, call: Call) -> Report | Decision:
        if (catalogue := self.registry.labels.get(call.label)) is None:
            return self.decisions.unknown_server(call)
        catalogue.used_at = monotonic()
        if busy := await self.ingest.inspect(call.server, catalogue.tools, self.decisions.new_id()):
            return self.decisions.undecided(call, busy)
        await self._record(call.label)
        return self.availability.report(call.label, catalogue, viewer=self._tool_checks.viewer(call))

    async def release(self, asker: Asker, tool: str, account: str | None) -> Report | Decision:
        """A NAME will do for its views, which an operator may not know."""
        call = Call("release", asker, tool)
        server = self.registry.servers.get(call.server)
        having = [label for label, each in server.catalogues.items() if call.tool in each.by_name] if server else []
        lifted = self.availability.release(call.server, call.tool)
        if not lifted and not having:
            return self.decisions.unknown_tool(call) if server else self.decisions.unknown_server(call)
        if lifted:
            facts = {"server": call.server, "kind": "tools", "tool": call.tool, "account": account}
            self.log("info", "audit", id=self.decisions.new_id(), route="release", action="released", **facts)
        if lifted and self.store_sync:
            self.store_sync.quarantines.released(call.server, tool, account or "")
            await asyncio.shield(self.store_sync.saving)
        self.pool.scheduler.pardon(call.server)
        self.log("info", "release", server=call.server, tool=call.tool, lifted=lifted)
        if not having:
            return Report(call.label, [])
        return await self._tools(Call("release", Asker(call.label if call.label in having else having[0]), tool))

    async def servers(self) -> Servers:
        counts = []
        newest_last = sorted(self.registry.labels.items(), key=lambda each: each[1].used_at)
        for label, catalogue in sorted({public_label(label): each for label, each in newest_last}.items()):
            server = server_of(label)
            await self.ingest.inspect(server, catalogue.tools, self.decisions.new_id())
            if self._freezer:
                await self._freezer.freeze(server, catalogue, self.decisions.new_id())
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

    async def forget(self, asker: Asker) -> Report | Decision:
        async with self._lock(call := Call("forget", asker)):
            if self.registry.forget(call.label):
                return Report(call.label, [])
        return self.decisions.unknown_server(call)

    def health(self) -> Health:
        pool = self.pool
        return Health(
            pool.workers > 0, pool.workers, pool.size, [*pool.protections], self.availability.policies.report_modes
        )

    async def _record(self, label: str, listing: Call | None = None) -> None:
        if self.store_sync and self._freezer and (catalogue := self.registry.labels.get(label)):
            await self.store_sync.approvals.record_tools(label, catalogue, listing)
            if listing and catalogue.audience and self.availability.policies.has_approvals(listing.server):
                self._freezer.audiences.note(listing.server, catalogue.audience, catalogue.forms)
            await self._freezer.freeze(server_of(label), catalogue, self.decisions.new_id())

    async def _identified(self, call: Call) -> Call:
        """With the caller of its token, if that is good. A listing needs none."""
        if call.asker.token and not call.caller and (guard := self.access.guards.get(call.server)):
            with suppress(DeniedError):
                return call.by(await guard.caller_of(call.asker.token))
        return call

    def _lock(self, call: Call) -> asyncio.Lock:
        """Changes to one NAME take effect in the order that they came, so its views never inspect a tool twice."""
        return self._locks.setdefault(call.server, asyncio.Lock())

    def unmatched_rules(self, label: str, *, with_policy: bool = False) -> list[Finding]:
        """Those whose argument none of the server's tools declares. A rule of the policy may be for other servers."""
        tools = [each.inspected for each in self.registry.labels[label].tools if each.inspected.input_plan]
        return [
            finding("unmatched_rule", rule=rule.name, argument=quoted(rule.argument))
            for number, rule in enumerate(self.availability.policies.of(server_of(label)).rules.argument_rules)
            if tools and all(number in each.undeclared for each in tools)
            if with_policy or not rule.name.startswith("policy")
        ]

    def _warn_of_unmatched(self, label: str) -> None:
        if names := self.availability.policies.unmatched(server_of(label), self.registry.labels[label].by_name):
            self.log("warning", "unmatched_settings", server=public_label(label), tools=names)

    def _empty(self, call: Call) -> None:
        self.registry.store(call.label, Catalogue(), self.availability.policies.limits, monotonic())
