"""Runs `check --baseline` beside jsoncompat on the same pairs of schemas, and on pairs that are built to be hard."""

import json
import os
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

import jsoncompat

from schemaward.config.settings import Limits
from tests.support.edits import edited
from tests.support.schemas import data, real_listings, tool
from tests.support.service import SCHEMAWARD

from .families import PAIRS
from .figures import Figure
from .load import side_by_side, timed

_TOOLS, _HARD_SIZES = 300, (4, 8, 60)


def _check(folder, *flags):
    ended = subprocess.run([*SCHEMAWARD, "check", "--json", *flags, "new"], cwd=folder, capture_output=True)
    if ended.returncode > 1:
        raise RuntimeError(ended.stderr)
    return json.loads(ended.stdout)


def our_verdicts(folder, pairs):
    """It leaves the two lists in the folder."""
    for name, schemas in zip(("old", "new"), zip(*pairs, strict=True), strict=True):
        (folder / name).write_text(json.dumps([tool(f"t{n}", each) for n, each in enumerate(schemas)]))
    return Counter(each["verdict"] for each in _check(folder, "--baseline", "old")["changes"])


def _their_verdict(old, new):
    try:
        return "compatible" if jsoncompat.check_compat(json.dumps(old), json.dumps(new), "deserializer") else "breaking"
    except ValueError:
        return "unknown"


def _upgrades():
    for file in sorted(data("upgrades").glob("*.old.json")):
        old, new = (
            {each["name"]: each["inputSchema"] for each in json.loads(path.read_text())["tools"]}
            for path in (file, file.with_name(file.name.replace("old", "new")))
        )
        yield from ((old[name], new[name]) for name in old if new.get(name, old[name]) != old[name])


def _edits():
    random = Random(0)
    schemas = [each["inputSchema"] for listing in real_listings().values() for each in json.loads(listing)["tools"]]
    pairs = ((each, edited(random, each)) for each in random.sample(schemas, 2 * _TOOLS))
    return [(old, new) for old, new in pairs if old != new][:_TOOLS]


def _on_real_pairs(folder):
    for title, pairs in (("really upgraded", [*_upgrades()]), ("edited real", _edits())):
        ours, theirs = our_verdicts(folder, pairs), Counter(_their_verdict(*each) for each in pairs)
        for verdict in ("unknown", "breaking"):
            yield Figure(f"{len(pairs)} {title} schemas: {verdict}", "jsoncompat", ours[verdict], theirs[verdict], "")
    works = {
        "compared": lambda: _check(folder, "--baseline", "old"),
        "alone": lambda: _check(folder),
        "theirs": lambda: [_their_verdict(*each) for each in pairs],
    }
    ms = {name: each * 1e3 for name, each in side_by_side("comparing", works, 7, 1).items()}
    yield Figure(f"`check --baseline` of those {_TOOLS}", "`check` alone", ms["compared"], ms["alone"], "ms", at_most=3)
    yield Figure("What comparing adds", "jsoncompat in process", ms["compared"] - ms["alone"], ms["theirs"], "ms")


def run():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pairs = [make(size) for make in PAIRS.values() for size in _HARD_SIZES]
        slowest = max(timed(lambda each=each: our_verdicts(folder, [each])) for each in pairs)
        work, budget = f"`check --baseline` of the slowest of {len(pairs)} hostile pairs", Limits().compile_budget_ms
        real = [*_on_real_pairs(folder)] if os.environ.get("SCHEMAWARD_TEST_DATA") else []
    return [*real, Figure(work, "the budget", slowest * 1e3, budget, "ms")]
