"""A caller may stop waiting at any step. The gate runs in this process, with real workers."""

import asyncio
import json

import pytest

from schemaward.api.calls import Asker
from schemaward.config.settings import settings_from
from schemaward.gate.gate import Gate
from schemaward.telemetry.log import Log
from tests.support.schemas import FUSE, bomb, tool

pytestmark = pytest.mark.anyio
LISTING = json.dumps({"tools": [bomb(), *(tool(f"t{number}") for number in range(5))]}).encode()


@pytest.fixture
async def gate():
    async with Gate(settings_from({"workers": 1, "limits": {"queue_ms": 400}}), Log(None)) as running:
        await running.put_tools(Asker("s"), LISTING)
        yield running


def asking(gate, name, arguments):
    return asyncio.ensure_future(gate.check_arguments(Asker("s"), name, json.dumps(arguments).encode()))


async def assert_whole(gate):
    async with asyncio.timeout(30):
        while not (decision := await asking(gate, "t0", {})):
            assert decision.verdict == "busy"
    assert [queue.holding for queue in gate.pool.scheduler.queues.values() if queue.holding] == []


async def test_a_cancelled_bomb_is_still_quarantined_and_queued_calls_may_leave(gate):
    calls = [asking(gate, "bomb", FUSE), *(asking(gate, "t0", {}) for _ in range(3))]
    await asyncio.sleep(0.02)
    for call in calls:
        call.cancel()
    await asyncio.sleep(0.5)
    await assert_whole(gate)
    assert (await asking(gate, "bomb", {})).verdict == "unavailable"


@pytest.mark.parametrize("route", ["arguments", "listing"])
async def test_at_every_step(gate, route):
    for steps in range(60):
        ask, about = (
            (gate.check_arguments, [Asker("s"), "t0"])
            if route == "arguments"
            else (gate.put_tools, [Asker(f"s{steps}")])
        )
        calls = [asyncio.ensure_future(ask(*about, LISTING)) for _ in range(3)]
        for call in calls:
            for _ in range(steps):
                await asyncio.sleep(0)
            call.cancel()
        await asyncio.wait(calls)
    await assert_whole(gate)
