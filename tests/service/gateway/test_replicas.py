"""Two replicas behind a real nginx."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, closing, suppress

import pytest

from tests.support.gateway import Gateway, HttpHost
from tests.support.host import SCRIPTED, write_pages
from tests.support.schemas import COUNTED, FUSE, ROOT, bomb, tool
from tests.support.service import eventually

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


def is_listening(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True


@pytest.fixture
def behind_nginx(tmp_path, request):
    if not NGINX:
        pytest.skip("nginx is not installed")
    write_pages(tmp_path, [tool("t", COUNTED), bomb()])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as stack:
        listen = {"public_url": f"http://127.0.0.1:{port}"}
        replicas = [stack.enter_context(Gateway({"command": [*SCRIPTED, tmp_path]}, listen=listen)) for _ in range(2)]
        site = (
            (ROOT / "deploy/nginx.conf").read_text().replace("hash $", "hash $" if request.param == "sticky" else "# ")
        )
        for given, real in (("8080", port), ("8081", replicas[0].port), ("8082", replicas[1].port)):
            site = site.replace(f":{given};", f":{real};")
        folders = "".join(
            f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (tmp_path / "nginx.conf").write_text(
            f"daemon off; pid pid; events {{}} http {{ access_log off; {folders} {site} }}"
        )
        nginx = stack.enter_context(subprocess.Popen([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]))
        stack.callback(nginx.terminate)
        eventually(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}/s/mcp", replicas


@pytest.mark.programs
@pytest.mark.parametrize("behind_nginx", ["sticky"], indirect=True)
def test_a_session_stays_with_its_replica_and_begins_again_when_that_stops(behind_nginx):
    url, replicas = behind_nginx
    host = HttpHost(url).greet()
    with closing(host.http("GET")) as stream:
        assert all("result" in host.call("t", {"n": 1}) for _ in range(4))
        host.call("bomb", FUSE)
        assert next(iter(stream))["method"] == "notifications/tools/list_changed"
    max(replicas, key=lambda each: each.metric("sessions")).stop()
    assert host.post("ping").status == 404
    assert HttpHost(url).greet().listed() == ["t", "bomb"], "a quarantine is each replica's own"


@pytest.mark.programs
@pytest.mark.parametrize("behind_nginx", ["in turn"], indirect=True)
def test_stateless_calls_need_no_stickiness(behind_nginx):
    url, replicas = behind_nginx
    host = HttpHost(url, stateless=True)
    assert [host.call("t", {"n": n})["result"].get("isError") for n in (1, 1, "x", "x")] == [None, None, True, True]
    assert [each.metric("decisions_total", route="arguments") for each in replicas] == [2, 2]
