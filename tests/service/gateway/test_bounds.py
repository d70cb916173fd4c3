"""What one server or caller can cost a gateway, and its neighbours."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import pytest

from bench.memory import Peak
from tests.support.floods import FLOODS, crowded_gateway
from tests.support.gateway import GREETING, Gateway, HttpHost, http_server, raw_post, table
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, result_line, write_pages
from tests.support.schemas import COUNTED, obj, structured, tool
from tests.support.service import eventually
from tests.support.tokens import Tokens

MIB = 1 << 20
INFLIGHT = 256 * MIB
slow = pytest.mark.programs


@pytest.fixture
def gateway(tmp_path):
    """It serves `s`, and as many others as are asked for, all scripted."""
    write_pages(tmp_path, [tool("t", COUNTED)])
    command = [*SCRIPTED, tmp_path]
    with ExitStack() as stack:

        def started(others=0, more="", **options):
            tables = "".join(table(f"servers.o{number}", command=command) for number in range(others))
            return stack.enter_context(Gateway({"command": command}, tables + more, **options))

        yield started


def at(ward, server, **options):
    return HttpHost(ward.url.replace("/s/", f"/{server}/"), **options)


def works(host):
    return host.call("t", {"n": 1}).get("result") == structured({"n": 1})


@contextmanager
def within_its_memory(ward):
    neighbour = HttpHost(ward.url).greet()
    before = psutil.Process(ward.process.pid).memory_info().rss
    with Peak([ward.process.pid]) as peak:
        yield
        assert works(neighbour)
    print(f"it grew by {peak.mb - before / 1e6:.0f} MB")
    assert peak.mb * 1e6 - before <= 1.5 * INFLIGHT


@slow
def test_unanswered_forms(gateway, tmp_path):
    ward = gateway(1)
    params = {"message": "?", "requestedSchema": obj() | {"description": "x" * 900_000}}
    (tmp_path / "form").write_text(
        json.dumps({"jsonrpc": "2.0", "id": "$N", "method": "elicitation/create", "params": params})
    )
    with within_its_memory(ward):
        shown = at(ward, "o0").greet().post("ping", [{"numbered": "form", "times": 1500}, result_line({})]).all()
    assert 10 < len(shown) < 500
    eventually(lambda: b"inflight_bytes" in (tmp_path / "record").read_bytes())


@slow
def test_unfinished_lines(gateway, tmp_path):
    ward = gateway(60)
    with within_its_memory(ward):
        for number in range(60):
            script = [result_line({}), {"unfinished": 15 * MIB}, {"touch": f"written{number}"}]
            at(ward, f"o{number}").greet().ask("ping", script)
        eventually(lambda: len(list(tmp_path.glob("written*"))) == 60, 120)


@slow
def test_notifications_to_busy_servers(gateway):
    ward = gateway(40)
    notice = json.dumps({"jsonrpc": "2.0", "method": "notifications/x", "params": {"a": "x" * 15 * MIB}}).encode()
    with within_its_memory(ward):
        hosts = [at(ward, f"o{number}").greet() for number in range(40)]
        for host in hosts:
            host.ask("ping", [result_line({}), {"sleep": 600}])
        statuses = {status_of(host, notice) for host in hosts * 2}
    assert statuses == {202, 503}


@slow
def test_large_greetings(gateway):
    ward = gateway(1)
    params = GREETING | {"clientInfo": {"name": "x" * 10_000_000}}
    greeting = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}).encode()
    with within_its_memory(ward), ThreadPoolExecutor(3) as pool:
        statuses = set(pool.map(lambda _: status_of(at(ward, "o0"), greeting), range(30)))
    assert statuses == {200, 503}


def status_of(host, body):
    with closing(host.http("POST", body)) as reply:
        return reply.status


@pytest.mark.parametrize(("uploads", "size"), [(16, 3 * MIB), (400, 60_000)])
def test_one_callers_stalled_uploads_stop_no_other_caller(gateway, tmp_path, uploads, size):
    tokens = Tokens(tmp_path)
    limits = table("limits", inflight_bytes=32 * MIB)
    ward = gateway(2, tokens.access("o0") + tokens.access("o1") + limits, listen={"streams": 400})
    with ExitStack() as stack:
        for number in range(uploads):
            url = ward.url.replace("/s/", f"/o{number % 2}/")
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", ward.port)))
            with suppress(ConnectionError):
                connection.sendall(raw_post(url, b" " * size, f"Authorization: Bearer {tokens.of('greedy')}")[:-1])
        eventually(lambda: ward.metric("listener_rejections_total", status="503"))
        large = structured({"n": 1, "text": "x" * MIB})
        (tmp_path / "result").write_text(json.dumps(large))
        for server in ("o0", "o1"):
            host = at(ward, server, token=tokens.of("other")).greet()
            assert host.call("t", {"n": 1, "text": "x" * MIB})["result"] == large


@slow
def test_a_neighbours_calls_go_on_through_each_flood(tmp_path):
    """How many it keeps is measured in bench/floods.py."""
    write_pages(tmp_path, [tool("t", COUNTED)])
    with crowded_gateway(tmp_path) as (ward, tokens):
        neighbour = HttpHost(ward.url).greet()
        for name, flood in FLOODS.items():
            with flood(ward, tokens):
                assert all(works(neighbour) for _ in range(50)), name


def test_a_hung_server_costs_a_healthy_one_no_session(gateway):
    ward = gateway(more=table("servers.hung", command=["sleep", "600"]), listen={"processes": 16})
    healthy = HttpHost(ward.url).greet()
    greeting = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": GREETING}
    for _ in range(2):  # its hosts give up, and try again
        with ExitStack() as stack:
            for _ in range(20):
                connection = stack.enter_context(socket.create_connection(("127.0.0.1", ward.port)))
                connection.sendall(raw_post(ward.url.replace("/s/", "/hung/"), greeting))
            eventually(lambda: ward.metric("server_processes") == 16)
    assert works(healthy)


def test_whoever_has_the_most_makes_way_and_that_is_logged(gateway):
    ward = gateway(1, listen={"processes": 3})
    only, first, _ = (at(ward, server).greet() for server in ("o0", "s", "s"))
    assert works(at(ward, "s").greet()) and works(only)
    assert first.post("ping").status == 404
    (evicted,) = eventually(lambda: ward.events("session_evicted"))
    assert (evicted["server"], evicted["limit"]) == ("s", "listen.processes")


@pytest.mark.programs
def test_idle_sessions_hold_an_equal_listing_once(tmp_path):
    """What they cost in CPU time is measured in bench/floods.py."""
    write_pages(tmp_path, [tool(f"t{number}", description="x" * 20_000) for number in range(100)])
    (tmp_path / "quiet").touch()
    with http_server([*SCRIPTED_HTTP, tmp_path]) as url, Gateway({"url": url}) as ward:
        process, sizes = psutil.Process(ward.process.pid), []
        for _ in range(40):
            assert len(HttpHost(ward.url).greet().listed()) == 100
            sizes.append(process.memory_info().rss)
        assert (ward.metric("sessions"), ward.metric("registry_bytes") < 3e6) == (40, True)
    assert sizes[-1] - sizes[9] < 30 * 2e6 / 3
