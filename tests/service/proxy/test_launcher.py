"""`proxy --shared` as a launcher: its server's life is its own, and its session outlives the service."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from schemaward.cli.arguments import parse
from schemaward.cli.entries import entry_options
from tests.support.gateway import GREETING, META, STATELESS, http_server
from tests.support.home import Home
from tests.support.host import SCRIPTED, SCRIPTED_HTTP, Host, result_line, write_pages
from tests.support.processes import children, has_ended, is_gone
from tests.support.schemas import COUNTED, tool
from tests.support.service import SCHEMAWARD, eventually

SHARED = [*SCHEMAWARD, "proxy", "--shared", "--name", "s"]
GOOD = {"content": [], "structuredContent": {"n": 1}}
LONGEST = 200_000


@pytest.fixture(scope="module")
def home():
    with Home() as made:
        sizes = "".join(f"{kind}_bytes = {LONGEST}\n" for kind in ("list", "arguments", "result"))
        made.write(made.settings, f'workers = 1\n[policy]\napproval = "off"\n[limits]\n{sizes}')
        yield made


@pytest.fixture
def launched(home, tmp_path):
    write_pages(tmp_path, [tool("t", COUNTED, COUNTED)])
    with ExitStack() as stack:

        def started(*flags, env=None, **options):
            env = home.env | (env or {})
            return stack.enter_context(Host(tmp_path, "--shared", "--name", "s", *flags, env=env, **options))

        yield started


@pytest.fixture
def url(tmp_path):
    (tmp_path / "quiet").touch()
    with http_server([*SCRIPTED_HTTP, tmp_path]) as address:
        yield address


def greet(host, **more):
    assert "result" in host.ask("initialize", **GREETING | more)
    host.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert host.listed() == ["t"]
    return host


def reaches_it_itself(host):
    return any("uvloop" in each.path for child in children(host.process.pid) for each in child.memory_maps())


def requests(folder):
    return [json.loads(line) for line in (folder / "requests").read_text().splitlines()]


def test_a_warm_start_loads_nothing_slow(home):
    home.run("serve", "--shared", "--detach")
    command = [sys.executable, "-X", "importtime", "-m", "schemaward", *SHARED[1:], "--", "true"]
    said = subprocess.run(command, env=home.env, input="", capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in said.splitlines()}
    assert "schemaward.launcher.pump" in loaded
    assert not loaded & {"asyncio", "msgspec", "argparse", "typing", "subprocess", "tomllib"}


def test_entries_are_read_as_the_parser_reads_them():
    for line in [
        "--shared --name a-1 --home h --config-home /c --state-home s -- npx -y --name --",
        "--shared --name a --url-env U --allow-http --skip-empty-headers --header-env K=A --header-env L=B",
        "--url http://a.test --bearer-env T --shared",
    ]:
        words = ["proxy", *line.split()]
        assert vars(entry_options(words)) | {"version": None} == vars(parse(words))
    for line in ["--name a/b -- x", "--", "", "--url u -- x", "--bearer-env T -- x", "--name -h -- x", "--url"]:
        assert entry_options(["proxy", "--shared", *line.split()]) is None
        with pytest.raises(SystemExit):
            parse(["proxy", "--shared", *line.split()])


def test_the_server_has_the_hosts_surroundings_and_its_exit_passes_on(launched, home, tmp_path):
    host = launched("--home", home.path, env={"HOME": "/elsewhere"}, cwd=tmp_path)
    host.ask("ping", ["Listening", {"stderr": "its own log"}, {"environment": "HOME"}, result_line({})])
    (server,) = children(host.process.pid)
    assert (host.others[0]["params"]["value"], server.cwd()) == ("/elsewhere", str(tmp_path))
    assert not reaches_it_itself(host)
    host.process.send_signal(signal.SIGHUP)
    assert "may have run" in host.call("t", {"n": 1}, [{"exit": 7}])["error"]["message"]
    assert (host.next(), host.process.wait(30)) == (None, 7)
    assert all(text in host.stderr() for text in ("its own log", '"stray_output"', '"text": "Listening"'))


@pytest.mark.parametrize(("end", "status"), [("input", 0), (signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_nothing_is_left_behind(launched, home, end, status):
    host = launched()
    host.ask("ping", [result_line({}), {"sleep": 600}])
    (server,), (service,) = children(host.process.pid), home.services()
    pipes = {str(Path(f"/proc/{server.pid}/fd/{number}").readlink()) for number in (0, 1)}

    def still_held():
        return pipes & set(subprocess.getoutput(f"readlink /proc/{service.pid}/fd/*").split())

    assert still_held() == pipes
    host.close() if end == "input" else host.process.send_signal(end)
    assert host.process.wait(30) == status
    eventually(lambda: is_gone(server) and not still_held())


@pytest.mark.parametrize("front", [SHARED, [*SCHEMAWARD, "proxy"]], ids=["launcher", "own workers"])
def test_a_proxy_that_is_killed_takes_with_it_what_its_server_started(launched, front, tmp_path):
    server = ["sh", "-c", 'sleep 600 & echo $! > pid; exec "$@"', "sh", *SCRIPTED, tmp_path]
    host = greet(launched(command=[*front, "--", *server], cwd=tmp_path))
    pid = int((tmp_path / "pid").read_text())
    assert not has_ended(pid)
    host.process.kill()
    eventually(lambda: has_ended(pid))


def test_files_work_in_place_of_pipes_and_what_the_server_started_is_ended(home, tmp_path):
    write_pages(tmp_path, [tool()])
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t"}}
    (tmp_path / "in").write_text("\r\n" + json.dumps(call), "utf-8-sig")
    server = ["sh", "-c", 'sleep 600 & echo $! > pid; exec "$@"', "sh", *SCRIPTED, tmp_path]
    with (tmp_path / "in").open() as given, (tmp_path / "out").open("w") as taken:
        subprocess.run([*SHARED, "--", *server], stdin=given, stdout=taken, env=home.env, cwd=tmp_path, check=True)
    assert json.loads((tmp_path / "out").read_text())["result"] == GOOD
    eventually(lambda: has_ended(int((tmp_path / "pid").read_text())))


def test_a_long_line_fails_its_request_and_an_endless_one_ends_the_proxy(launched):
    host = launched()
    assert host.call("t", {"n": 1, "pad": "x" * (LONGEST // 2)})["result"] == GOOD
    assert "is over" in host.call("t", {"pad": "x" * 3 * LONGEST})["error"]["message"]
    assert "error" in host.call("t", {"n": 1}, [{"endless": '{"jsonrpc":"2.0","id":$ID,"result":"'}])
    assert host.process.wait(30) == 1


@pytest.mark.parametrize("front", [SHARED, [*SCHEMAWARD, "proxy"]], ids=["launcher", "own workers"])
def test_what_claude_code_needs_of_a_server_that_exits_or_is_mistyped(launched, front, tmp_path):
    host = launched(command=[*front, "--", *SCRIPTED, tmp_path])
    host.begin("server/discover", [{"exit": 3}])
    assert (host.next(), host.process.wait(30)) == (None, 3)
    host = launched(command=[*front, "--", "/no/such"])
    for method in ("server/discover", "initialize"):
        assert host.ask(method)["error"]["message"] == 'cannot run "/no/such": No such file or directory'
    assert host.close() == 2 and "cannot run" in host.stderr()


def test_a_call_that_the_service_dies_in_may_have_run_and_the_next_works(launched, home, tmp_path):
    host = greet(launched())
    (server,) = children(host.process.pid)
    late = [{"touch": "running"}, {"until": "go"}, result_line({"content": [], "late": True})]
    call = {"jsonrpc": "2.0", "id": "c", "method": "tools/call"}
    host.send(call | {"params": {"name": "t", "arguments": {"n": 1}, "_meta": {"script": late}}})
    eventually((tmp_path / "running").exists)
    home.stop()
    assert "may have run" in host.response("c")["error"]["message"]
    host.send(call | {"params": {"name": "t", "arguments": {"n": 2}}})
    (tmp_path / "go").touch()
    assert host.response("c")["result"] == GOOD
    assert host.call("t", {"n": "bad"})["result"]["isError"]
    assert [each["params"]["arguments"]["n"] for each in host.arrived()] == [1, 2]
    assert (children(host.process.pid), host.others) == ([server], [])


def test_a_service_that_is_stopped_finishes_a_call_and_loses_none(launched, home, tmp_path):
    host = greet(launched())
    script = [{"touch": "running"}, {"until": "go"}, result_line(GOOD)]
    first = host.begin("tools/call", script, name="t", arguments={"n": 1})
    eventually((tmp_path / "running").exists)
    (old,) = home.services()
    old.terminate()
    eventually(lambda: home.run("status").returncode)
    second = host.begin("tools/call", name="t", arguments={"n": 2})
    (tmp_path / "go").touch()
    assert [host.response(each)["result"] for each in (first, second)] == [GOOD] * 2
    eventually(lambda: is_gone(old))


def test_while_no_service_can_start_nothing_passes(launched, home):
    host, settings = greet(launched()), home.settings.read_text()
    home.write(home.settings, "workers = ")
    home.stop()
    assert "did not run" in host.call("t", {"n": 1})["error"]["message"]
    assert "settings.toml" in host.stderr()
    late = launched()
    assert "settings.toml" in late.ask("initialize")["error"]["message"] and late.close() == 2
    home.write(home.settings, settings)
    assert (host.call("t", {"n": 2})["result"], len(host.arrived())) == (GOOD, 1)


def test_a_remote_session_has_its_launchers_secrets_and_outlives_the_service(url, launched, home, tmp_path):
    offers = {"experimental": {"codex/auth-change": {}, "other": {}}, "extensions": {"codex/connection-lease": {}}}
    host = greet(launched("--url", url, "--header-env", "X-Key=KEY", env={"KEY": "one"}), capabilities=offers)
    head = {"http": [200, {"Content-Type": "application/json", "Set-Cookie": "node=7"}]}
    host.ask("ping", [head, result_line({})])
    assert not reaches_it_itself(host)
    for how in (signal.SIGKILL, signal.SIGTERM):
        home.stop(how)
        assert host.call("t", {"n": 1})["result"] == GOOD
    (greeting,) = host.arrived("initialize")
    assert greeting["params"]["capabilities"] == {"experimental": {"other": {}}, "extensions": {}}
    assert host.close() == 0
    seen = requests(tmp_path)
    assert len({(each["x-key"], each["mcp-session-id"]) for each in seen[1:]}) == 1
    assert ([each["method"] for each in seen].count("DELETE"), seen[-1]["cookie"]) == (1, "node=7")
    # The service has a PATH, and this launcher has none.
    other = launched("--url", url, "--header-env", "X-Key=PATH", env={"PATH": ""})
    assert '"PATH" is not set' in other.ask("initialize")["error"]["message"]
    assert other.close() == 2 and "is not set" in other.stderr()


def test_a_launcher_in_another_namespace_reaches_its_remote_server_itself(url, launched):
    apart = [shutil.which("unshare") or "false", "--map-current-user", "--mount"]
    if subprocess.run([*apart, "true"]).returncode:
        pytest.skip("this machine allows no new namespaces")
    greet(launched())
    assert reaches_it_itself(greet(launched(command=[*apart, *SHARED, "--url", url])))


def test_a_frozen_service_is_replaced(launched, home):
    settings = home.settings.read_text()
    home.write(home.settings, settings + "request_ms = 6000")
    home.stop()
    host = greet(launched())
    (frozen,) = home.services()
    frozen.suspend()
    assert "may have run" in host.call("t", {"n": 1})["error"]["message"]
    assert host.call("t", {"n": 1})["result"] == GOOD
    assert is_gone(frozen)
    home.write(home.settings, settings)


def test_a_line_with_two_ids_is_answered_once(launched, home):
    host = greet(launched())
    host.send(b'{"jsonrpc":"2.0","id":70,"id":71,"method":"ping"}')
    assert host.next().get("id") is None
    home.stop()
    assert (host.call("t", {"n": 1})["result"], host.others) == (GOOD, [])


@pytest.mark.parametrize("front", [SHARED, [*SCHEMAWARD, "proxy"]], ids=["launcher", "own workers"])
def test_the_server_gets_the_hosts_signal_and_as_long_as_it_needs(launched, front, tmp_path):
    slow_to_end = 'trap "sleep 3.5; touch cleaned; exit 9" INT; exec 3<&0; "$@" <&3 & while :; do sleep 0.05; done'
    host = greet(launched(command=[*front, "--", "sh", "-c", slow_to_end, "sh", *SCRIPTED, tmp_path], cwd=tmp_path))
    host.process.send_signal(signal.SIGINT)
    assert (host.close(), (tmp_path / "cleaned").exists()) == (9, True)


def test_a_signalled_launcher_does_not_wait_for_a_frozen_service(launched, home):
    host = greet(launched())
    (service,) = home.services()
    service.suspend()
    try:
        host.process.terminate()
        assert host.process.wait(15) == 128 + signal.SIGTERM
    finally:
        service.resume()


def test_a_server_may_number_its_tasks_from_one_at_each_start(launched, tmp_path):
    meta = STATELESS | {f"{META}clientCapabilities": {"extensions": {f"{META}tasks": {}}}}
    write_pages(tmp_path, [tool("t", COUNTED, COUNTED), tool("other")])
    task = {"resultType": "task", "taskId": "1", "status": "working"}
    hosts = {name: launched() for name in ("t", "other")}
    for name, host in hosts.items():
        assert host.call(name, {"n": 1}, [result_line(task)], _meta=meta)["result"]["taskId"] == "1"
    done = [result_line({"taskId": "1", "status": "completed", "result": {"content": []}})]
    results = [host.ask("tasks/get", done, taskId="1", _meta=meta)["result"]["result"] for host in hosts.values()]
    assert [each.get("isError") for each in results] == [True, None]
