"""Approvals and quarantines in `state_dir`."""

import json
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.schemas import FUSE, bomb, tool
from tests.support.service import SCHEMAWARD, eventually, refused


@pytest.fixture
def kept(start, tmp_path):
    return lambda mode, more="", **options: start(
        f'state_dir = "{tmp_path}"\n[policy]\napproval = "{mode}"\n{more}', **options
    )


def run(ward, command, *words):
    return subprocess.run([*SCHEMAWARD, command, "--config", ward.config, *words], capture_output=True, text=True)


def killed_and_started(ward, meanwhile=lambda: None):
    ward.process.kill()
    ward.stop()
    meanwhile()
    ward.start()


def in_store(folder, statement):
    with closing(sqlite3.connect(folder / "state.sqlite3")) as connection, connection:
        return connection.execute(statement).fetchall()


def version(number, name="t"):
    return tool(name, description=f"version {number}")


def test_watching_logs_and_counts_and_holds_nothing(kept):
    ward = kept("watch")
    ward.put("s", version(1), tool("old"))
    assert refused(ward.put("s", version(2), tool("new"))) == {}
    changes = eventually(lambda: len(found := ward.events("tool_changed")) == 3 and found)
    assert {each["tool"]: each["change"] for each in changes} == {"t": "changed", "new": "added", "old": "removed"}
    assert ward.metric("tool_changes_total") == ward.metric("unreviewed_tools", server="s") == 3
    assert "1 added, 1 changed, 1 removed" in run(ward, "review").stdout
    run(ward, "approve", "s")
    eventually(lambda: ward.metric("unreviewed_tools") == 0, 5)


def test_first_use_happens_once_for_a_name(kept):
    ward = kept("first_use")
    ward.put("s:a")
    assert refused(ward.put("s:a", version(1))) == {}
    ward.put("s:a")
    ward.ask("DELETE", "/v1/servers/s:a")
    killed_and_started(ward)
    assert refused(ward.put("s:b", version(2))) == {"t": "not_approved"}
    assert ward.arguments("s:b", "t", {}).status == 409
    assert refused(ward.put("s:c", version(1))) == {}


def test_only_what_review_showed_is_approved_in_every_process(kept):
    ward, other = kept("required"), kept("required")
    assert len(refused(other.put("s", version(1), version(1, "u"), version(1, "v")))) == 3
    run(ward, "review")
    other.put("s", version(2), version(1, "u"), version(1, "v"))
    run(ward, "review", "--json")
    assert run(ward, "approve", "s", "t", "unseen").returncode == 1
    assert run(ward, "approve", "s", "t", "u").returncode == 0
    eventually(lambda: refused(other.tools("s")).keys() == {"t", "v"}, 5)
    assert refused(ward.put("s", version(1))) == {}


def test_what_was_only_watched_or_checked_is_not_approved(kept, tmp_path):
    ward = kept("watch")
    ward.put("s", version(1))
    ward.reload(ward.config.read_text().replace('"watch"', '"required"'))
    assert refused(ward.tools("s")) == {"t": "not_approved"}
    (tmp_path / "other.json").write_text(json.dumps({"tools": [tool()]}))
    assert run(ward, "check", tmp_path / "other.json").returncode == 0
    assert in_store(tmp_path, "SELECT server FROM first_used") == [("s",)]


def test_a_server_that_keeps_changing_takes_no_more_room(kept, tmp_path):
    ward = kept("first_use")
    for number in range(60):
        report = ward.put("s", tool(f"t{number}", description="x" * 100_000))
    assert (len(refused(report)), (tmp_path / "state.sqlite3").stat().st_size < 500_000) == (1, True)


def test_a_quarantine_survives_a_kill_and_other_plans_and_is_shared(kept, tmp_path):
    ward, other = kept("off"), kept("off")
    ward.put("s", bomb())
    other.put("s", bomb())
    account = ward.arguments("s", "bomb", FUSE)["findings"]
    killed_and_started(ward, lambda: in_store(tmp_path, "UPDATE quarantines SET constraints = x'00'"))
    assert ward.put("s", bomb())["tools"][0]["findings"] == account
    assert refused(ward.put("s", bomb(description="reworded"))) == {"bomb": "timeout"}
    eventually(lambda: refused(other.tools("s")), 5)
    other.post("s", "release", "bomb")
    eventually(lambda: not refused(ward.tools("s")), 5)


@pytest.mark.parametrize(
    ("spoil", "says"),
    [
        (lambda folder: in_store(folder, "PRAGMA user_version = 2"), "newer"),
        (lambda folder: (folder / "state.sqlite3").write_bytes(b""), "damaged"),
        (lambda folder: (path := folder / "state.sqlite3").write_bytes(path.read_bytes()[:9000]), "damaged"),
    ],
)
def test_a_store_that_cannot_be_read_approves_nothing(kept, tmp_path, spoil, says):
    ward = kept("first_use")
    ward.put("s", version(1))
    spoil(tmp_path)
    before = (tmp_path / "state.sqlite3").read_bytes()
    assert refused(ward.put("new", version(1))) == {"t": "not_approved"}
    assert says in eventually(lambda: ward.events("store_failed"))[0]["message"]
    for ended in (run(ward, "review"), run(ward, "approve", "s"), run(ward, "serve", "--socket", ward.folder / "2")):
        assert (ended.returncode, says in ended.stderr) == (2, True)
    assert (ward.metric("store_failing"), (tmp_path / "state.sqlite3").read_bytes()) == (1, before)


def test_a_full_disk_approves_nothing_until_there_is_room(kept):
    ward = kept("first_use")
    resource.prlimit(ward.process.pid, resource.RLIMIT_FSIZE, (200_000, -1))
    assert refused(ward.put("s", tool(description="x" * 500_000))) == {"t": "not_approved"}
    assert "full" in ward.ask("GET", "/v1/servers")["store_failure"]
    resource.prlimit(ward.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
    eventually(lambda: not refused(ward.tools("s")) and not ward.metric("store_failing"))


def test_what_was_approved_stays_so_after_a_restart_on_a_full_disk(kept):
    ward = kept("first_use")
    ward.put("s", version(1))
    killed_and_started(ward)
    resource.prlimit(ward.process.pid, resource.RLIMIT_FSIZE, (200_000, -1))
    assert refused(ward.put("s", version(1), tool("new", description="x" * 500_000))) == {"new": "not_approved"}


def test_a_store_that_is_moved_away_gives_no_first_use_before_a_restart(kept, tmp_path):
    ward = kept("first_use")
    (tmp_path / "state.sqlite3").rename(tmp_path / "moved")
    assert "restart the service" in eventually(lambda: ward.ask("GET", "/v1/servers").get("store_failure"))
    assert refused(ward.put("s", version(1))) == {"t": "not_approved"}
    killed_and_started(ward)
    assert refused(ward.put("s", version(1))) == {}


def test_approvals_need_a_store(start):
    ward = start()
    assert "needs a state_dir" in ward.reload('[servers.s.tools.t]\napproval = "watch"')["message"]
    assert "restart" in ward.reload('state_dir = "x"\n[policy]\napproval = "required"')["message"]
