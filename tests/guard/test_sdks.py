"""Each SDK's own client and transports, with the packed guard between them."""

import json
import signal
import sys

import psutil
import pytest

from schemaward.client.probes import is_listening
from tests.frameworks.environments import needs_frameworks
from tests.guard.installed import HOSTS, HostError, SdkHost, environment
from tests.support.gateway import http_server
from tests.support.home import Home
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, result_line, write_members, write_pages
from tests.support.schemas import COUNTED, ECOSYSTEM, obj, structured, tool
from tests.support.service import eventually
from tests.support.tokens import Tokens

pytestmark = [pytest.mark.programs, needs_frameworks]
SDK_SERVER = [sys.executable, ECOSYSTEM / "sdk_server.py"]
HOLD_SLOW_CALLS = """
while read -r line; do
    case $line in *slow*) touch "$0/begun"; until [ -e "$0/go" ]; do sleep 0.02; done; esac
    printf "%s\\n" "$line"
done | "$@"
"""
STATELESS_HOSTS = ["mcp 2", "TypeScript SDK 2"]


def only(*kinds):
    return pytest.mark.parametrize("running", kinds, indirect=True)


def all_but(*kinds):
    return only(*(each for each in HOSTS if each not in kinds))


every_host = only(*HOSTS)


@pytest.fixture(scope="module")
def user():
    with Home() as home:
        yield home


@pytest.fixture(scope="module")
def started(installed, user):
    """One process for each kind of host serves all the tests."""
    hosts = {kind: SdkHost(kind, installed, environment(user)) for kind in HOSTS}
    yield hosts
    for each in hosts.values():
        each.__exit__()


@pytest.fixture
def running(request, started):
    return started[request.param]


@pytest.fixture
def host(running):
    yield running
    running.do("close")


@pytest.fixture(scope="module")
def sdk_url():
    with http_server(SDK_SERVER) as url:
        yield url


@pytest.fixture(params=["stdio", "HTTP"])
def sdk_server(request):
    return SDK_SERVER if request.param == "stdio" else request.getfixturevalue("sdk_url")


@pytest.fixture
def scripted_url(tmp_path):
    write_pages(tmp_path, [tool(output=COUNTED)])
    (tmp_path / "quiet").touch()
    with http_server([*SCRIPTED_HTTP, tmp_path]) as url:
        yield url


@pytest.fixture
def options(ward, server):
    return {"name": server, "socket": ward.socket}


def lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def text_of(result):
    return result["content"][0]["text"]


def assert_adds(host):
    assert host.do("call", "add", {"a": 1, "b": 2})["structuredContent"] == {"result": 3}


def begin_waiting(host, marker):
    """A call that has reached the server, and stays open."""
    call = host.begin("call", "wait", {"marker": str(marker)})
    if host.kind == "AI SDK":  # it takes no progress, but the server acts on its messages in order
        assert_adds(host)
    else:
        eventually(lambda: host.do("progressed"))
    return call


@every_host
def test_a_real_server_is_checked_and_survives_the_service(host, sdk_server, user, server, tmp_path):
    host.do("open", sdk_server, {"name": server})
    assert_adds(host)  # before any listing, so the relay makes its own
    listed = host.do("list")
    assert "add" in listed and "scoped" not in listed
    assert "The tool did not run" in text_of(host.do("call", "add", {"a": "1", "b": 2}))
    assert host.do("call", "mistaken", {})["isError"]
    assert host.do("call", "book", {}, "nobody", {"count": 2})["structuredContent"] == {"result": 2}

    call = begin_waiting(host, tmp_path / "marker")
    user.stop(signal.SIGKILL)
    with pytest.raises(HostError, match="The tool may have run, so the call was not repeated"):
        host.outcome(call)
    assert_adds(host)
    assert "The tool did not run" in text_of(host.do("call", "add", {"a": "1", "b": 2}))


# mcp 1 tells nobody when a call is cancelled.
@all_but("mcp 1", "AI SDK")
def test_an_abort_reaches_the_server(host, sdk_server, options, tmp_path):
    host.do("open", sdk_server, options)
    call = begin_waiting(host, tmp_path / "marker")
    host.do("abort")
    with pytest.raises(HostError):
        host.outcome(call)
    eventually((tmp_path / "marker").exists)
    assert_adds(host)


@only("AI SDK")
def test_the_ai_sdks_signal_cancels_the_call(host, scripted_url, options, tmp_path):
    host.do("open", scripted_url, options)
    host.do("list")
    (tmp_path / "script").write_text("[]")
    call = host.begin("call", "t", {})
    eventually(lambda: lines(tmp_path / "record")[-1]["method"] == "tools/call")
    host.do("abort")
    with pytest.raises(HostError, match="aborted"):
        host.outcome(call)
    eventually(lambda: lines(tmp_path / "record")[-1]["method"] == "notifications/cancelled")


def posts(host, url, folder, options, *, stateless, lists=True):
    """Each message's method, and the headers that it came with."""
    complete = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    mirrored = tool(schema=obj(region={"type": "string", "x-mcp-header": "Region"}))
    write_members(folder, {None: '"result":' + json.dumps({"tools": [mirrored]} | (complete if stateless else {}))})
    if stateless:
        discovered = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}} | complete
        (folder / "script").write_text(json.dumps([result_line(discovered)]))
        (folder / "result").write_text('{"resultType":"complete","content":[]}')
    host.do("open", url, options)
    (folder / "script").unlink(missing_ok=True)
    if lists:
        host.do("list")
    host.do("call", "t", {"region": "süd"}, "ada")
    host.do("close")
    headers = [each for each in lines(folder / "requests") if each["method"] == "POST"]
    methods = [each["method"] for each in lines(folder / "record")]
    for name in ("requests", "record"):
        (folder / name).unlink()
    varying = {"content-length": 0, "mcp-session-id": 0, "port": 0}
    return [
        (method, {name: varying.get(name, value) for name, value in each.items()})
        for method, each in zip(methods, headers, strict=True)
    ]


@pytest.mark.parametrize(
    ("running", "stateless"),
    [*((each, False) for each in HOSTS), *((each, True) for each in STATELESS_HOSTS)],
    indirect=["running"],
)
def test_the_server_gets_the_headers_that_it_would_directly(host, stateless, scripted_url, options, tmp_path):
    direct = posts(host, scripted_url, tmp_path, None, stateless=stateless)
    assert posts(host, scripted_url, tmp_path, options, stateless=stateless) == direct
    call = dict(direct)["tools/call"]
    assert call["x-user"] == ("nobody" if host.kind == "mcp 1" else "ada")  # mcp 1 keeps no sender's context
    assert ("mcp-param-region" in call) == stateless
    assert call["mcp-protocol-version"] == ("2026-07-28" if stateless else "2025-11-25")

    # The relay's own listing goes as the call's sender, without the headers that describe the call.
    unlisted = posts(host, scripted_url, tmp_path, options, stateless=stateless, lists=False)
    own = next(headers for method, headers in unlisted if method == "tools/list")
    assert own == dict(direct)["tools/list"] | {"x-user": call["x-user"]}
    assert dict(unlisted)["tools/call"] == call


@all_but("mcp 1", "AI SDK")
def test_a_form_and_progress_are_handled_as_their_calls_sender(host, scripted_url, start, server, tmp_path):
    def event(method, params, **members):
        return json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **members})

    ward = start()
    host.do("open", scripted_url, {"name": server, "socket": ward.socket})
    ward.stop()
    ward.start()
    host.do("call", "t", {}, "eve")  # the guard connects again for this caller
    events = [
        event("notifications/message", {"level": "info", "data": "a line"}),
        *(event("notifications/progress", {"progressToken": each, "progress": 1}) for each in range(9)),  # one is its
        event("elicitation/create", {"message": "?", "requestedSchema": obj()}, id="form"),
    ]
    (tmp_path / "script").write_text(json.dumps([*events, {"until": "go"}, result_line(structured({"n": 1}))]))
    call = host.begin("call", "t", {}, "ada", {})
    eventually(lambda: len(host.do("handled_as")) == 3)
    (tmp_path / "go").touch()
    host.outcome(call)
    assert host.do("handled_as") == {"form": "ada", "progress": "ada", "log": "nobody"}


@only("mcp 1", "mcp 2")
def test_a_call_whose_deadline_has_passed_does_not_run(host, options, tmp_path):
    write_pages(tmp_path, [tool()])
    host.do("open", [*SCRIPTED, tmp_path], options)
    host.do("list")
    host.do("call_too_late", "t")
    host.do("call", "t", {})
    assert (tmp_path / "record").read_text().count("tools/call") == 1


@only("mcp 1", "mcp 2")
def test_a_message_that_the_sdk_can_write_and_not_read_is_sent(host, options, tmp_path):
    meta = {"deep": json.loads("[" * 220 + "]" * 220)}
    host.do("open", [*SCRIPTED, tmp_path], options)
    host.do("ping", meta)
    assert lines(tmp_path / "record")[-1]["params"]["_meta"] == meta


@all_but("AI SDK")
def test_resumption_tokens_reach_the_host(host, scripted_url, options, tmp_path):
    host.do("open", scripted_url, options)
    host.do("list")
    events = ["id: first\ndata: \n\n", f"data: {result_line(structured({'n': 1}))}\n\n"]
    (tmp_path / "script").write_text(json.dumps([{"http": [200, {"Content-Type": "text/event-stream"}]}, *events]))
    assert set(host.do("tokens", "t")) == {"first"}


@every_host
@pytest.mark.parametrize("status", [401, 404])
@pytest.mark.parametrize("step", [("list",), ("call", "t", {})], ids=lambda step: step[0])
def test_an_error_in_sending_is_the_sdks_own(host, scripted_url, options, tmp_path, status, step):
    errors = []
    for each in (None, options):
        host.do("open", scripted_url, each)
        host.do("list")
        (tmp_path / "script").write_text(json.dumps([{"http": [status, {}]}]))
        with pytest.raises(HostError) as raised:
            host.do(*step)
        errors.append(str(raised.value))
        (tmp_path / "script").unlink()
        host.do("close")
    assert errors[0] == errors[1]


@only("mcp 2", "TypeScript SDK 2")
def test_large_calls_at_once_arrive_whole(host, options, tmp_path):
    """Each is more than a socket takes in one write."""
    values = [{"text": letter * 200_000} for letter in "aé€😀"]
    write_pages(tmp_path, [tool()])
    (tmp_path / "result").write_text(json.dumps(structured({"all": values})))
    host.do("open", [*SCRIPTED, tmp_path], options)
    calls = [host.begin("call", "t", each) for each in values]
    assert [host.outcome(each)["structuredContent"] for each in calls] == [{"all": values}] * len(values)
    sent = [each["params"]["arguments"] for each in lines(tmp_path / "record") if each["method"] == "tools/call"]
    assert sorted(sent, key=str) == values


@only("mcp 2", "TypeScript SDK 2")
def test_only_a_token_with_the_scope_reaches_a_server_with_access_rules(host, start, tmp_path):
    tokens = Tokens(tmp_path)
    write_pages(tmp_path, [tool()])
    options = {"name": "s", "socket": start(tokens.access("s")).socket}
    for refused in ({}, {"token": tokens.of("ada", "other")}):
        with pytest.raises(HostError, match=r"token|scope"):
            host.do("open", [*SCRIPTED, tmp_path], options | refused)
            host.do("call", "t", {})
        host.do("close")
    host.do("open", [*SCRIPTED, tmp_path], options | {"token": tokens.of("ada")})
    assert host.do("call", "t", {})["structuredContent"] == {"n": 1}
    assert (tmp_path / "record").read_text().count("tools/call") == 1


@every_host
def test_a_server_that_ends_fails_its_call(host, options, tmp_path):
    write_pages(tmp_path, [tool()])
    dying = ["sh", "-c", 'sed -u "/tools.call/Q" | "$@"', "sh", *SCRIPTED, tmp_path]
    host.do("open", dying, options)
    with pytest.raises(HostError, match="the server has ended"):
        host.do("call", "t", {})


@every_host
def test_no_call_passes_while_the_named_service_is_down(host, start, server, tmp_path):
    ward = start()
    write_pages(tmp_path, [tool()])
    host.do("open", [*SCRIPTED, tmp_path], {"name": server, "socket": ward.socket})
    ward.stop()
    with pytest.raises(HostError, match=f"The tool did not run: the Schemaward service at {ward.socket} cannot be"):
        host.do("call", "t", {})
    assert "tools/call" not in (tmp_path / "record").read_text()
    ward.start()
    assert host.do("call", "t", {})["structuredContent"] == {"n": 1}


@only("mcp 2", "TypeScript SDK 2")
def test_a_service_that_stops_finishes_the_open_call_and_loses_no_new_one(host, user, server, tmp_path):
    write_pages(tmp_path, [tool()])
    host.do("open", ["sh", "-c", HOLD_SLOW_CALLS, tmp_path, *SCRIPTED, tmp_path], {"name": server})
    first = host.begin("call", "t", {"slow": 1})
    eventually((tmp_path / "begun").exists)
    [service] = user.services()
    service.terminate()
    eventually(lambda: not is_listening(user.path / ".schemaward/shared.sock"))
    second = host.begin("call", "t", {})
    (tmp_path / "go").touch()
    assert [host.outcome(each)["structuredContent"] for each in (first, second)] == [{"n": 1}] * 2
    assert (tmp_path / "record").read_text().count("tools/call") == 2


@only("TypeScript SDK 2")
def test_a_subscription_ends_when_the_service_dies(host, sdk_url, user, server):
    host.do("open", sdk_url, {"name": server})
    host.do("listen")
    user.stop(signal.SIGKILL)
    assert host.do("listened") == "remote"
    host.do("listen")


@every_host
def test_nothing_is_left_behind(host, options, ward, tmp_path):
    write_pages(tmp_path, [tool()])
    process, counts = psutil.Process(host.process.pid), []
    for _ in range(3):
        host.do("open", [*SCRIPTED, tmp_path], options)
        host.do("call", "t", {})
        host.do("close")
        with pytest.raises(HostError, match=r"ENOENT|No such file"):
            host.do("open", [tmp_path / "missing"], options)
        with pytest.raises(HostError, match="refused the session"):
            host.do("open", [*SCRIPTED, tmp_path], options | {"name": "no name"})
        eventually(lambda: not process.children())
        counts.append(process.num_fds())
    eventually(lambda: process.num_fds() <= counts[0])


@pytest.mark.parametrize("kind", ["mcp 1", "TypeScript SDK 1"])
def test_the_error_says_why_there_is_no_service(kind, installed, home, tmp_path):
    def refusal(env):
        with SdkHost(kind, installed, env) as host, pytest.raises(HostError) as raised:
            host.do("open", [*SCRIPTED, tmp_path], {"name": "s"})
        return str(raised.value)

    assert "`schemaward` is not on PATH" in refusal(home.env | {"PATH": str(tmp_path)})
    home.write(home.settings, "[polcy]")
    assert "polcy" in refusal(environment(home))
    assert not (tmp_path / "record").exists()


def test_an_idle_guard_lets_node_end(installed, user, sdk_url, options):
    with SdkHost("TypeScript SDK 2", installed, user.env) as host:
        host.do("open", sdk_url, options)
        assert_adds(host)
        host.process.communicate(timeout=60)
        assert host.process.returncode == 0
