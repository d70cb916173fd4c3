"""The ways in which a server fails."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from schemaward.config.kinds import SettingsError
from schemaward.store.database import StateError
from schemaward.store.postgres import Postgres
from tests.support.postgres import PASSWORD
from tests.support.schemas import FUSE, bomb, tool
from tests.support.service import eventually, refused
from tests.support.store import Store, seen_id, version

pytestmark = pytest.mark.programs
HELD = {"t": "not_approved"}


@pytest.fixture
def store(tmp_path, postgres):
    return Store(tmp_path, postgres)


def failure(ward):
    return ward.ask("GET", "/v1/servers").get("store_failure", "")


def test_replicas_that_start_together_create_one_store(store):
    def start(_):
        with closing(Postgres(store.url, create=True)) as database:
            return database.revision()

    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(start, range(12))) == [0] * 12
    assert store.query("SELECT count(*) FROM store") == [(1,)]


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_while_it_is_down_what_was_approved_works_and_nothing_more(store, outage):
    with store.service() as ward, store.service() as other:
        ward.put("s", version(1), bomb())
        eventually(lambda: other.events("audit"))
        with getattr(store.postgres, outage)():
            assert refused(other.put("s", version(1), bomb(), tool("new"))) == {"new": "not_approved"}
            assert other.arguments("s", "t", {})["allow"]
            assert other.arguments("s", "bomb", FUSE).status == 409
            assert refused(other.put("fresh", version(1))) == refused(other.put("fresh", version(2))) == HELD
            assert "cannot be reached" in failure(other)
            ended = store.run("review")
            assert (ended.returncode, "may be behind" in ended.stderr) == (2, True)
        eventually(lambda: not failure(other) and refused(ward.tools("s")) == {"bomb": "timeout"})
        assert (store.pending("s"), store.pending("fresh")) == ({"new": "added"}, {"t": "changed"})
        assert refused(other.tools("fresh")) == HELD
        assert PASSWORD not in other.log_text() + ended.stderr


def test_a_service_starts_while_it_is_down_and_the_earliest_listing_gets_the_first_use(store):
    store.postgres.stop()
    try:
        with store.service() as early, store.service() as late:
            assert refused(early.put("s", version(1))) == refused(late.put("s", version(2))) == HELD
            early.process.send_signal(signal.SIGSTOP)
            try:
                store.postgres.start()
                eventually(lambda: not failure(late))
            finally:
                early.process.send_signal(signal.SIGCONT)
            eventually(lambda: refused(late.tools("s")) == HELD and not refused(early.tools("s")))
            assert [each["action"] for each in store.history("s")] == ["first_use", "withdrawn", "first_use"]
    finally:
        store.postgres.start()


def test_a_store_that_is_newer_or_emptied_gives_no_first_use(store):
    with store.service() as ward:
        ward.put("s", version(1))
        store.query("UPDATE store SET format = format + 1")
        eventually(lambda: "newer" in failure(ward))
        ended = store.run("serve", "--socket", ward.folder / "2", in_process=False)
        assert (ended.returncode, "newer" in ended.stderr) == (2, True)
        store.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        eventually(lambda: "emptied or replaced" in failure(ward))
        with closing(Postgres(store.url, create=True)) as afresh:
            afresh.revision()
        assert (refused(ward.put("s", version(2))), refused(ward.put("s", version(1)))) == (HELD, {})


def test_calls_and_equal_listings_ask_it_nothing(store):
    store.query(f"ALTER DATABASE {store.url.rpartition('/')[2]} SET log_statement = 'all'")
    with store.service() as ward:

        def session(number):
            ward.ask("PUT", f"/v1/servers/s:{number}/tools?host=2025-11-25", {"tools": [version(1)]})
            assert ward.arguments(f"s:{number}", "t", {})["allow"]

        for number in range(20):
            session(number)
        eventually(lambda: len(store.query("SELECT 1 FROM audiences")) == 20)
        began, before = time.monotonic(), len(store.postgres.log_text())
        for number in range(400):
            ward.ask("DELETE", f"/v1/servers/s:{number % 19}")
            session(number % 19)
        statements = store.postgres.log_text()[before:].count(" LOG: ")
        seconds = time.monotonic() - began
    # Two polls a second, and perhaps a check-in with a sweep.
    assert statements <= 2 * seconds + 2 + 12 * (1 + seconds // 10)


def test_a_bad_url_is_named_and_not_shown(store):
    spoilt = [f"postgresql://u:x{mark}{PASSWORD}@127.0.0.1:{store.postgres.port}/x" for mark in "%@/"]
    for url, says in (("", "is not set"), *((each, "must hold a URL") for each in spoilt)):
        store.variables = {"SCHEMAWARD_STORE": url}
        ended = store.run("review")
        assert (ended.returncode, says in ended.stderr, PASSWORD in ended.stderr) == (2, True, False)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ward:SECRET/store",
        "postgresql://ward:SECRET/x?password=y@127.0.0.1/store",
        "postgresql://ward%3ASECRET@127.0.0.1/store",
        "postgresql://127.0.0.1/store&password=SECRET",
        "host=127.0.0.1;user=ward;password=SECRET",
        "host=127.0.0.1 sslmode=require,password=SECRET",
    ],
)
def test_a_password_is_never_taken_for_a_part_that_errors_name(url):
    with pytest.raises(SettingsError, match="must hold a URL") as raised:
        Postgres(url, create=False)
    assert "SECRET" not in str(raised.value)


def test_the_forms_that_hosted_databases_give_are_taken():
    for url, name in {
        "postgres://ward%40db:a%3Db%40c@[::1]:6432/s-1?options=-csearch_path%3Dward": "::1:6432/s-1",
        "postgresql://ward:password=@a.example:1,b.example:2/s?sslpassword=x": "a.example,b.example:1,2/s",
        "host=/run/db dbname=s password='a@b/c password=d'": "/run/db:5432/s",
    }.items():
        assert Postgres(url, create=False).name == f"postgresql://{name}"


def test_tls_is_verified_and_a_wrong_password_is_waited_out(store, tmp_path):
    name, authority = store.url.rpartition("/")[2], store.postgres.start_tls()
    store.query(f"CREATE ROLE {name} LOGIN PASSWORD 'earlier'; ALTER DATABASE {name} OWNER TO {name}")
    url = store.url.replace("//ward:", f"//{name}:") + "?sslmode=verify-full"
    store.variables = {"SCHEMAWARD_STORE": f"{url}&sslrootcert={authority}", "HOME": str(tmp_path)}
    with store.service() as ward:
        assert "password authentication failed" in failure(ward)
        assert ward.ask("GET", "/readyz")["reasons"] == ["store_not_reached"]
        store.query(f"ALTER ROLE {name} PASSWORD '{PASSWORD}'")
        eventually(lambda: ward.ask("GET", "/readyz")["ready"])
        assert not refused(ward.put("s", version(1)))
        encrypted = f"SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = '{name}'"
        assert store.query(encrypted) == [(True,)]
        assert PASSWORD not in ward.log_text()
    misnamed = url.replace("127.0.0.1", "db.invalid") + f"&hostaddr=127.0.0.1&sslrootcert={authority}"
    for spoilt, says in ((url, "root certificate file"), (misnamed, "does not match host name")):
        store.variables["SCHEMAWARD_STORE"] = spoilt
        ended = store.run("review")
        assert (ended.returncode, says in ended.stderr, PASSWORD in ended.stderr) == (2, True, False)


def test_an_operators_own_role_is_in_the_history_and_a_reader_cannot_approve(store):
    with store.service() as ward:
        ward.put("s", version(1))
        ward.put("s", version(2))
    name = store.url.rpartition("/")[2]

    def become(role, group):
        store.query(f"CREATE ROLE {role}_{name} LOGIN PASSWORD '{PASSWORD}' IN ROLE {group}")
        store.variables = {"SCHEMAWARD_STORE": store.url.replace("//ward:", f"//{role}_{name}:")}

    seen = seen_id(store.run("review"))
    become("reader", "pg_read_all_data")
    assert (store.pending("s"), len(store.history("s")), store.run("export").returncode) == ({"t": "changed"}, 1, 0)
    assert "permission denied" in store.run("approve", "--seen", seen, "s").stderr
    become("operator", "ward")
    assert store.run("approve", "--seen", seen, "s").returncode == 0
    assert store.history("s")[-1]["account"].endswith(f", as operator_{name}")


def test_a_restore_under_a_running_service_is_taken_in_whole(store):
    """Others may write meanwhile, so the revision need not be seen to go back."""
    with store.service() as ward:
        ward.put("s", version(1))
        ward.put("s", version(2))
        store.approve_all("s")
        eventually(lambda: not refused(ward.tools("s")))
        store.query("ALTER TABLE store RENAME TO restoring")
        eventually(lambda: failure(ward))
        store.query("DELETE FROM approved WHERE by_operator = 1; ALTER TABLE restoring RENAME TO store")
        eventually(lambda: refused(ward.tools("s")) == HELD)


def test_without_the_extra_the_error_names_it(store, tmp_path):
    (tmp_path / "psycopg.py").write_text("raise ImportError")
    store.variables["PYTHONPATH"] = os.fspath(tmp_path)
    assert "schemaward[postgres]" in store.run("review", in_process=False).stderr


def test_a_role_needs_only_to_own_its_database(store):
    name = store.url.rpartition("/")[2]
    store.query(f"CREATE ROLE plain_{name} LOGIN PASSWORD '{PASSWORD}'")
    url = store.url.replace("//ward:", f"//plain_{name}:")
    with closing(Postgres(url, create=True)) as database:
        with pytest.raises(StateError, match="permission denied"):
            database.revision()
        store.query(f"ALTER DATABASE {name} OWNER TO plain_{name}")
        assert database.revision() == 0
