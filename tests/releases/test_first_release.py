"""What was written against a release works with this service. The release comes from git, and is really installed."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.schemas import FUSE, ROOT, bomb, ladder, obj, real_listings, tool
from tests.support.service import SCHEMAWARD

RELEASE = "7f0c776"
PROGRAM = """
import json, sys
import schemaward
socket, site, listings, fuse = json.load(sys.stdin)
assert schemaward.__file__.startswith(site)
with schemaward.Client(socket) as ward:
    reports = [ward.put_tools(name, listing.encode()) for name, listing in listings.items()]
    calls = [ward.check_arguments("s", name, {"q": q}) for name, q in (("t", "1"), ("t", 1), ("bomb", fuse), ("x", 0))]
    others = [ward.check_result(calls[0], {"content": []}), ward.validate({}, 1), ward.check_form("s", {"$ref": "x"})]
    available = [tool.available for tool in ward.release("s", "bomb").tools]
    print(json.dumps([available, [each.verdict for each in calls + others]]))
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the release is not in this checkout's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def test_its_settings_examples_serve(release, start):
    examples = [file.read_text() for file in (release / "examples").glob("*.toml")]
    examples += re.findall(r"(?ms)^```toml\n(.*?)^```", (release / "docs/settings.md").read_text())
    uncommented = re.sub(r"(?m)^# (\[[\w.]+\]|\w+ = .*)$", r"\1", (release / "examples/settings.toml").read_text())
    ward = start()
    (ward.folder / "crm-schemas").mkdir()
    assert [ward.reload(each)["event"] for each in (*examples, uncommented)] == ["reloaded"] * 5


@pytest.mark.programs
def test_its_installed_client_and_commands_understand_every_answer(release, start):
    site, ward = release / "site", start()
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, release], check=True)
    with_advice = tool(
        "t", obj(q={"type": "string", "pattern": "(?i)^(\\d+)+$"}), execution={"taskSupport": "required"}
    )
    listings = {"s": json.dumps({"tools": [with_advice, bomb(), tool("far", ladder(18))]})}
    listings |= {name: text.decode() for name, text in real_listings("live-[b-h]*.json").items()}

    def run(*words, given=None):
        return subprocess.check_output([sys.executable, *words], input=given, text=True, env={"PYTHONPATH": str(site)})

    assert json.loads(run("-c", PROGRAM, given=json.dumps([str(ward.socket), str(site), listings, FUSE["q"]]))) == [
        [True, True, False],
        ["valid", "invalid", "unavailable", "unknown_tool", "valid", "valid", "unavailable"],
    ]
    assert "ready" in run("-m", "schemaward", "status", "--socket", ward.socket)


def test_its_digests_still_pin(release):
    printed = subprocess.run([*SCHEMAWARD, "check", "--json", release / "examples/tools.json"], capture_output=True)
    old = subprocess.run(
        [sys.executable, "-m", "schemaward", "check", "--json", release / "examples/tools.json"],
        capture_output=True,
        env={"PYTHONPATH": ":".join(str(release / each) for each in ("inspect", "worker", "service"))},
    )
    ours, theirs = ([each["digest"] for each in json.loads(ran.stdout)["tools"]] for ran in (printed, old))
    assert ours == theirs != []
