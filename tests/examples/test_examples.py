import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.schemas import ROOT

EXAMPLES = ROOT / "examples"


def output(*command, **environment):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.check_output(command, text=True, env=os.environ | environment).splitlines()


def test_the_demo():
    lines = [line.strip() for line in output(sys.executable, EXAMPLES / "demo.py")]
    verdicts = [line.removeprefix("-> ").partition(",")[0] for line in lines if line.startswith("->")]
    assert verdicts == ["valid", "invalid", "unavailable", "unavailable", "valid"]
    assert [line for line in lines if line.endswith(": refused")] == ["sync_contacts: refused", "search: refused"]


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl(ward):
    good, allowed, bad, refused = output(EXAMPLES / "curl.sh", ward.socket)
    assert [json.loads(each)["verdict"] for each in (good, bad)] == ["valid", "invalid"]
    assert (allowed[:7], refused[:7]) == ("allowed", "refused")


def test_node(ward):
    listed, good, bad = output("node", EXAMPLES / "client.mjs", ward.socket)
    assert listed == "for the model: create_ticket, save_outline, track_parcel"
    assert json.loads(good)["result"]["structuredContent"] == {"id": 42}
    assert "/title: expected string" in json.loads(bad)["result"]["content"][0]["text"]


@pytest.mark.programs
@pytest.mark.parametrize(("timezone", "says"), [("UTC", "datetime"), (7, "The tool did not run")])
def test_the_sdk_host(ward, timezone, says):
    call = ["get_current_time", json.dumps({"timezone": timezone}), Path(sys.executable).with_name("mcp-server-time")]
    listed, reply = output(sys.executable, EXAMPLES / "sdk_host.py", *call, SCHEMAWARD_SOCKET=str(ward.socket))
    assert "get_current_time" in listed
    assert says in json.loads(reply)["result"]["content"][0]["text"]
