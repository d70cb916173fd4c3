"""`check --baseline`, and what `review` makes of the same comparison."""

import json
import subprocess
from xml.etree import ElementTree

from bench.families import PAIRS
from tests.support.schemas import COUNTED, data, obj, tool
from tests.support.service import SCHEMAWARD
from tests.support.store import Store


def choice(*values):
    return obj(q={"enum": list(values)})


OLD = [tool("same"), tool("hints"), tool("gone"), tool("narrow", choice("a", "b")), tool("wide", choice("a"))]
OLD += [tool("gives", output=COUNTED), tool("drops", output=COUNTED)]
NEW = [tool("same"), tool("hints", title="T"), tool("new"), tool("narrow", choice("a")), tool("wide", choice("a", "b"))]
NEW += [tool("gives", output=obj(n={"type": "integer"})), tool("drops")]


def check(folder, old, new, *flags):
    for name, listing in (("old", old), ("new", new)):
        (folder / name).write_text(listing if isinstance(listing, str) else json.dumps({"tools": listing}))
    words = [*SCHEMAWARD, "check", "--baseline", "old", *flags, "new"]
    return subprocess.run(words, cwd=folder, capture_output=True, text=True)


def test_each_tool_that_differs_has_a_verdict_in_every_form(tmp_path):
    saved = check(tmp_path, OLD, OLD, "--json")
    ended = check(tmp_path, saved.stdout, NEW, "--json")
    changes = {each.pop("name"): each for each in json.loads(ended.stdout)["changes"]}
    assert (saved.returncode, ended.returncode, json.loads(saved.stdout)["definitions"]) == (0, 1, OLD)
    assert {name: (each["verdict"], each.get("member"), each.get("example")) for name, each in changes.items()} == {
        "hints": ("compatible", None, None),
        "gone": ("removed", None, None),
        "new": ("added", None, None),
        "narrow": ("breaking", "inputSchema", {"q": "b"}),
        "wide": ("compatible", None, None),
        "gives": ("breaking", "outputSchema", {}),
        "drops": ("breaking", "outputSchema", None),
    }
    assert changes["narrow"]["pointer"] == "/properties/q/enum"
    assert "3 breaking, 1 removed, 2 compatible, 1 added\n" in check(tmp_path, OLD, NEW).stdout
    assert ElementTree.fromstring(check(tmp_path, OLD, NEW, "--junit").stdout).get("failures") == "4"


def test_an_overrun_is_unknown_and_an_empty_listing_a_warning(tmp_path):
    old, new = (
        [tool("t", each), tool("u", choice(*values))]
        for each, values in zip(PAIRS["backtracking"](60), ("a", "ab"), strict=True)
    )
    (tmp_path / "brief.toml").write_text("[limits]\ncompile_budget_ms = 300")
    ended = check(tmp_path, old, new, "--config", "brief.toml")
    assert (ended.returncode, "1 unknown, 1 compatible" in ended.stdout) == (0, True)
    assert (
        check(
            tmp_path,
            old,
            new,
            "--config",
            "brief.toml",
            "--strict",
            "--ignore",
            "slow_pattern",
            "--ignore",
            "shown_relaxed",
        ).returncode
        == 1
    )
    assert "--strict fails on empty_listing" in check(tmp_path, [], [], "--strict").stderr
    assert (ended := check(tmp_path, "{", [])).returncode == 2 and "--baseline old" in ended.stderr


def test_real_upgrades_are_seldom_unknown(tmp_path):
    verdicts = []
    for file in data("upgrades").glob("*.old.json"):
        ended = check(tmp_path, file.read_text(), file.with_name(file.name.replace("old", "new")).read_text(), "--json")
        verdicts += [
            each["verdict"]
            for each in json.loads(ended.stdout)["changes"]
            if each["verdict"] not in ("added", "removed")
        ]
    print({each: verdicts.count(each) for each in verdicts})
    assert len(verdicts) > 60 and verdicts.count("unknown") <= 0.03 * len(verdicts)


def test_review_tells_a_narrowed_enum_from_a_widened_one(tmp_path):
    store = Store(tmp_path, policy="")
    with store.service() as ward:
        ward.put("s", *OLD)
        ward.put("s", *NEW)
    shown, changes = store.run("review").stdout, {each["tool"]: each for each in store.changes("s")}
    assert 'narrow (frozen)\n  It refuses calls that worked, such as {"q":"b"}' in shown
    assert 'wide (frozen)\n  It takes values that it did not, such as {"q":"b"}' in shown
    assert [changes["wide"][each] for each in ("refuses_old_calls", "takes_new_values")] == [
        {"answer": "no"},
        {"answer": "yes", "example": {"q": "b"}},
    ]


def test_a_renamed_argument_breaks_where_the_gate_would_refuse_it_and_is_noted_elsewhere(tmp_path):
    def listing(first, second):
        return [tool("case", obj(to=obj(**{first: {"type": "null"}}))), tool("word", obj(**{second: {"type": "null"}}))]

    def changes(*flags):
        ended = check(tmp_path, listing("userId", "dry"), listing("userID", "preview"), "--json", *flags)
        return [(each["verdict"], each.get("example", each["message"])) for each in json.loads(ended.stdout)["changes"]]

    note = 'it no longer declares "dry", and may ignore what callers send there'
    assert changes() == [("breaking", {"to": {"userId": None}}), ("compatible", note)]
    (tmp_path / "closed.toml").write_text('[policy]\nunknown_arguments = "refuse"')
    assert changes("--config", "closed.toml")[1] == ("breaking", {"dry": None})
