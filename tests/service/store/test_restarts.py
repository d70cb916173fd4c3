"""What outlives a service."""

import json

from tests.support.schemas import FUSE, bomb, tool
from tests.support.service import eventually, refused
from tests.support.store import version


def test_first_use_and_quarantines_survive_a_kill(store):
    with store.service() as ward:
        ward.put("s:a")
        assert refused(ward.put("s:a", version(1))) == {}
        ward.put("s:a")
        ward.put("held", version(1))
        ward.put("held", version(2))
        ward.put("q", bomb())
        account = ward.arguments("q", "bomb", FUSE)["findings"]
        ward.process.kill()
        ward.stop()
        # As if a later version wrote its plans differently.
        store.query("UPDATE quarantines SET constraints = origin")
        ward.start()
        assert refused(ward.put("s:b", version(2))) == {"t": "not_approved"}
        assert ward.arguments("s:b", "t", {}).status == 409
        assert refused(ward.put("s:c", version(1))) == {}
        assert ward.put("q", bomb())["tools"][0]["findings"] == account

        ward.put("held", version(1))
        assert (store.pending("held"), store.run("review").stderr) == ({"t": "changed"}, "")
        killed = (
            "SELECT replica FROM listings WHERE server = 'q' EXCEPT SELECT replica FROM listings WHERE server = 's'"
        )
        store.query(f"UPDATE replicas SET heard_at = heard_at - 60 WHERE replica IN ({killed})")
        assert "may be behind" in store.run("review").stderr
        eventually(lambda: ward.put("held", version(1)) and store.changes("held")[0]["gone"])


def test_modes_change_at_a_reload_and_the_store_does_not(store):
    with store.service('[policy]\napproval = "off"') as ward:
        ward.put("s:a", version(1))
        ward.put("s:b", version(1, "u"))
        ward.reload(f'{store.setting}[policy]\napproval = "first_use"')
        assert refused(ward.tools("s:a")) == refused(ward.tools("s:b")) == {}
        ward.reload(f'{store.setting}[policy]\napproval = "required"')
        assert (refused(ward.tools("s:a")), store.pending("s")) == ({"t": "not_approved"}, {"t": "added", "u": "added"})
        assert "restart" in ward.reload('state_dir = "x"')["message"]
        assert "needs a state_dir" in ward.reload('[servers.s.tools.t]\napproval = "watch"')["message"]
        (listing := store.folder / "other.json").write_text(json.dumps({"tools": [tool()]}))
    assert store.run("check", listing, in_process=False).returncode == 0
    assert (store.query("SELECT server FROM first_used"), store.query("SELECT * FROM listings")) == ([("s",)], [])
