"""The ways in which a file fails."""

import resource

import pytest

from tests.support.schemas import tool
from tests.support.service import eventually, refused
from tests.support.store import Store, version


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def failure(ward):
    return ward.ask("GET", "/v1/servers").get("store_failure", "")


def test_a_store_that_cannot_be_read_approves_nothing(store):
    with store.service() as ward:
        ward.put("s", version(1))
        whole = store.file.read_bytes()
        newer = whole[:60] + (4).to_bytes(4) + whole[64:]
        for number, (content, says) in enumerate(((newer, "newer"), (b"", "damaged"), (whole[:9000], "damaged"))):
            # SQLite reads the file afresh only if its counter of changes differs.
            spoilt = content and content[:24] + (1000 + number).to_bytes(4) + content[28:]
            store.file.write_bytes(spoilt)
            assert refused(ward.put(f"new{number}", version(1))) == {"t": "not_approved"}
            assert says in failure(ward)
            for ended in (store.run("review"), store.run("approve", "s"), store.run("export")):
                assert (ended.returncode, says in ended.stderr) == (2, True)
            assert (ward.metric("store_failing"), store.file.read_bytes()) == (1, spoilt)
        ended = store.run("serve", "--socket", ward.folder / "2", in_process=False)
        assert (ended.returncode, "damaged" in ended.stderr) == (2, True)
        assert eventually(lambda: ward.events("store_failed"))

        store.file.rename(store.folder / "moved")
        eventually(lambda: "moved or replaced" in failure(ward))
        assert refused(ward.put("s", version(1), tool("new"))) == {"new": "not_approved"}
        assert not store.file.exists()


def test_a_full_disk_approves_nothing_and_keeps_the_first_use_for_the_first_listing(store):
    first, second = (tool(description=each * 500_000) for each in "12")
    with store.service() as ward:
        ward.put("old", version(1))
        resource.prlimit(ward.process.pid, resource.RLIMIT_FSIZE, (300_000, -1))
        assert refused(ward.put("old", version(1), first | {"name": "new"})) == {"new": "not_approved"}
        assert refused(ward.put("s", first)) == refused(ward.put("s", second)) == {"t": "not_approved"}
        assert "full" in failure(ward)
        eventually(lambda: "may be behind" in store.run("review").stderr)
        resource.prlimit(ward.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
        eventually(lambda: not failure(ward))
        assert (refused(ward.tools("s")), store.pending("s")) == ({"t": "not_approved"}, {"t": "changed"})
        assert refused(ward.put("s", first)) == {}
        assert store.run("review").stderr == ""
