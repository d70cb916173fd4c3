"""A release's shared service still runs, with a host of its own, when this version's proxy starts."""

import os
import site
import time
import venv
from contextlib import ExitStack

import pytest

from tests.support.host import SCRIPTED, Host, write_pages
from tests.support.releases import release_path
from tests.support.schemas import COUNTED, tool

pytestmark = pytest.mark.programs


@pytest.mark.parametrize("is_replaced", [True, False], ids=["installed earlier", "installed later"])
def test_both_hosts_go_on_and_are_checked(home, tmp_path, is_replaced):
    # The service gets no PYTHONPATH, so the release needs an environment.
    venv.create(tmp_path / "venv")
    paths = [*release_path("6a598b9", tmp_path).split(":"), *site.getsitepackages()]
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "release.pth").write_text("\n".join(paths))
    for file in tmp_path.glob("service/**/*.py"):
        os.utime(file, (0, 1 if is_replaced else time.time()))
    write_pages(tmp_path, [tool("t", COUNTED)])
    python = str(tmp_path / "venv/bin/python")
    with ExitStack() as stack:
        command = [python, "-P", "-m", "schemaward", "proxy", "--shared", "--", *SCRIPTED, tmp_path]
        old = stack.enter_context(Host(tmp_path, command=command, env=home.env))
        assert old.listed() == ["t"]
        assert [each.cmdline()[0] for each in home.services()] == [python]
        new = stack.enter_context(Host(tmp_path, "--shared", "--name", "s", env=home.env))
        for host in (new, old):
            assert host.call("t", {"n": 1})["result"]["structuredContent"] == {"n": 1}
            assert host.call("t", {"n": "bad"})["result"]["isError"]
        assert [each.cmdline()[0] != python for each in home.services()] == [is_replaced]
