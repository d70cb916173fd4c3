"""The official suite: its server scenarios directly and behind the listener, and its client ones through the proxy."""

import json
import shutil
import subprocess
import sys
from functools import cache

import pytest

from tests.support.schemas import ROOT, needs_node

pytestmark = [
    pytest.mark.programs,
    needs_node,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not shutil.which("ip"), reason="iproute2 is not installed"),
]
REVISIONS = pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
# docs/reference/remote.md gives the reasons.
BY_DESIGN = {"2025-11-25": set(), "2026-07-28": {"auth/authorization-server-migration", "http-custom-headers"}}


@cache
def outcomes(way, group):
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    return json.loads(
        subprocess.check_output([*alone, sys.executable, "-m", "tests.conformance.run", way, group], cwd=ROOT)
    )


def failures(ran):
    return {name: outcome["faults"] for name, outcome in ran.items() if outcome["faults"]}


@REVISIONS
@pytest.mark.parametrize("way", ["direct", "stdio", "http"])
def test_server_scenarios(way, revision):
    ran = outcomes(way, revision)
    assert (len(ran) > 30, failures(ran)) == (True, {})


@REVISIONS
def test_client_scenarios(revision):
    failed = failures(outcomes("client", revision))
    assert failed.keys() == BY_DESIGN[revision], failed


def test_the_tasks_server_passes_the_tasks_scenarios():
    ran = outcomes("direct", "tasks")
    assert (len(ran), failures(ran)) == (10, {})
    # The suite skips this one, whatever the server.
    assert [name for name, outcome in ran.items() if not outcome["passed"]] == ["tasks-status-notifications"]


@pytest.mark.parametrize("way", ["stdio", "http"])
def test_the_tasks_scenarios_score_the_same_through_the_gateway(way):
    ran = outcomes(way, "tasks")
    assert failures(ran) == {}
    assert ran == outcomes("direct", "tasks")
