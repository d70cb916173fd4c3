"""What is recorded, held and approved, with two replicas and several operators."""

import json
import os
import pwd
import socket

from schemaward.store.listings import MOST_UNAPPROVED_FOR_A_NAME
from tests.support.host import Host, write_pages
from tests.support.schemas import FUSE, bomb, tool
from tests.support.service import eventually, refused
from tests.support.store import seen_id, version

ACCOUNT = f"{pwd.getpwuid(os.getuid()).pw_name}@{socket.gethostname()}"


def events(ward, event, server):
    return [each for each in ward.events(event) if each["server"] == server]


def descriptions(store, server):
    return sorted(each["description"] for change in store.changes(server) for each in change["after"].values())


def test_watching_logs_and_counts_and_holds_nothing(fleet):
    store, ward, other = fleet
    before = ward.metric("tool_changes_total")
    ward.put("watched", version(1), tool("old"))
    assert refused(ward.put("watched", version(2), tool("new"))) == {}
    changes = eventually(lambda: len(found := events(ward, "tool_changed", "watched")) == 3 and found)
    assert {each["tool"]: each["change"] for each in changes} == {"t": "changed", "new": "added", "old": "removed"}
    assert ward.metric("tool_changes_total") - before == ward.metric("unreviewed_tools", server="watched") == 3

    def pending(replica):
        return {each["server"]: each.get("pending") for each in replica.ask("GET", "/v1/servers")["servers"]}

    eventually(lambda: pending(ward)["watched"] == pending(other).get("watched") == 3)
    assert "1 added, 1 changed, 1 removed" in store.run("review", "watched").stdout
    store.run("approve", "watched")
    eventually(lambda: ward.metric("unreviewed_tools", server="watched") == 0)


def test_only_what_review_showed_is_approved_at_every_replica(fleet):
    store, ward, other = fleet
    assert len(refused(other.put("strict", version(1), version(1, "u"), version(1, "v")))) == 3
    store.run("review", "strict")
    other.put("strict", version(2), version(1, "u"), version(1, "v"))
    store.run("review", "--json", "strict")
    assert store.run("approve", "strict", "t", "unseen").returncode == 1
    assert store.run("approve", "strict", "t", "u").returncode == 0
    eventually(lambda: refused(other.tools("strict")).keys() == {"t", "v"})
    assert refused(ward.put("strict", version(1))) == {}


def test_a_listing_does_not_erase_a_change_that_another_replica_holds(fleet, server):
    store, ward, other = fleet
    ward.put(server, version(1))
    assert refused(other.put(server, version(2), tool("extra"))).keys() == {"t", "extra"}
    ward.put(server, version(1), tool("more"))
    assert store.pending(server) == {"t": "changed", "extra": "added", "more": "added"}
    other.put(server, version(1))
    assert {each["tool"]: bool(each["gone"]) for each in store.changes(server)} == {
        "t": True,
        "extra": True,
        "more": False,
    }


def test_a_change_can_be_reviewed_after_its_host_has_gone_and_its_server_has_gone_back(fleet, server):
    store, ward, other = fleet
    ward.put(server, version(1))
    other.put(server, version(2))
    other.ask("DELETE", f"/v1/servers/{server}")
    eventually(lambda: store.query(f"SELECT count(*) FROM listings WHERE server = '{server}'") == [(1,)])
    assert store.pending(server) == {"t": "changed"}
    eventually(lambda: ward.put(server, version(1)) and store.changes(server)[0]["gone"])
    assert '+ "version 2"' in store.run("review", server).stdout


def test_a_server_that_keeps_changing_takes_no_more_room(fleet, server):
    store, ward, _ = fleet
    for number in range(30):
        report = ward.put(server, tool(description="x" * number))
    (change,) = store.changes(server)
    kept = sorted(len(each["description"]) for each in (change["gone"] | change["after"]).values())
    assert (len(refused(report)), kept) == (1, [*range(1, MOST_UNAPPROVED_FOR_A_NAME), 29])
    assert store.query(f"SELECT count(*) FROM texts WHERE server = '{server}'") == [(1 + MOST_UNAPPROVED_FOR_A_NAME,)]
    assert "At least 13 more definitions" in store.run("review", server).stdout
    store.run("approve", server)
    assert store.run("review", server).stdout == f"{server}: no changes\n"
    for number in range(MOST_UNAPPROVED_FOR_A_NAME + 5):
        assert refused(ward.put(f"{server}:{number}", version(number))) == {"t": "not_approved"}
    store.approve_all(server)
    eventually(lambda: len(descriptions(store, server)) == MOST_UNAPPROVED_FOR_A_NAME + 6)


def test_each_operator_approves_only_what_they_saw(fleet, server):
    store, ward, _ = fleet
    ward.put(server, version(1))
    ward.put(server, version(2))
    by_ann = seen_id(store.run("review", server, operator="ann"))
    ward.put(server, version(3))
    by_bob = seen_id(store.run("review", server, operator="bob"))
    assert "has not reviewed" in store.run("approve", server, operator="eve").stderr
    assert "not yet approved: 1" in store.run("approve", server, operator="ann").stdout
    eventually(lambda: not refused(ward.put(f"{server}:two", version(2))))
    assert refused(ward.tools(server)) == {"t": "not_approved"}
    for seen, says in ((by_bob, "something else has been approved for t"), (by_ann, "already"), ("0", "no review")):
        ended = store.run("approve", "--seen", seen, server)
        assert (ended.returncode, says in ended.stderr) == (1, True)
    assert [each["seen"] for each in store.history(server)] == [None, by_ann]


def test_the_id_from_json_approves_until_the_server_changes_again(fleet, server):
    store, ward, _ = fleet

    def seen():
        return json.loads(store.run("review", "--json", server).stdout)["servers"][0]["seen"]

    ward.put(server, version(1))
    ward.put(server, version(2))
    earlier = seen()
    ward.put(server, version(3))
    assert store.run("approve", "--seen", earlier, server).returncode == 1
    assert store.run("approve", "--seen", seen(), server).returncode == 0
    eventually(lambda: not refused(ward.tools(server)))
    assert refused(ward.put(server, version(1))) == {"t": "not_approved"}


def test_a_tool_that_only_an_absent_caller_sees_is_not_removed(fleet, server):
    store, ward, other = fleet
    ward.put(f"{server}:admin", version(1), tool("purge"))
    ward.ask("DELETE", f"/v1/servers/{server}:admin")
    eventually(lambda: not store.query(f"SELECT 1 FROM listings WHERE server = '{server}'"))
    other.put(f"{server}:user", version(2))
    assert store.pending(server) == {"t": "changed"}
    store.approve_all(server)
    eventually(lambda: not refused(ward.put(f"{server}:admin", version(2), tool("purge"))))

    ward.put(f"{server}:admin", version(2))
    assert store.pending(server) == {"purge": "removed"}
    store.approve_all(server)
    assert refused(ward.put(f"{server}:admin", version(2), tool("purge"))) == {"purge": "not_approved"}


def test_a_tool_that_another_session_lacks_keeps_its_approval(fleet, server, tmp_path):
    store, ward, _ = fleet

    def session(*tools):
        write_pages(tmp_path, tools)
        with Host(tmp_path, "--socket", ward.socket, "--name", server) as host:
            return {each["name"] for each in tools} - set(host.listed()) or {}

    session(tool("t"), tool("purge"))
    session(tool("t"))
    assert "removed purge: not listed lately" in store.run("review", server).stdout
    store.run("approve", server)
    assert (store.pending(server), session(tool("t"), tool("purge")), store.pending(server)) == ({}, {}, {})


def test_history_and_audit_say_who_did_what(fleet, server):
    store, ward, other = fleet
    first = ward.put(server, version(1), bomb())["tools"][0]["digest"]
    second = ward.put(server, version(2), bomb())["tools"][0]["digest"]
    seen = seen_id(store.run("review", server, operator="ann"))
    store.run("approve", server, operator="ann")
    other.put(server, version(2), bomb())
    ward.arguments(server, "bomb", FUSE)
    eventually(lambda: refused(other.tools(server)) == {"bomb": "timeout"})
    other.post(server, "release", "bomb")
    eventually(lambda: not refused(ward.tools(server)))

    ann = f"{ACCOUNT} (sudo by ann)" + ", as ward" * bool(store.postgres)
    entries = store.history(server)
    assert [(each["action"], each["tool"], each["digests"], each["account"]) for each in entries[1:]] == [
        ("first_use", "t", [first], None),
        ("approved", "t", [second], ann),
        ("released", "bomb", [], ACCOUNT),
    ]
    assert f"{server}: approved t {second[:19]}, by {ann}\n" in store.run("review", "--history", server).stdout
    lines = eventually(lambda: len(found := events(other, "audit", server)) == 4 and found)
    assert (lines[2]["id"], lines[2]["account"], lines[2]["seen"]) == (entries[2]["id"], ann, seen)
    assert (lines[3]["action"], lines[3]["tool"], lines[3]["account"]) == ("released", "bomb", ACCOUNT)


def test_any_name_can_be_stored(fleet, server):
    store, ward, _ = fleet
    names = ["nul\0", "half\ud800", "100% ?", os.urandom(5000).hex()]
    ward.put(server, tool("t"))
    ward.put(server, *map(tool, names))
    assert store.pending(server) == dict.fromkeys(names, "added") | {"t": "removed"}
    store.approve_all(server)
    assert store.pending(server) == {}
