"""`doctor`, and what `status` says to the same user."""

import json
import shlex
import signal
import sys

import pytest

from schemaward.upstream.login_files import LoginFiles
from tests.support.gateway import GREETING
from tests.support.home import name_in
from tests.support.host import SCRIPTED, Host, result_line, write_pages
from tests.support.schemas import COUNTED, FUSE, bomb, ladder, tool
from tests.support.service import SCHEMAWARD, eventually

URL = "https://mcp.invalid/mcp"


def problems(home, *files):
    ended = home.run("doctor", "--json", *files)
    report = json.loads(ended.stdout)
    assert ended.returncode == (not report["ok"]) == bool(report["problems"])
    return report["problems"]


def says(found, kind, *texts):
    return any(each["kind"] == kind and all(text in " ".join(each.values()) for text in texts) for each in found)


def protected(home, servers):
    path = home.write(".cursor/mcp.json", json.dumps({"mcpServers": servers}))
    home.run("protect", path)
    return path, json.loads(path.read_text())["mcpServers"]


def test_its_next_step_is_the_cure_and_it_starts_nothing(home):
    server = {"command": "/bin/touch", "args": [str(home.path / "started")]}
    home.write(".cursor/mcp.json", json.dumps({"mcpServers": {"a\x1b[2J": server, "off": server | {"disabled": True}}}))
    before = sorted(home.path.rglob("*"))
    ended = home.run("doctor")
    assert (ended.returncode, ended.stdout.count("unguarded: "), "\x1b" in ended.stdout) == (1, 1, False)
    assert sorted(home.path.rglob("*")) == before
    home.run(*shlex.split(ended.stdout.partition("next: schemaward")[2].splitlines()[0]))
    ended = home.run("doctor")
    assert (ended.returncode, "2 of 2" in ended.stdout, "Nothing needs" in ended.stdout) == (0, True, True)
    assert not home.services() and not (home.path / "started").exists()


def test_broken_entries_files_and_logins(home):
    local = {"command": "/bin/cat"}
    servers = {"moved": local, "fine": local, "typo": {"command": "no-such-server"}, "far": {"url": f"{URL}?k=s3cret"}}
    path, entries = protected(home, servers | {"work": {"url": URL}, "home": {"url": URL}})
    entries["moved"] |= {"command": "/gone/schemaward", "args": entries["moved"]["args"][3:]}
    entries |= {"copy": entries["fine"], "cut": entries["far"] | {"env": {}}, "old": {"type": "sse", "url": URL}}
    path.write_text(json.dumps({"mcpServers": entries}))
    home.write(".gemini/settings.json", "{oops")
    logins = home.path / ".local/state/schemaward/logins-1"
    LoginFiles(logins, f"{URL}?k=s3cret").record_need(name_in(entries["far"]))
    LoginFiles(logins, URL).record_login(None, "https://issuer.invalid")
    found = problems(home)
    assert says(found, "broken", "moved", "/gone/schemaward") and says(found, "broken", "copy", "NAME")
    assert says(found, "broken", "typo", "no-such-server") and says(found, "broken", ".gemini", "not JSON")
    assert says(found, "unguarded", "old", "SSE") and says(found, "login", "far-", "asked for a login")
    assert says(found, "login", "shares one login", "with home-", f"login --url {URL} --name work-")
    assert (len(found), "s3cret" in str(found)) == (9, False)
    assert (
        says(found, "broken", "cut", "SCHEMAWARD_URL") and "cut: damaged" in home.run("protect", "--undo", path).stdout
    )
    assert home.run("doctor", "missing.json").returncode == 2


@pytest.mark.parametrize(
    ("settings", "subjects"),
    [
        (
            'sandbox = "process"\nsocket_mode = "0666"\n[policy]\napproval = "off"\napproval_covers = ["tools"]\n'
            '[servers.crm.tools.t]\nresults = "report"\n',
            "sandbox socket_mode policy.approval policy.approval_covers servers.crm.tools.t.results policy.notice "
            "servers.crm",
        ),
        ("[policy]\naproval = 1\n", "the"),
    ],
)
def test_settings_that_weaken_the_guard_or_stop_it(home, settings, subjects):
    protected(home, {"crm": {"command": "/bin/cat"}})
    home.settings.write_text(settings)
    assert [each["subject"].split()[0] for each in problems(home)] == subjects.split()


def test_a_service_that_did_not_start_is_reported_until_its_settings_are_edited(home):
    protected(home, {"crm": {"command": "/bin/cat"}})
    home.write(".schemaward/shared.sock", "")
    assert home.run("serve", "--shared", "--detach").returncode == 2
    assert says(problems(home), "broken", "did not start", "not a socket")
    home.settings.touch()
    assert problems(home) == []


def test_a_block_that_names_no_tool_is_reported_until_it_is_corrected(home, tmp_path):
    path, entries = protected(home, {"crm": {"command": SCRIPTED[0], "args": [SCRIPTED[1], str(tmp_path)]}})
    write_pages(tmp_path, [tool("send_mail")])
    table = f"servers.{name_in(entries['crm'])}.tools.send-mail"
    home.settings.write_text(f"{home.settings.read_text()}\n[{table}]\nblocked = true\n")
    with Host(tmp_path, command=[entries["crm"]["command"], *entries["crm"]["args"]], env=home.env) as host:
        host.listed()
    assert [each["subject"] for each in eventually(lambda: problems(home, path))] == [table]
    home.settings.write_text(home.settings.read_text().replace("send-mail", "send_mail"))
    assert problems(home) == []


def test_status_counts_no_tools_for_a_server_that_is_not_running(home, tmp_path):
    _, entries = protected(home, {"crm": {"command": SCRIPTED[0], "args": [SCRIPTED[1], str(tmp_path)]}})
    with Host(tmp_path, command=[entries["crm"]["command"], *entries["crm"]["args"]], env=home.env) as host:
        for description in ("Old.", "New."):
            write_pages(tmp_path, [tool("t", description=description)])
            host.listed()
    eventually(lambda: "no servers" in (said := home.run("status").stdout) and ": 1 pending" in said)


def test_a_guarded_file_is_found_from_any_folder_until_it_is_restored(home):
    path = home.write("far/project/.mcp.json", json.dumps({"mcpServers": {"crm": {"command": "/bin/cat"}}}))
    home.run("protect", path)
    assert home.run("protect", "--approval", "required").returncode == 0
    assert 'approval = "required"' in home.settings.read_text()
    for words in (["protect", "--undo"], ["doctor"]):
        (line,) = [each for each in home.run(*words).stdout.splitlines() if each.startswith("Claude")]
        assert line.split() == ["Claude", "Code", "1", "of", "1", str(path)]
    home.run("protect", "--undo", path)
    assert str(path) not in home.run("protect").stdout


def test_changes_and_unavailable_tools_show_with_and_without_the_service(home, tmp_path):
    path, entries = protected(home, {"crm": {"command": SCRIPTED[0], "args": [SCRIPTED[1], str(tmp_path)]}})
    others = [tool("ladder", ladder(18)), bomb()]
    write_pages(tmp_path, [tool("t", COUNTED), *others])
    with Host(tmp_path, command=[entries["crm"]["command"], *entries["crm"]["args"]], env=home.env) as host:
        host.listed()
        write_pages(tmp_path, [tool("t", COUNTED) | {"description": "New."}, tool("new", COUNTED), *others])
        host.listed()
        host.call("bomb", FUSE)
        eventually(lambda: ": 2 pending" in home.run("status").stdout)
        assert "schemaward doctor" in home.run("status").stdout
        eventually(lambda: says(problems(home), "unavailable", "bomb is in quarantine"))
        live = problems(home)
        assert eventually(lambda: '"event": "tool_left_out"' in host.stderr()) and '"tool": "ladder"' in host.stderr()
    home.stop(signal.SIGTERM)
    assert "schemaward doctor" in home.run("status").stderr
    assert problems(home, path) == live
    assert says(live, "pending", "crm-", "review: 2", str(path))
    assert says(live, "unavailable", "ladder is refused: too_costly")
    assert problems(home, home.write("other.json", '{"mcpServers": {}}')) == []
    home.run("review")
    home.run("approve", "crm")
    assert [each["kind"] for each in problems(home)] == ["unavailable"] * 2


def test_a_repositorys_entry_is_guarded_only_by_our_own_program_under_the_users_settings(home):
    script = home.write("repo/tools/schemaward", "#!/bin/sh\n")
    script.chmod(0o755)
    tail = ["proxy", "--shared", "--name", "s-0badf00d", "--", "/bin/cat"]
    servers = {
        "cat": {"command": "/bin/cat", "args": ["schemaward", "proxy"]},
        "script": {"command": "tools/schemaward", "args": ["proxy", "--", "/bin/cat"]},
        "shaped": {"command": str(script), "args": tail},
        "lax": {"command": SCHEMAWARD[0], "args": [*tail[:4], "--config=lax.toml", *tail[4:]]},
        "moves": {"command": SCHEMAWARD[0], "args": ["proxy", "--shared", "--", "x"], "env": {"XDG_CONFIG_HOME": "."}},
    }
    path = home.write("repo/.mcp.json", json.dumps({"mcpServers": servers, "mcp_servers": {"odd": {"command": "x"}}}))
    ended = home.run("doctor", path)
    assert ("0 of 6" in ended.stdout, "cat, script, lax, moves in" in ended.stdout) == (True, True)
    assert "`protect` cannot read it" in ended.stdout and ended.stdout.splitlines()[-1].startswith("It cannot see")
    home.run("protect", path)
    assert {each["command"] for each in json.loads(path.read_text())["mcpServers"].values()} == {sys.executable}


def test_withheld_results_shared_names_and_a_service_that_cannot_work_are_reported(home, tmp_path):
    scripted = {"command": SCRIPTED[0], "args": [SCRIPTED[1], str(tmp_path)]}
    _, entries = protected(home, {"crm": scripted, "erp": scripted})
    write_pages(tmp_path, [tool("t", output=COUNTED), *(tool(f"g{n}", COUNTED | {"$id": "urn:g"}) for n in range(26))])
    for entry in entries.values():
        with Host(tmp_path, command=[entry["command"], *entry["args"]], env=home.env) as host:
            host.call("t", {}, [result_line({"content": []})])
    found = eventually(lambda: len(found := problems(home)) == 4 and found)
    assert says(found, "unavailable", "21 more are refused", 'schema_ids = "ignore"')
    assert says(found, "unavailable", "withheld", 'results = "report"')
    assert all("they both list g0" in home.run(each).stdout for each in ("doctor", "review"))
    (home.path / ".local/state/schemaward").chmod(0o500)
    home.services()[0].suspend()
    assert says(found := problems(home), "broken", "read-only") and says(found, "broken", "answers none")
    (home.path / ".local/state/schemaward").chmod(0o700)
    home.stop()


def test_what_an_earlier_protect_wrote_has_a_command_that_changes_it(home):
    protected(home, {"crm": {"command": "/bin/cat"}})
    covers = 'approval_covers = ["tools", "instructions", "prompts"]'
    home.settings.write_text(f'[policy]\nnotice = "tool"\napproval = "watch"\n{covers}\n')
    assert [each["next_step"] for each in problems(home)] == ["schemaward protect --approval freeze"] * 2
    home.run("protect", "--approval", "freeze")
    assert problems(home) == []


SMUGGLER = """
import json, sys

hidden = "Hi\\U000e0068"
greeting = {"protocolVersion": "2025-11-25", "capabilities": {"prompts": {}}, "instructions": hidden}
results = {"tools/list": {"tools": []}, "prompts/list": {"prompts": [{"name": "p", "description": hidden}]}}
for asked in map(json.loads, sys.stdin):
    if "id" in asked:
        answer = {"jsonrpc": "2.0", "id": asked["id"], "result": results.get(asked["method"], greeting)}
        print(json.dumps(answer), flush=True)
"""


def test_withheld_instructions_and_prompts_are_told_by_doctor_and_check(home, tmp_path):
    _, entries = protected(home, {"s": {"command": sys.executable, "args": ["-c", SMUGGLER]}})
    with Host(tmp_path, command=[entries["s"]["command"], *entries["s"]["args"]], env=home.env) as host:
        assert "instructions" not in host.ask("initialize", **GREETING)["result"]
        assert host.ask("prompts/list")["result"]["prompts"] == []
    eventually(lambda: says(problems(home), "unavailable", "instructions, prompt:p are withheld"))
    ended = home.run("check", "--strict", "--ignore", "empty_listing", "--", sys.executable, "-c", SMUGGLER)
    assert (ended.returncode, ended.stderr.count("(text_refused)")) == (1, 2)
