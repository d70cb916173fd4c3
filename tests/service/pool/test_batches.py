"""Checks that wait together go to a worker together, and each still gets its own verdict."""

import asyncio
import json

import pytest

from schemaward.api.calls import Asker
from schemaward.config.settings import settings_from
from schemaward.gate.gate import Gate
from schemaward.pool.link import Link
from schemaward.telemetry.log import Log
from schemaward_worker.protocol.frames import CheckBatch
from tests.support.schemas import COUNTED, FUSE, bomb, tool

pytestmark = pytest.mark.anyio


@pytest.fixture
async def verdicts(monkeypatch):
    batches, ask = [], Link.ask
    monkeypatch.setattr(
        Link, "ask", lambda link, job, done: (batches.append(type(job) is CheckBatch), ask(link, job, done))
    )
    async with Gate(settings_from({"workers": 1, "limits": {"queue_ms": 60_000}}), Log(None)) as gate:
        await gate.put_tools(Asker("s"), json.dumps({"tools": [bomb(), tool("t", COUNTED)]}).encode())

        async def together(*calls):
            asked = (gate.check_arguments(Asker("s"), name, json.dumps(value).encode()) for name, value in calls)
            decisions = await asyncio.gather(*asked)
            return [(each.verdict, *(fault.path for fault in each.violations)) for each in decisions]

        await together(("t", {"n": 1}), ("bomb", {}))  # both are compiled now
        yield together
        assert any(batches)


async def test_each_has_its_own_verdict(verdicts):
    values = [{"n": "x" if number % 3 else 1} for number in range(40)]
    expected = [("invalid", "/n") if number % 3 else ("valid",) for number in range(40)]
    assert await verdicts(*(("t", each) for each in values), ("t", [])) == [*expected, ("malformed",)]


async def test_a_bomb_among_them_costs_only_its_own_tool(verdicts):
    honest = [("t", {"n": 1})] * 4
    assert await verdicts(*honest, ("bomb", FUSE), *honest) == [("valid",)] * 4 + [("unavailable",)] + [("valid",)] * 4
    assert await verdicts(("bomb", {}), ("t", {"n": 1})) == [("unavailable",), ("valid",)]
