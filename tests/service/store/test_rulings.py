"""Nothing is forgotten or approved by accident: `reject`, `forget`, `review --all` and the admin socket."""

import json
import shutil
import subprocess
import sys

import pytest

from schemaward import Client, RefusedError
from tests.support.host import Host, write_pages
from tests.support.schemas import ROOT, obj, tool
from tests.support.service import eventually, refused
from tests.support.store import Store, seen_id, version

HELD = {"t": "not_approved"}


def test_a_rejected_change_stays_unapproved_until_it_is_named(fleet, server):
    store, ward, _ = fleet
    ward.put(server, version(1), version(1, "u"))
    ward.put(server, version(2), version(2, "u"))
    seen = seen_id(store.run("review", server))
    assert "rejected the changes to t\n" in store.run("reject", server, "t").stdout
    assert "approved the changes to u\n" in store.run("approve", "--seen", seen, server).stdout
    ward.put(server, version(1), version(2, "u"))
    eventually(lambda: refused(ward.put(server, version(2), version(2, "u"))) == HELD)
    assert store.pending(server) == {}
    assert "rejected, and still listed: 1" in store.run("review", server).stdout
    everything = store.run("review", "--all", server).stdout
    assert "changed t (rejected, held)" in everything and "approved at first use: t" in everything
    assert f"approve --seen {seen_id(store.run('review', '--all', server))}" in everything
    assert f" {server} t\nTo keep" in everything
    assert [store.run("approve", server, *named).returncode for named in ((), ("t",))] == [1, 0]
    eventually(lambda: not refused(ward.tools(server)))


def test_what_came_and_went_is_not_approved_along_with_an_upgrade(fleet, server):
    store, ward, _ = fleet
    for t, u in ((1, 1), (2, 1), (1, 2)):
        ward.put(server, version(t), version(u, "u"))
    assert "Approving lets it come back" in store.run("review", server).stdout
    said = store.run("approve", server).stdout
    assert "approved the changes to u\n" in said and "not yet approved: 1" in said
    eventually(lambda: refused(ward.put(server, version(2), version(2, "u"))) == HELD)


def test_approving_what_came_and_went_does_not_hold_what_is_listed(fleet, server):
    store, ward, _ = fleet
    for number in (1, 2, 1):
        ward.put(server, version(number))
    store.approve_all(server)
    eventually(lambda: not refused(ward.put(f"{server}:v", version(1))) and not refused(ward.put(server, version(2))))
    ward.ask("DELETE", f"/v1/servers/{server}:v")
    eventually(
        lambda: (
            ward.put(server, version(2)) and len(store.query(f"SELECT 1 FROM approved WHERE server = '{server}'")) == 1
        )
    )
    assert refused(ward.put(server, version(1))) == HELD


@pytest.mark.parametrize("ends_first", [True, False])
def test_a_replaced_definition_is_approved_only_while_something_lists_it(fleet, server, ends_first):
    store, ward, other = fleet

    def end():
        ward.ask("DELETE", f"/v1/servers/{server}:old")
        eventually(lambda: len(store.query(f"SELECT 1 FROM listings WHERE server = '{server}'")) == 1)

    ward.put(f"{server}:old", version(1))
    other.put(f"{server}:new", version(2))
    if ends_first:
        end()
    store.approve_all(server)
    eventually(lambda: not refused(other.tools(f"{server}:new")))
    if not ends_first:
        assert refused(ward.tools(f"{server}:old")) == {}
        end()
    assert refused(other.put(f"{server}:later", version(1))) == HELD


def test_an_empty_first_listing_keeps_the_first_use_only_while_its_view_lasts(fleet, server):
    _, ward, _ = fleet
    for name in (server, f"{server}.late"):
        ward.put(name)
    assert refused(ward.put(server, version(1))) == {}
    ward.ask("DELETE", f"/v1/servers/{server}.late")
    assert refused(ward.put(f"{server}.late", version(1))) == HELD


def test_forgetting_keeps_the_history_and_gives_a_new_first_use(fleet, server):
    store, ward, _ = fleet
    for number in (1, 2):
        ward.put(server, version(number))
    assert store.run("forget", server).returncode == 0
    eventually(lambda: not refused(ward.put(server, version(3))))
    assert [each["action"] for each in store.history(server)] == ["first_use", "forgot", "first_use"]


def test_alike_changes_are_shown_once_and_one_review_serves_two_hosts(fleet, server):
    store, ward, _ = fleet
    names, draft7 = (
        [f"{server}-0000000{each}" for each in "abc"],
        {"$schema": "http://json-schema.org/draft-07/schema#"},
    )
    upgraded = [tool(f"t{number}", obj() | draft7) for number in range(22)]
    for name in names:
        ward.put(name, *(tool(f"t{number}") for number in range(22)))
    for name in names[:2]:
        ward.put(name, *upgraded)
    shown = store.run("review", names[0])
    assert (shown.stdout.count("draft-07"), len(shown.stdout.splitlines()) < 12) == (1, True)
    assert store.run("approve", "--seen", seen_id(shown), ",".join(names)).returncode == 0
    assert f"{','.join(names)}\n" in shown.stdout
    assert refused(ward.put(names[2], *(tool(f"t{number}") for number in range(22)))) == {}
    eventually(lambda: not any(refused(ward.put(name, *upgraded)) for name in names))
    assert [store.pending(name) for name in names] == [{}] * 3


def test_deleting_the_store_approves_nothing(home, tmp_path):
    store = Store(home.path / "state")
    with store.service() as ward:
        ward.put("s", version(1))
    store.file.unlink()
    with store.service() as ward:
        assert (refused(ward.put("s", version(2))), refused(ward.put("new", version(1)))) == (HELD, {})
        assert [each["action"] for each in store.history("s")] == ["lost"]
        store.run("forget", "s")
        eventually(lambda: not refused(ward.put("s", version(2))))
    write_pages(tmp_path, [version(1)])
    for expected in (["t"], []):
        with Host(tmp_path, "--shared", "--name", "s", env=home.env) as host:
            assert host.listed() == expected
        home.stop()
        shutil.rmtree(home.path / ".local/state")
        assert "a store that had it is gone" in home.run("doctor").stdout


def test_an_approval_screen_needs_only_the_admin_socket(store, home):
    admin = home.path / "admin.sock"
    with store.service("", flags=["--admin-socket", admin]) as ward, Client(admin) as client:
        ward.put("s", version(1), version(1, "u"))
        ward.put("s", version(2), version(2, "u"), tool("new"))
        assert (admin.stat().st_mode & 0o777, ward.ask("GET", "/v1/servers/s/review").status) == (0o600, 404)
        review = client.review("s")
        store.config.write_text(store.setting)
        assert review == json.loads(store.run("review", "--json", "s").stdout)["servers"][0]
        left = client.approve("s", review["seen"], ["t"], by="ann")
        assert [each["frozen"] for each in ward.tools("s")["tools"]] == [False, True, False]
        assert client.reject("s", left["seen"], ["new"])["rejected"] == ["new"]
        for call, verdict in (
            (lambda: client.approve("s", review["seen"]), "unavailable"),
            (lambda: client.approve("s", client.review("s")["seen"], []), "malformed"),
            (lambda: client.review("other"), "unknown_server"),
        ):
            with pytest.raises(RefusedError, match=verdict):
                call()
        example = [sys.executable, ROOT / "examples/approval_screen.py", admin, "s"]
        assert "approved u" in subprocess.run(example, input="y\n", capture_output=True, text=True, check=True).stdout
        assert store.history("s")[2]["account"].startswith("ann (through ")
        client.forget_approvals("s")
        assert refused(ward.put("s", tool("any"))) == {}
