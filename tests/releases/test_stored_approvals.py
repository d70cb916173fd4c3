"""A store that a release really wrote opens whole, and moves."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from schemaward.config.settings import load_settings
from schemaward.store import overview
from schemaward.store.sqlite import Sqlite
from tests.support.releases import release_path
from tests.support.schemas import FUSE, bomb, tool
from tests.support.service import Service, eventually, refused
from tests.support.store import BOTH_KINDS, FIRST_USE, Store, store_of_kind, version

pytestmark = pytest.mark.programs
RELEASE = "6a598b9"
POLICY = FIRST_USE + '[servers.strict]\napproval = "required"\n'
LATEST = (version(2, "approved"), version(3, "reviewed"), version(1, "same"), bomb(), tool("half\ud800"))
HELD = {"reviewed": "not_approved", "bomb": "timeout"}


@pytest.fixture
def old(tmp_path):
    env = os.environ | {"PYTHONPATH": release_path(RELEASE, tmp_path)}
    store, command = Store(tmp_path / "old", policy=POLICY), [sys.executable, "-m", "schemaward"]

    def run(name, *words):
        subprocess.run([*command, name, "--config", store.config, *words], env=env, check=True, capture_output=True)

    with Service(store.config.read_text(), command=command, env=env) as ward:
        ward.put("s", version(1, "approved"), version(1, "reviewed"), *LATEST[2:], tool("absent"))
        ward.put("s", LATEST[0], version(2, "reviewed"), *LATEST[2:])
        ward.put("strict", version(1), version(1, "u"))
        run("review")
        run("approve", "s", "approved")
        run("approve", "strict", "t")
        ward.put("s", *LATEST)
        ward.arguments("s", "bomb", FUSE)
    assert store.query("PRAGMA user_version") == [(1,)]
    return store


@pytest.fixture(params=BOTH_KINDS)
def new(request, tmp_path):
    return store_of_kind(request, tmp_path / "new", POLICY)


def test_it_opens_whole_and_moves_and_its_review_is_anyones(old, new):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: Sqlite(old.folder, create=False).close(), range(4)))
    (file := new.folder / "export.json").write_text(old.run("export").stdout)
    assert overview.read(load_settings(old.config)).quarantined == {"s": ["bomb"]}
    assert "imported 2 servers, 0 entries of history and 1 quarantine into" in new.run("import", file).stdout
    for store in (new, old):
        assert store.pending("s") == {"reviewed": "changed", "absent": "removed"}
        with store.service() as ward:
            assert refused(ward.put("s", *LATEST)) == HELD
            assert refused(ward.put("s:back", version(1, "approved"))) == {"approved": "not_approved"}
            assert refused(ward.put("strict", version(1), version(1, "u"))) == {"u": "not_approved"}
            if store is old:
                assert "to absent, reviewed\n" in old.run("approve", "s", operator="anyone").stdout
                eventually(lambda: not refused(ward.put("s:then", version(2, "reviewed"), tool("absent"))))
                assert refused(ward.tools("s")) == HELD
                assert old.run("approve", "s", operator="another").returncode == 1


def test_a_store_and_an_export_of_format_2_open_whole(new, tmp_path):
    env = os.environ | new.variables | {"PYTHONPATH": release_path("1e272bb", tmp_path)}
    command = [sys.executable, "-m", "schemaward"]

    def run(name, *words):
        return subprocess.run(
            [*command, name, "--config", new.config, *words], env=env, check=True, capture_output=True
        )

    with Service(new.config.read_text(), command=command, env=env) as ward:
        ward.put("s", version(1, "approved"), version(1, "reviewed"), *LATEST[2:])
        ward.put("s", *LATEST)
        run("review")
        run("approve", "s", "approved")
        ward.arguments("s", "bomb", FUSE)
    (file := tmp_path / "export.json").write_bytes(run("export").stdout)
    assert (new.query("SELECT format FROM store"), json.loads(file.read_text())["version"]) == ([(2,)], 1)
    imported = Store(tmp_path / "imported", policy=POLICY)
    assert imported.run("import", file).returncode == 0
    assert imported.run("export").stdout == new.run("export").stdout
    for store in (imported, new):
        assert (store.pending("s"), len(store.history("s"))) == ({"reviewed": "changed"}, 6)
        with store.service("") as ward:
            report = ward.put("s", *LATEST)
            assert (refused(report), [each["name"] for each in report["tools"] if each["frozen"]]) == (
                {"bomb": "timeout"},
                ["reviewed"],
            )
    assert "to reviewed\n" in new.run("approve", "s").stdout
