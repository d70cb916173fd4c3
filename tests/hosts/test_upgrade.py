"""The official file server is upgraded between two published versions, behind a real host."""

import json
import re

import pytest

from schemaward_inspect.freezing import _NOTE as NOTE
from tests.hosts.programs import CLAUDE, MODULES, Desk, real_host, started
from tests.support.model import offered
from tests.support.schemas import NODE_22

pytestmark = real_host
OLD, NEW = "server-filesystem-2025", "@modelcontextprotocol/server-filesystem"


def words(run):
    """Of the server's tools, as the model got them."""
    tools = [each for each in run.turns[0]["tools"] if "near" in each["name"] and "notice" not in each["name"]]
    return set(re.findall(r"\w+", json.dumps(tools)))


@pytest.mark.timeout(600)
def test_the_model_sees_no_new_word_until_one_review_and_one_approval(home):
    desk, note = Desk(home, CLAUDE), home.write("project/note.txt", "a note")
    file = desk.configure({"near": started([str(NODE_22), f"{MODULES}/{OLD}/dist/index.js", str(desk.project)])})
    assert desk.protect("--confine", file).returncode == 0
    calls = [("__list_directory", {"path": str(note.parent)})]
    before = desk.run(calls=calls)
    file.write_text(file.read_text().replace(OLD, NEW))
    frozen = desk.run(calls=calls)
    ours = set(re.findall(r"\w+", json.dumps("\n\n" + NOTE)))
    assert words(frozen) - words(before) <= ours
    assert ("note.txt" in frozen.results[0], "schemaward review" in json.dumps(frozen.turns[0])) == (True, True)
    assert "(frozen)" in home.run("review").stdout
    assert home.run("approve", "near").returncode == 0
    home.stop()
    after = desk.run(calls=calls)
    assert words(after) - words(before) - ours
    assert {name for name in offered(frozen.turns[0]) if "notice" not in name} < offered(after.turns[0]).keys()
    assert "schemaward_notice" not in json.dumps(after.turns)
