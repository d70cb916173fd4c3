import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import sys
import termios
import time
from xml.etree import ElementTree

import pytest

from tests.support.host import SCRIPTED, write_members, write_pages
from tests.support.schemas import FUSE, bomb, ladder, obj, tool
from tests.support.service import SCHEMAWARD, refused


def run(*words, **options):
    return subprocess.run([*SCHEMAWARD, *words], capture_output=True, text=True, timeout=120, **options)


def saved(folder, name, *tools):
    (folder / name).write_text(json.dumps({"tools": tools}))
    return folder / name


def test_check_says_what_where_and_why(tmp_path):
    hostile = [tool("far", obj(**{"\x1b[2J": {"$ref": "x\x07"}})), tool("\u202eevil", ladder(18)), None]
    ended = run("check", saved(tmp_path, "a.json", tool("good"), *hostile))
    assert ended.returncode == 1
    for part in (
        "4 tools, 1 available, 3 refused",
        "external_ref",
        "/inputSchema/properties/\\u001b[2J/$ref",
        "$defs",
        "(tool 4)",
    ):
        assert part in ended.stdout
    assert ended.stdout.replace("\n", "").isprintable()


def test_check_exit_statuses(tmp_path):
    good = saved(tmp_path, "good.json", tool())
    assert run("check", good).returncode == run("check", "-", input=good.read_text()).returncode == 0
    (tmp_path / "broken.json").write_text("{\n oops")
    ended = run("check", "--json", tmp_path / "gone.json", tmp_path / "broken.json", tmp_path, good)
    assert ended.returncode == 2
    assert [json.loads(line).get("server") for line in ended.stdout.splitlines()] == [None, None, None, "good"]
    assert all(cause in ended.stderr for cause in ("gone.json: No such file", "line 2", "Is a directory"))
    assert [run("check", *words).returncode for words in ([], ["--"], [good, "--", "true"])] == [2, 2, 2]


def test_pins_can_be_pasted(tmp_path):
    names = ["plain", 'a"]\\.b']
    listing = saved(tmp_path, "crm.json", *map(tool, names))
    (tmp_path / "pins.toml").write_text(run("check", "--pins", listing).stdout)
    assert run("check", "--config", tmp_path / "pins.toml", listing).returncode == 0
    changed = saved(tmp_path, "new.json", *(tool(name, title="changed") for name in names))
    ended = run("check", "--json", "--config", tmp_path / "pins.toml", "--name", "crm", changed)
    assert refused(json.loads(ended.stdout)) == dict.fromkeys(names, "not_approved")


def test_a_long_check_shows_progress_on_a_terminal_only(tmp_path):
    os.mkfifo(slow := tmp_path / "slow.json")

    def check_slowly(stderr):
        command = [*SCHEMAWARD, "check", saved(tmp_path, "a.json", tool()), slow]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr) as checking:
            with slow.open("w") as listing:
                time.sleep(1.1)  # progress is shown after a second
                json.dump({"tools": [tool("late")]}, listing)
            return checking.communicate()[1]

    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    check_slowly(terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError):
        while data := os.read(reader, 4096):
            shown += data
    assert b"listing 2 of 2" in shown
    assert check_slowly(subprocess.PIPE) == b""


def test_check_lists_a_live_server(tmp_path):
    write_pages(tmp_path, [tool("a")], [tool("b", ladder(18))])
    ended = run("check", "--json", "--", *SCRIPTED, tmp_path)
    assert (ended.returncode, refused(json.loads(ended.stdout))) == (1, {"b": "too_costly"})
    write_members(tmp_path, {None: '"error":{"code":-1,"message":"no tools today"}'})
    assert "no tools today" in run("check", "--", *SCRIPTED, tmp_path).stderr


def test_check_lists_a_server_that_has_no_handshake():
    server = """if True:
        import json, sys
        for message in map(json.loads, sys.stdin):
            modern = "io.modelcontextprotocol/protocolVersion" in message["params"].get("_meta", {})
            member = {"result": {"tools": []}} if modern else {"error": {"code": -32601, "message": "no"}}
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **member}), flush=True)
    """
    assert run("check", "--", sys.executable, "-c", server).returncode == 0


@pytest.mark.parametrize(
    ("command", "says"), [(["no-such-server"], "cannot run"), (["sh", "-c", "exit 7"], "status 7")]
)
def test_check_of_a_server_that_does_not_run(command, says):
    ended = run("check", "--", *command)
    assert (ended.returncode, says in ended.stderr) == (2, True)


def test_status_and_release(start):
    ward = start()
    ward.put("crm:view", bomb("b\u202e"), tool("far", ladder(18)))
    ward.arguments("crm:view", "b\u202e", FUSE)
    environment = os.environ | {"SCHEMAWARD_SOCKET": str(ward.socket)}
    assert run("status", env=environment).stdout.splitlines()[6].split() == ["crm:view", "2", "0", "b\\u202e"]
    assert run("release", "crm", "b\u202e", env=environment).returncode == 0
    assert json.loads(run("status", "--json", "--socket", ward.socket).stdout)["servers"][0]["available"] == 1
    assert "too_costly" in run("release", "crm", "far", env=environment).stdout
    assert "crm has no such tool" in run("release", "crm", "typo", env=environment).stderr
    ward.stop()
    ended = run("status", env=environment)
    assert (ended.returncode, "no answer from the service" in ended.stderr) == (2, True)


@pytest.mark.parametrize("command", ["check", "proxy"])
def test_a_block_cannot_lapse_over_a_default_name(tmp_path, command):
    (tmp_path / "s.toml").write_text("[servers.sh]\nblocked = true")
    ended = run(command, "--config", tmp_path / "s.toml", "--", "sh", input="")
    assert (ended.returncode, "choose one with --name" in ended.stderr) == (2, True)


def test_check_points_out_settings_that_match_nothing(tmp_path):
    (tmp_path / "s.toml").write_text("[servers.a.tools.typo]\nblocked = true")
    ended = run("check", "--config", "s.toml", *(saved(tmp_path, n, tool()).name for n in ("a", "b")), cwd=tmp_path)
    assert ended.stderr.splitlines() == [
        'schemaward: a: the settings name "typo", which is not listed',
        "schemaward: b: the settings have no [servers.b]; see --name",
    ]
    assert "put -- before it" in run("check", "sh", cwd=tmp_path).stderr


def test_check_takes_a_tool_however_it_was_saved(tmp_path):
    files = []
    for shape, listing in (("alone", tool("é")), ("array", [tool("é")]), ("result", {"tools": [tool("é")]})):
        text = json.dumps(listing, indent=2, ensure_ascii=False).replace("\n", "\r\n")
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"):
            files.append(tmp_path / f"{shape}-{encoding}.json")
            files[-1].write_bytes(text.encode(encoding))
    reports = map(json.loads, run("check", "--json", *files).stdout.splitlines())
    names = {report["server"]: [each["name"] for each in report["tools"]] for report in reports}
    assert names == {file.stem: ["é"] for file in files}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"id":1,"result":{}}\r\n{"id":2,"result":{"tools":[]}}\r\n', "JSON Lines"),
        ("\r\n", "is empty"),
        ('{"mcpServers": {"a": {"command": "x"}}}', "host's configuration"),
        ('{// mine\n"servers": {}}', "host's configuration"),
        ('[mcp_servers.a]\ncommand = "x"', "host's configuration"),
    ],
)
def test_check_names_other_kinds_of_file(text, says):
    ended = run("check", "-", input=text)
    assert (ended.returncode, says in ended.stderr) == (2, True)


@pytest.mark.parametrize(
    ("listing", "says"),
    [
        ({"tools": [tool("odd name")]}, "unusual_name"),
        ({"tools": [bomb()]}, "slow_pattern"),
        ({"result": {"tools": [tool()], "nextCursor": "2"}}, "nextCursor"),
    ],
)
def test_strict_fails_on_any_warning(listing, says):
    lax, strict = (run("check", *flags, "-", input=json.dumps(listing)) for flags in ([], ["--strict", "--junit"]))
    assert (lax.returncode, strict.returncode, says in lax.stdout + lax.stderr) == (0, 1, True)
    assert says in ElementTree.fromstring(strict.stdout).find(".//failure").text


def test_junit_has_a_case_for_each_tool(tmp_path):
    ended = run("check", "--junit", saved(tmp_path, "a.json", tool(), tool("<\x00\ufffe")), tmp_path / "absent")
    assert ended.returncode == 2
    assert [ElementTree.fromstring(ended.stdout).get(count) for count in ("tests", "failures", "errors")] == [
        "3",
        "1",
        "1",
    ]


def test_pins_let_their_tools_through_a_block(tmp_path):
    (settings := tmp_path / "settings.toml").write_text("[policy]\nblocked = true\n")
    pins = run("check", "--pins", "--config", settings, saved(tmp_path, "a.json", tool())).stdout
    settings.write_text(settings.read_text() + pins)
    ended = run("check", "--json", "--config", settings, saved(tmp_path, "a.json", tool(), tool("new")))
    assert refused(json.loads(ended.stdout)) == {"new": "not_approved"}
