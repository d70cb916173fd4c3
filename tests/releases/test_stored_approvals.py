"""A store that a release really wrote opens whole, and moves."""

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
    untouched = old.file.read_bytes()
    (file := new.folder / "export.json").write_text(old.run("export").stdout)
    assert overview.read(load_settings(old.config)).quarantined == {"s": ["bomb"]}
    assert old.file.read_bytes() == untouched
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: Sqlite(old.folder, create=False).close(), range(4)))
    assert old.run("export").stdout == file.read_text()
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
