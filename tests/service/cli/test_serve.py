import json
import os
import signal
import socket
import stat
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.processes import children, grandchildren, is_spinning
from tests.support.schemas import FUSE, bomb, tool
from tests.support.service import SCHEMAWARD, Connection, codes, eventually


def serve(*flags):
    return subprocess.run([*SCHEMAWARD, "serve", *flags], capture_output=True, text=True, timeout=60)


def test_a_live_socket_is_not_taken_over(ward):
    ended = serve("--socket", ward.socket)
    assert (ended.returncode, "another process is listening" in ended.stderr) == (2, True)
    assert Connection(ward.socket).ask("GET", "/healthz")["ok"]


@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("gone")])
def test_what_is_not_a_socket_is_not_deleted(tmp_path, make):
    make(tmp_path / "s")
    assert "not a socket" in serve("--socket", tmp_path / "s").stderr
    assert os.path.lexists(tmp_path / "s")


def test_bad_options_end_it_with_their_cause(ward, tmp_path):
    path = ward.folder / "unused.sock"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, says in [
            (["--workers", "0"], "from 1 to 256"),
            (["--metrics", "9464"], "HOST:PORT"),
            (["--metrics", f"127.0.0.1:{taken.getsockname()[1]}"], "in use"),
            (["--config", tmp_path / "gone.toml"], "gone.toml: No such file"),
            (["--socket", tmp_path / ("x" * 200)], "too long"),
        ]:
            ended = serve("--socket", path, *flags)
            assert (ended.returncode, says in ended.stderr, "Traceback" in ended.stderr) == (2, True, False)
    assert not path.exists()


@pytest.mark.parametrize(("settings", "mode"), [("", 0o600), ('socket_mode = "0660"', 0o660)])
def test_the_sockets_mode(start, settings, mode):
    assert stat.S_IMODE(start(settings, umask=0).socket.stat().st_mode) == mode


def test_the_default_socket_is_private_and_the_commands_find_it():
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home}
        with subprocess.Popen([*SCHEMAWARD, "serve"], env=environment, stderr=subprocess.PIPE) as service:
            service.stderr.readline()
            status = subprocess.run([*SCHEMAWARD, "status"], env=environment, capture_output=True)
            service.terminate()
        assert (status.returncode, stat.S_IMODE(Path(home, ".schemaward").stat().st_mode)) == (0, 0o700)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_its_whole_group_finishes_the_calls_in_flight(start, number):
    ward = start(flags=["--budget-ms", "800"], start_new_session=True)
    ward.put("s", bomb(), tool())
    family = ward.family()
    with ThreadPoolExecutor() as threads:
        call = threads.submit(ward.arguments, "s", "bomb", FUSE)
        eventually(lambda: any(map(is_spinning, ward.workers())))
        os.killpg(ward.process.pid, number)
        assert codes(call.result()) == ["timeout"]
    assert ward.process.wait(30) == 0
    assert not ward.socket.exists()
    assert [each for each in family if each.is_running()] == []


def test_ctrl_c_while_it_starts_is_quiet():
    with tempfile.TemporaryDirectory() as folder:
        command = [*SCHEMAWARD, "serve", "--socket", f"{folder}/s"]
        service = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
        eventually(lambda: children(service.pid))
        while service.poll() is None and not grandchildren(service.pid):
            for helper in children(service.pid):
                helper.send_signal(signal.SIGINT)
            time.sleep(0.01)
        service.send_signal(signal.SIGINT)
        assert [json.loads(line)["event"] for line in service.communicate()[1].splitlines()] == ["ready", "stopped"]
