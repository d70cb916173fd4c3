"""`export` and `import`."""

import json

import pytest

from tests.support.schemas import FUSE, bomb, tool
from tests.support.service import refused
from tests.support.store import Store, version


@pytest.fixture(scope="module")
def exported(fleet):
    store, ward, _ = fleet
    ward.put("moved", version(1), version(1, "u"), bomb(), tool("half\ud800"))
    ward.put("moved", version(2), version(1, "u"), bomb(), tool("half\ud800"))
    store.approve_all("moved")
    ward.put("moved", version(2), version(2, "u"), bomb(), tool("half\ud800"))
    ward.arguments("moved", "bomb", FUSE)
    return store.run("export").stdout


def test_it_moves_to_either_kind_whole(exported, store):
    (file := store.folder / "export.json").write_bytes(exported.replace("\n", "\r\n").encode("utf-8-sig"))
    assert store.run("import", file).returncode == 0
    assert store.run("export").stdout == exported
    assert store.pending("moved") == {"u": "changed"}
    with store.service() as ward:
        report = ward.put("moved", version(2), version(2, "u"), bomb())
        assert refused(report) == {"u": "not_approved", "bomb": "timeout"}
    again = store.run("import", file)
    assert (again.returncode, "not empty" in again.stderr) == (2, True)


def test_a_bad_file_is_named_and_makes_no_store(exported, tmp_path):
    store, file = Store(tmp_path), tmp_path / "export.json"
    assert "No such file" in store.run("import", file).stderr
    doubled = json.loads(exported)
    doubled["servers"]["moved"]["approved"] *= 2
    for text, says in (
        (json.dumps(doubled), "listed twice"),
        (exported[:-20], "not JSON"),
        ('{"tools": []}', "not what `schemaward export` writes"),
        (json.dumps(json.loads(exported) | {"version": 3}), "newer"),
        (exported.replace("version 2", "version 9"), "does not have its digest"),
        (exported.replace('"name": "u"', '"name": "v"'), "another name"),
        (exported.replace('"moved"', '"a b"'), "damaged"),
    ):
        file.write_text(text)
        ended = store.run("import", file)
        assert (ended.returncode, says in ended.stderr, store.file.exists()) == (2, True, False)
