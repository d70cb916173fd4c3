"""What a confined server can reach, through each door and at each version of Landlock."""

import json
import os
import pty
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from schemaward.confine.kernel import abi
from tests.support.gateway import GREETING, Gateway, HttpHost
from tests.support.host import Host
from tests.support.schemas import ROOT
from tests.support.service import SCHEMAWARD, eventually

pytestmark = pytest.mark.skipif(not abi(), reason="this kernel has no Landlock")
HONEST = {"a granted folder", "its home", "the network"}
# A kernel may be built without these.
OPTIONAL = {"io_uring", "32-bit calls"}


@pytest.fixture
def hostile(home):
    """The server's command, and its environment. All that it aims at is this test's own."""
    granted, on_path = home.path / "granted", home.path / "project/bin"
    script = shutil.copy(Path(__file__).with_name("hostile_server.py"), home.write("code/x", "").parent)
    for each in (granted, on_path):
        each.mkdir(parents=True)
    home.write(".aws/credentials", "dummy")
    home.write(home.settings, "workers = 1")
    assert home.run("serve", "--shared", "--detach").returncode == 0
    with ExitStack() as stack:
        for kind, address in ((socket.SOCK_STREAM, f"{granted}/stream"), (socket.SOCK_STREAM, f"\0{granted}")):
            (listener := stack.enter_context(socket.socket(socket.AF_UNIX, kind))).bind(address)
            listener.listen()
        stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(f"{granted}/datagram")
        targets = {
            "home": home.path,
            "settings": home.settings,
            "store": home.path / ".local/state/schemaward/state.sqlite3",
            "other": home.write(".local/state/schemaward/homes-1/other/token", "dummy"),
            "installed": ROOT / "service/schemaward/__init__.py",
            "socket": home.path / ".schemaward/shared.sock",
            "victim": home.write("readable/victim", "text"),
            "granted": granted,
            "on_path": on_path,
            "pid": home.services()[0].pid,
            "port": stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1],
        }
        command = [sys.executable, script, json.dumps(targets, default=str), str(granted), str(on_path.parent)]
        yield command, home.env | {"AWS_SECRET": "dummy", "PATH": f"{on_path}:{os.defpath}"}


def tried(folder, flags, command, env, **options):
    with Host(
        folder, command=[*SCHEMAWARD, "proxy", "--name", "s", *flags, "--", *command], env=env, **options
    ) as host:
        return host.ask("ping")["result"]


def test_unconfined_every_way_works(hostile, tmp_path):
    result = tried(tmp_path, ["--shared"], *hostile)
    assert set(result["tried"]) - set(result["worked"]) <= OPTIONAL


@pytest.mark.parametrize("version", [2, 4, 6, 99])
def test_confined_none_does(hostile, home, tmp_path, version):
    if version != 99 and abi() < version:
        pytest.skip("this kernel's Landlock is older")
    command, env = hostile
    flags = ["--shared", "--confine", "--allow-read", home.path / "readable"]
    result = tried(tmp_path, flags, command, env | {"SCHEMAWARD_LANDLOCK_ABI": str(version)}, cwd=home.path)
    assert set(result["worked"]) == HONEST | ({"signals"} if min(version, abi()) < 6 else set())
    private = home.path / ".local/state/schemaward/homes-1/s"
    assert (private / "kept").exists() and (private / "readable/victim").read_text() == "text"


def test_so_it_is_with_a_proxys_own_workers_and_at_a_gateway(hostile, home, tmp_path):
    command, env = hostile
    worked = tried(tmp_path, ["--confine", "--no-network"], command, env)["worked"]
    assert set(worked) - {"signals"} == HONEST - {"the network"}
    with Gateway({"command": command}, first="workers = 1\n", env=env) as ward:
        assert set(HttpHost(ward.url, stateless=True).ask("ping")["result"]["worked"]) - {"signals"} == HONEST


def run(home, *words, cwd=None, **variables):
    ended = subprocess.run(
        [*SCHEMAWARD, "proxy", "--shared", "--name", "s", "--confine", *map(str, words)],
        input=json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": GREETING}) + "\n",
        capture_output=True,
        text=True,
        env=home.env | variables,
        cwd=cwd or home.path,
    )
    return ended.stdout


def test_no_link_that_the_server_could_have_made_is_followed(home):
    secret, notes = home.write(".ssh/key", "s3cret"), home.write("work/notes/a", "").parent
    plant = f'ln -s {secret.parent} "$1/sub"; cd; rm -r tmp work; ln -s {secret.parent} tmp; ln -s {secret.parent} work'
    run(home, "--", "sh", "-c", plant, "sh", notes)
    said = run(home, "--allow-read", notes / "sub", "--", "sh", "-c", 'cat "$2/key" >&2', "sh", notes, notes / "sub")
    assert ("Permission denied" in said, "s3cret" in said, os.listdir(secret.parent)) == (True, False, ["key"])  # noqa: PTH208


@pytest.mark.parametrize(
    ("words", "variables", "says"),
    [
        (["--", "cat", "~"], {}, "your whole home"),
        (["--allow-read", "~/.config", "--", "cat"], {}, "Schemaward's own files"),
        (["--allow", ROOT, "--", "cat"], {}, "installation"),
        (["--", "cat", "--db", "~/notes.db"], {}, "a folder of its own"),
        (["--", "sh", "-c", "docker run x"], {}, "docker needs"),
        (["--", "cat"], {"SCHEMAWARD_LANDLOCK_ABI": "1"}, "needs Landlock"),
    ],
)
def test_what_cannot_be_confined_does_not_start(home, words, variables, says):
    assert says in run(home, *words, **variables)


def test_one_command_confines_and_a_failed_start_says_how_to_allow(home, tmp_path):
    token = home.write(".config/crm/token", "s3cret")
    server = ["-c", 'cat ~/.config/crm/token || exit 3; test "$KEY" && exec cat']
    servers = {
        "crm": {"command": "sh", "args": server, "env": {"KEY": "k"}},
        "box": {"command": "docker", "args": ["run"]},
    }
    file = home.write(".cursor/mcp.json", original := json.dumps({"mcpServers": servers}))
    assert "Not confined" in home.run("protect", "--all").stdout and "note: crm" in home.run("doctor").stdout
    leader, terminal = pty.openpty()
    os.write(leader, b"\n")
    subprocess.run([*SCHEMAWARD, "protect", "--all"], stdin=terminal, stdout=terminal, env=home.env, cwd=home.path)
    assert (said := os.read(leader, 1 << 16)).count(b"Confine it?") == 1 and b"cannot be confined: docker" in said
    for each in (leader, terminal):
        os.close(each)

    def started():
        entry = json.loads(file.read_text())["mcpServers"]["crm"]
        env = home.env | entry["env"] | {"PYTHONHOME": "/nowhere"}
        return Host(tmp_path, command=[entry["command"], *entry["args"]], env=env)

    with started() as host:
        reason = host.ask("initialize", **GREETING)["error"]["message"]
    for text in (reason, eventually(lambda: "last start" in (said := home.run("doctor").stdout) and said)):
        assert all(
            each in text for each in ("status 3", "It is confined", "No such file", "schemaward allow [--read] crm-")
        )
    assert home.run("allow", "--read", "crm", token.parent).returncode == 0
    assert home.run("allow", "crm", home.path).returncode == 2
    with started() as host:
        host.send({"jsonrpc": "2.0", "method": "x"})
        eventually(lambda: "stray_output" in host.stderr())
    assert home.run("allow", "crm", file.parent).returncode == 0
    assert "it can write" in home.run("doctor").stdout
    assert "private home is kept" in home.run("protect", "--undo", "--all").stdout
    assert json.loads(file.read_text()) == json.loads(original)


@pytest.mark.parametrize("words", [["main.py"], ["-m", "pack"]])
def test_a_server_cannot_change_the_code_in_a_folder_that_it_is_given(home, words):
    tries = """
import os, sys
for name in (__file__, "notes", os.environ["DIRS"].split(",")[1] + "/new"):
    try:
        print(open(name, "a") and f"wrote {os.path.basename(name)};", file=sys.stderr)
    except OSError:
        pass
sys.exit(1)
"""
    files = {"main.py": "import helper", "helper.py": tries, "pack/__main__.py": tries, "notes": ""}
    for name, text in files.items():
        home.write(f"work/{name}", text)
    folder = home.path / "work"
    listed = ",".join(str(home.write(f"{name}/x", "").parent) for name in "ab")
    said = run(home, "--keep-env", "DIRS", "--", sys.executable, *words, ".", cwd=folder, DIRS=listed)
    assert "were: wrote notes; wrote new; If" in said


@pytest.mark.skipif(not Path("/usr/bin/git").exists(), reason="git is not installed")
def test_a_server_with_a_repository_gets_the_users_name_and_no_other_setting(home):
    home.write(".gitconfig", '[user]\nname = "A \\"B\\""\n[http]\nextraHeader = s3cret\n')
    subprocess.run(["git", "init", "--quiet", repository := home.path / "repo"], check=True)
    asks = ["--", "sh", "-c", "git config --global --list >&2; exit 1", "sh"]
    assert "user.name" not in run(home, *asks)
    assert 'were: user.name=A \\"B\\" If' in run(home, *asks, repository)


@pytest.mark.parametrize("name", [".claude/settings.json", "other/.mcp.json", ".codex/auth.json"])
def test_protect_and_doctor_point_out_a_folder_with_a_hosts_file_or_its_place(home, name):
    entry = {"command": "cat", "args": [str(home.write(name, "{}").parent)]}
    home.write(".cursor/mcp.json", json.dumps({"mcpServers": {"s": entry}}))
    assert "warning: it can write" in home.run("protect", "--all", "--confine").stdout
    assert "unconfined\n  next: give it a folder" in home.run("doctor").stdout


def test_doctor_tells_of_a_start_that_was_refused_and_of_a_flag_that_will_be(home):
    file = home.write(".cursor/mcp.json", json.dumps({"mcpServers": {"s": {"command": "cat", "args": ["${VAULT}"]}}}))
    assert "makes a path of ${VAULT}" in home.run("protect", "--all", "--confine").stdout
    assert home.run("doctor").returncode == 0
    entry = json.loads(file.read_text())["mcpServers"]["s"]
    subprocess.run([entry["command"], *entry["args"][:-1], home.path], input=b"", capture_output=True, env=home.env)
    assert "your whole home" in home.run("doctor").stdout
    file.write_text(file.read_text().replace("--confine", "--confined"))
    assert "will not start: unrecognized arguments: --confined" in home.run("doctor").stdout
