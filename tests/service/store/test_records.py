"""What the relay uses: records, messages between replicas, and announcements."""

import asyncio
from contextlib import asynccontextmanager
from unittest.mock import patch

import pytest

from schemaward.api.calls import Asker, Call, Party
from schemaward.config.policy import Policies
from schemaward.config.settings import load_settings
from schemaward.gate import store_sync
from schemaward.gate.approval_book import ApprovalBook
from schemaward.gate.availability import Availability
from schemaward.gate.views import View
from schemaward.store import records, replicas
from schemaward.store.database import StateError
from schemaward.store.listings import Listed
from schemaward.telemetry.log import Log
from schemaward.telemetry.metrics import Metrics
from schemaward_inspect.canonical import canonical, compact, digest
from schemaward_inspect.findings import finding
from schemaward_inspect.likeness import likeness
from tests.support.store import Store, version

pytestmark = pytest.mark.anyio
ANN, BOB = Party("s", "ann"), Party("s", "bob")


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(store_sync, "_POLL_S", 0.02)


@asynccontextmanager
async def replica(store):
    settings, metrics, log = load_settings(store.config), Metrics(), Log(None)
    availability = Availability(Policies(settings, {}), ApprovalBook(), metrics, log)
    announced = []
    with patch.dict("os.environ", store.variables):
        sync = store_sync.StoreSync(settings, availability, metrics, log, announced.append)
    sync.availability, sync.announced = availability, announced
    await sync.start()
    try:
        yield sync
    finally:
        await sync.close()


async def until(probe):
    async with asyncio.timeout(30):
        while not probe():
            await asyncio.sleep(0.01)


async def listing(sync, label, definition):
    view = View(
        {digest(definition): Listed("t", compact(definition), "first_use", likeness(canonical(definition)))},
        frozenset("t"),
    )
    await sync.approvals.record(label, "tools", view, Call("listing", Asker(label)))


async def test_a_record_crosses_replicas_until_it_is_deleted_or_expires(store, monkeypatch):
    monkeypatch.setattr(replicas, "HEARTBEAT_S", 0)
    large = bytes(range(256)) * 12_000
    async with replica(store) as one:
        await one.records.put("task", b"secret id", b"old", ANN, 600)
        await one.records.put("task", b"secret id", large, ANN, 600)
        await one.records.put("task", b"brief", b"", ANN, 0)
    async with replica(store) as one, replica(store) as other:
        assert await other.records.get("task", b"secret id") == large
        assert [await other.records.get(*each) for each in (("round", b"secret id"), ("task", b"brief"))] == [None] * 2
        assert b"secret id" not in b"".join(key for (key,) in store.query("SELECT key FROM records"))
        deleted = await asyncio.gather(*(each.records.delete("task", b"secret id") for each in (one, other)))
        assert sorted(deleted) == [False, True]
        store.query("UPDATE store SET swept_at = 0")
        await until(lambda: not store.query("SELECT 1 FROM records"))


async def test_an_owner_at_its_limit_costs_no_other_a_record(store, monkeypatch):
    monkeypatch.setattr(records, "FOR_ONE_OWNER", records.Amount(2, 10))
    monkeypatch.setattr(records, "IN_ALL", records.Amount(5, 1000))
    async with replica(store) as one:
        for key in (b"1", b"2", b"2"):
            await one.records.put("k", key, b"12345", ANN, 600)
        for key, value in ((b"3", b""), (b"2", b"123456")):
            with pytest.raises(StateError, match="this caller has its limit"):
                await one.records.put("k", key, value, ANN, 600)
        for key in (b"4", b"5"):
            await one.records.put("k", key, b"12", BOB, 600)
        with pytest.raises(StateError, match="it has its limit"):
            await one.records.put("k", b"6", b"", Party("s"), 600)
        await one.records.put("k", b"5", b"21", BOB, 600)
        assert [await one.records.get("k", each) for each in (b"1", b"5")] == [b"12345", b"21"]
        assert one.failure is None


async def test_messages_reach_the_other_replicas_in_order(store, monkeypatch):
    monkeypatch.setattr(records, "FOR_ONE_SENDER", records.Amount(6, 1000))
    async with replica(store) as one:
        await one.records.publish("ended", b"before")
        async with replica(store) as other:
            got, own = [], []
            other.records.subscribe("ended", got.append)
            one.records.subscribe("ended", own.append)
            await one.records.publish("cancelled", b"")
            await asyncio.gather(*(one.records.publish("ended", b"%d" % each) for each in range(4)))
            with pytest.raises(StateError, match="limit of messages"):
                await one.records.publish("ended", b"")
            await other.records.publish("ended", b"back")
            await until(lambda: len(got) == 4 and own)
            assert (got, own) == ([b"0", b"1", b"2", b"3"], [b"back"])


async def test_changes_are_announced_and_nothing_else(store):
    async with replica(store) as one, replica(store) as other:

        async def announced():
            """The message comes after all that was written before it."""
            await one.saving
            arrived = asyncio.Event()
            other.records.subscribe("mark", lambda _: arrived.set())
            await one.records.publish("mark", b"")
            await arrived.wait()
            servers, other.announced[:] = other.announced[:], []
            return servers

        await listing(one, "s:1", version(1))
        assert await announced() == ["s"]
        await listing(one, "s:2", version(1))
        await listing(other, "s:3", version(1))
        assert await announced() == []
        await listing(one, "s:1", version(2))
        assert (await announced(), other.unreviewed()["s"]) == (["s"], 1)
        await asyncio.to_thread(store.approve_all, "s")
        assert (await announced(), other.unreviewed()["s"]) == (["s"], 0)
        one.availability.quarantine.add(Party("q"), ("t", b"plan"), finding("crash", how=""), 600)
        assert (await announced(), one.announced.count("q")) == (["q"], 1)
        one.availability.release("q", "t")
        assert await announced() == ["q"]


@pytest.mark.programs
async def test_records_fail_at_once_while_the_server_is_frozen_and_work_after_its_restart(tmp_path, postgres):
    async with replica(Store(tmp_path, postgres)) as one:
        await one.records.put("k", b"1", b"kept", ANN, 600)
        with postgres.frozen():
            failures = await asyncio.gather(*(one.records.get("k", b"1") for _ in range(100)), return_exceptions=True)
            assert all(isinstance(each, StateError) for each in failures)
            with pytest.raises(StateError, match="cannot be reached"):
                one.records.get("k", b"1").send(None)
        await until(lambda: one.failure)
        await until(lambda: not one.failure)
        assert await one.records.get("k", b"1") == b"kept"
        postgres.stop()
        postgres.start()
        await asyncio.sleep(0.1)
        await until(lambda: not one.failure)
        assert await one.records.get("k", b"1") == b"kept"
