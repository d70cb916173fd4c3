"""The official suite: its server scenarios directly and behind the listener, and its client ones through the proxy."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support.schemas import ROOT, needs_node

pytestmark = [
    pytest.mark.programs,
    needs_node,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not shutil.which("ip"), reason="iproute2 is not installed"),
    pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"]),
]
# docs/remote.md gives the reasons.
BY_DESIGN = {"2025-11-25": set(), "2026-07-28": {"auth/authorization-server-migration", "http-custom-headers"}}


def outcomes(way, revision):
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    return json.loads(
        subprocess.check_output([*alone, sys.executable, "-m", "tests.conformance.run", way, revision], cwd=ROOT)
    )


@pytest.mark.parametrize("way", ["direct", "stdio", "http"])
def test_server_scenarios(way, revision):
    ran = outcomes(way, revision)
    assert (len(ran) > 30, {name: faults for name, faults in ran.items() if faults}) == (True, {})


def test_client_scenarios(revision):
    failed = {name: faults for name, faults in outcomes("client", revision).items() if faults}
    assert failed.keys() == BY_DESIGN[revision], failed
