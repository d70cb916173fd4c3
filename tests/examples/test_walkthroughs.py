"""Runs the `sh` blocks of a page in one shell, and compares what each prints with the `text` block that follows it."""

import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.schemas import ROOT

# What differs from run to run: times, home folders, and hashes of their paths.
VARYING = re.compile(r'\d{4}-?\d\d-?\d\dT[\d:+Z]+|"\w+day"|/tmp/tmp\.k3Zp|/home/you|(?<![0-9a-f])[0-9a-f]{8,}')
END = "--- end of block ---\n"
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")


def steps_of(page):
    """The tests' environment is installed already, so a block that installs or runs `make` is left out."""
    found = re.findall(r"(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", (ROOT / page).read_text())
    return [(commands, shown) for commands, shown in found if not re.search(r"(?m)^(pip|make) ", commands)]


def pattern_of(shown):
    """A line of three dots stands for any lines."""
    parts = (r"\S+".join(map(re.escape, VARYING.split(part))) for part in re.split(r"(?m)^\.\.\.$\n?", shown))
    return r"(?s:.*)".join(parts)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        pytest.param("docs/tutorial.md", marks=pytest.mark.programs),
        pytest.param("docs/guides/check.md", marks=pytest.mark.programs),
        pytest.param("docs/guides/proxy.md", marks=pytest.mark.programs),
        pytest.param("docs/guides/gateway.md", marks=[pytest.mark.programs, needs_curl]),
    ],
)
def test_the_commands_print_what_the_page_shows(page, home):
    steps = steps_of(page)
    (home.path / "checkout").mkdir()
    (home.path / "checkout/examples").symlink_to(ROOT / "examples")
    # The tutorial's throwaway home is the fixture's, which stops its service.
    script = 'mktemp() { echo "$HOME"; }\n' + "".join(f"{commands}printf -- '{END}'\n" for commands, _ in steps)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        script = script.replace("127.0.0.1:8080", f"127.0.0.1:{unused.getsockname()[1]}")
    env = home.env | {"PATH": f"{Path(sys.executable).parent}:{home.env['PATH']}"}
    ran = subprocess.run(["bash", "-c", script], env=env, cwd=home.path / "checkout", capture_output=True, text=True)
    assert (ran.stderr, any(shown for _, shown in steps)) == ("", True)
    for (commands, shown), printed in zip(steps, ran.stdout.split(END)[:-1], strict=True):
        assert not shown or re.fullmatch(pattern_of(shown.rstrip()), printed.rstrip()), f"{commands}printed:\n{printed}"
