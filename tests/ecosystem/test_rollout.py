"""Three replicas on PostgreSQL, behind round-robin nginx, are replaced and killed under the official clients' calls.

With `-s` it prints the counts that docs/guides/replicas.md gives.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from schemaward.store.replicas import HEARTBEAT_S
from tests.support.gateway import TASKS_SERVER, Gateway, HttpHost, http_server, table
from tests.support.nginx import balancer
from tests.support.schemas import ECOSYSTEM, NODE_22, needs_node
from tests.support.service import eventually
from tests.support.store import Store

pytestmark = [pytest.mark.programs, needs_node, pytest.mark.timeout(900)]
PYTHON, NODE = [sys.executable, ECOSYSTEM / "load_host.py"], [NODE_22, ECOSYSTEM / "load_host.mjs"]
CLIENTS = {
    "Python, session": [*PYTHON, "legacy"],
    "Python, stateless": [*PYTHON, "2026-07-28"],
    "TypeScript 1, session": [*NODE, "sdk", "legacy"],
    "TypeScript 2, session": [*NODE, "client", "legacy"],
    "TypeScript 2, stateless": [*NODE, "client", "2026-07-28"],
}
MEANT = {"work": "result", "ask": "form and result", "list": "listing", "wrong": "invalid", "send": "held"}
NOT_RUN = re.compile("did not run|did not act|ask again")
UNANSWERED = "No replica answered. If this was a call, the tool may have run"
# The last two are the SDKs' own words, for a stream that breaks.
FAILURE = re.compile(
    f"{UNANSWERED}|has yet to reach the store|does not know the session|the store cannot be reached|"
    "stream ended without a response|timed out"
)


def outcome(step, ticket, told):
    is_as_meant = {
        "list": told == "ask rewrite work",
        "wrong": "its arguments are invalid" in told,
        "send": "unavailable" in told and "not_approved" in told,
    }.get(step, told == ticket)
    return MEANT[step] if is_as_meant else "failed: did not run" if NOT_RUN.search(told) else "failed: may have run"


def has_checked_a_form(replica):
    return any(each.value and each.labels.get("route") == "elicitation" for each in replica.samples())


class Fleet:
    """Its server's `send` has changed since the first use, and is held."""

    def __init__(self, stack, folder, postgres):
        self.folder, self.store, self._stack = folder, Store(folder / "store", postgres), stack
        self._postgres = postgres
        postgres.query(self.store.url, f"ALTER DATABASE {self.store.url.rpartition('/')[2]} SET log_statement = 'all'")
        self._server = stack.enter_context(http_server([sys.executable, ECOSYSTEM / "load_server.py", folder]))
        self._tasks_server = stack.enter_context(http_server(TASKS_SERVER))
        self.origin, ports = stack.enter_context(balancer(folder))
        self.replicas = [self.start(port) for port in ports]
        host = HttpHost(f"{self.origin}/s/mcp", stateless=True)
        assert "send" in host.listed()
        assert not host.call("rewrite", {})["result"].get("isError")
        # Each replica has a listing of its own for stateless calls.
        assert not any("send" in HttpHost(each.url, stateless=True).listed() for each in self.replicas)
        self._first_use = self.store.history("s")

    def start(self, port):
        options = {
            "more": table("servers.tasks", url=self._tasks_server) + self.store.policy,
            "first": f"workers = 1\n{self.store.setting}",
            "listen": {"public_url": self.origin},
            "env": os.environ | self.store.variables,
        }
        return self._stack.enter_context(Gateway({"url": self._server}, port=port, **options))

    def replace(self, index):
        self.replicas[index] = self.start(self.replicas[index].port)

    @contextmanager
    def load(self, timeout_s):
        (self.folder / "runs").write_text("")
        with ExitStack() as stack:
            hosts = []
            for name, command in CLIENTS.items():
                with (self.folder / name).open("w") as out:
                    words = [*command, f"{self.origin}/s/mcp", str(timeout_s)]
                    hosts.append(stack.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=out)))
                    stack.callback(hosts[-1].kill)
            self.await_success()
            yield
            for each in hosts:
                each.stdin.close()
            assert [each.wait(120) for each in hosts] == [0] * len(hosts)

    def calls(self, name):
        return [json.loads(line) for line in (self.folder / name).read_text().split("\n")[:-1]]

    def await_success(self, steps=MEANT, times=2):
        """Each client does each of these anew."""
        before = {name: len(self.calls(name)) for name in CLIENTS}

        def has_succeeded(name):
            counts = Counter(outcome(**each) for each in self.calls(name)[before[name] :])
            return all(counts[MEANT[step]] >= times for step in steps)

        eventually(lambda: all(map(has_succeeded, CLIENTS)), 180)

    def store_load(self, name):
        """Statements a second for each replica, over the time between two of its heartbeats."""

        def counts():
            statements = len(re.findall("LOG:  (?:statement|execute)", self._postgres.log_text()))
            return statements, sum(len(self.calls(each)) for each in CLIENTS if (self.folder / each).exists())

        began, before = time.monotonic(), counts()
        time.sleep(HEARTBEAT_S)
        after, seconds = counts(), time.monotonic() - began
        statements, requests = ((new - old) / seconds / 3 for old, new in zip(before, after, strict=True))
        [(connections,)] = self.store.query(
            "SELECT count(*) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'schemaward'"
        )
        print(f"\nEach replica, {name}: {requests:.0f} requests and {statements:.1f} statements a second", end="")
        print(f", on {connections / 3:.1f} connections", end="")
        assert 3 <= connections <= 6
        return statements

    def failures(self):
        """After holding what each client was told to what the server did."""
        runs = Counter((self.folder / "runs").read_text().split())
        assert set(runs.values()) == {1}, "no call runs twice"
        failures, counts = [], Counter()
        for name in CLIENTS:
            for call in self.calls(name):
                how, has_run = outcome(**call), bool(runs.pop(call["ticket"], 0))
                counts[how + ", and did" * (has_run and how.startswith("failed"))] += 1
                failures += [(name, call["step"], call["told"])] * how.startswith("failed")
                if how != "failed: may have run" or call["step"] not in ("work", "ask"):
                    assert has_run == how.endswith("result"), (name, call)
                assert call["step"] != "list" or how == "listing" or "Error" in call["told"], "a listing is whole"
        print(f"\n{counts.total()} requests: {dict(sorted(counts.items()))}", end="")
        assert not runs, "all that ran was called"
        assert self.store.pending("s") == {"send": "changed"}
        assert self.store.history("s") == self._first_use
        return failures


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres):
    with ExitStack() as stack:
        yield Fleet(stack, tmp_path_factory.mktemp("rollout"), postgres)


def test_an_idle_replica_asks_little_of_the_store(fleet):
    assert 0 < fleet.store_load("idle") < 6


def test_a_task_and_its_form_cross_replicas(fleet):
    plan = {"call": {"name": "book", "arguments": {}}, "answers": [{"count": "two"}, {"count": 2}]}
    host = [NODE_22, ECOSYSTEM / "tasks_host.mjs", json.dumps(plan), f"{fleet.origin}/tasks/mcp"]
    ended = json.loads(subprocess.check_output(host))
    assert ["/count: expected integer" in each for each in ended["refusals"]] == [True], ended
    assert ended["result"]["structuredContent"] == {"booked": 2}


def test_no_call_fails_while_each_replica_is_replaced(fleet):
    with fleet.load(timeout_s=100):
        assert fleet.store_load("under load") < 150, "messages go in batches"
        for index, old in enumerate(fleet.replicas):
            eventually(partial(has_checked_a_form, old), 180)
            assert old.stop() == 0
            assert not old.events("drain_cut_short")
            fleet.replace(index)
            fleet.await_success()
    assert fleet.failures() == []


def test_a_call_that_fails_in_a_crash_is_told_the_truth_and_its_session_goes_on(fleet, postgres):
    def kill(*indexes):
        for index in indexes:
            fleet.replicas[index].process.kill()
            fleet.replicas[index].process.wait()

    def was_turned_away(name):
        return any(outcome(**each) == "failed: did not run" for each in fleet.calls(name))

    with fleet.load(timeout_s=8):
        kill(0)
        fleet.replace(0)
        fleet.await_success()
        with postgres.stopped(crash=True):
            fleet.await_success(["work"])
            kill(1)
            fleet.replace(1)  # it knows no session, and no approval
            eventually(lambda: all(map(was_turned_away, CLIENTS)), 180)
        fleet.await_success()
        kill(0, 1, 2)
        for index in range(3):
            fleet.replace(index)
        fleet.await_success()
    reasons = Counter((FAILURE.search(told) or [told])[0] for *_, told in fleet.failures())
    print("", *reasons.most_common(), sep="\n")
    assert all(map(FAILURE.fullmatch, reasons))
    assert reasons[UNANSWERED]
