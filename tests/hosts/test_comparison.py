"""Each real host, with the same configuration directly and guarded."""

import subprocess

import pytest

from tests.hosts.offline import HTTPS_PORT
from tests.hosts.programs import CLAUDE, CODEX, COPILOT, GEMINI, OPENCODE, Desk, real_host, started

pytestmark = real_host
URL = f"https://127.0.0.1:{HTTPS_PORT}/far/mcp?v=1"
# Gemini CLI checks types itself, so only the last shows that the guard is in its way.
GOOD, WRONG_TYPE, TOO_LONG = {"n": 1}, {"n": "x"}, {"n": 2, "note": "x" * 300}


def usual(near, **far):
    return {
        "near": started([*near, "${PLAIN}"], env={"GIVEN": "${MY_TOKEN}"}),
        "far": far | {"headers": {"X-Key": "k ${MY_TOKEN}"}},
    }


SERVERS = {
    "claude": (CLAUDE, lambda near: usual(near, type="http", url=URL)),
    "copilot": (COPILOT, lambda near: usual(near, type="http", url=URL, tools=["*"])),
    "gemini": (GEMINI, lambda near: usual(near, httpUrl=URL)),
    "codex": (
        CODEX,
        lambda near: {
            "near": started([*near, "plain"], env={"GIVEN": "secret"}, required=True, startup_timeout_sec=120),
            "far": {"url": URL, "env_http_headers": {"X-Key": "KEY"}, "required": True, "startup_timeout_sec": 120},
        },
    ),
    "opencode": (
        OPENCODE,
        lambda near: {
            "near": {"type": "local", "command": [*near, "{env:PLAIN}"], "environment": {"GIVEN": "{env:MY_TOKEN}"}},
            "far": {"type": "remote", "url": URL, "headers": {"X-Key": "k {env:MY_TOKEN}"}, "oauth": False},
        },
    ),
}


def private_authority(folder):
    """Gives its file. The remote server finds its own certificate in `server.pem`."""
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    for words in (
        ["-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.pem", "-addext", "keyUsage=keyCertSign"],
        ["-subj", "/CN=far", "-keyout", "far.key", "-out", "far.pem", *signed, "-addext", "basicConstraints=CA:FALSE"],
    ):
        subprocess.run([*new, *words], cwd=folder, check=True, capture_output=True)
    (folder / "server.pem").write_text((folder / "far.key").read_text() + (folder / "far.pem").read_text())
    return folder / "ca.pem"


def seen_by_servers(run):
    start, call = run.start("near"), run.requests("far", "tools/call")[0]
    # opencode sets this one only if an install of its own has begun in time.
    variables = start["env"].keys() - {"npm_config_user_agent"}
    return {
        "start": (start["words"], start["cwd"], start["env"]["GIVEN"], variables),
        "request": (call["path"], call["headers"]["x-key"], call["headers"].get("authorization")),
        **{name: conversation(run, name) for name in run.notes},
    }


def conversation(run, name):
    """A host may repeat a listing, or cancel what has been answered."""
    methods = {each["message"]["method"] for each in run.notes[name] if "message" in each}
    greeting = run.requests(name, "initialize")[0]["message"]["params"]
    if (name, greeting["clientInfo"]["name"]) == ("far", "codex-mcp-client"):
        # Codex probes a stdio server, and a group of capabilities may be left empty.
        methods.discard("server/discover")
        for group in ("experimental", "extensions"):
            greeting["capabilities"].setdefault(group, {})
    return greeting, methods - {"notifications/cancelled"}


def arguments(run):
    return {
        name: [each["message"]["params"]["arguments"] for each in run.requests(name, "tools/call")]
        for name in run.notes
    }


@pytest.mark.parametrize("name", SERVERS)
def test_a_guarded_host_differs_only_in_that_bad_calls_are_refused(home, name):
    program, servers = SERVERS[name]
    desk = Desk(home, program)
    file = desk.configure(servers(desk.local("near")))
    home.write(home.settings, "[policy]\narguments_bytes = 200\n")
    authority = {"CODEX_CA_CERTIFICATE" if program is CODEX else "NODE_EXTRA_CA_CERTS": private_authority(home.path)}
    variables = {"PLAIN": "plain", "MY_TOKEN": "secret", "KEY": "k secret"} | authority
    calls = [("count", each) for each in (GOOD, WRONG_TYPE, TOO_LONG)]

    direct = desk.run(calls=calls, **variables)
    assert len(direct.tools) == 2, direct.output
    assert all(each[0] == GOOD and each[-1] == TOO_LONG for each in arguments(direct).values())
    assert direct.start("near")["words"] == ["plain"]

    before = file.read_bytes()
    assert desk.protect(file).returncode == 0
    assert "2 of 2" in desk.protect().stdout
    guarded = desk.run(calls=calls, **variables)
    assert (guarded.status, guarded.tools) == (0, direct.tools), guarded.output
    assert seen_by_servers(guarded) == seen_by_servers(direct)
    assert arguments(guarded) == {"near": [GOOD], "far": [GOOD]}
    assert ["counted" in each for each in guarded.results] == [True] * 2 + [False] * 4

    # Claude Code keeps notes of its own in this file.
    assert desk.protect("--undo", file).returncode == 0
    assert "0 of 2" in desk.protect().stdout
    assert program is CLAUDE or file.read_bytes() == before
