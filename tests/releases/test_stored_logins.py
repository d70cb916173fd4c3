"""A login that a release really made keeps working."""

import subprocess
import sys

import pytest

from tests.support.access_table import example_gateway
from tests.support.browser import BROWSER
from tests.support.issuer import Issuer
from tests.support.releases import release_path
from tests.support.schemas import NODE_22

RELEASE = "6a598b9"


@pytest.mark.programs
@pytest.mark.skipif(not NODE_22.exists(), reason="see CONTRIBUTING.md to install Node's packages")
def test_it_serves_every_name_until_that_has_its_own(home, tmp_path):
    home.env["BROWSER"] = BROWSER
    old = home.env | {"PYTHONPATH": release_path(RELEASE, tmp_path)}
    # Its tokens last so briefly that the stored one has to be refreshed.
    with Issuer(tmp_path, 2) as issuer, example_gateway(tmp_path, issuer) as ward:
        login = [sys.executable, "-m", "schemaward", "login", "--url", ward.url, "--name", "work"]
        origin = ward.url.removesuffix("/crm/mcp")
        assert subprocess.check_output(login, env=old, cwd=tmp_path, text=True) == f"logged in to {origin}\n"
        for flags in ([], ["--name", "work"], ["--name", "home"]):
            assert "3 available" in home.run("check", "--url", ward.url, *flags).stdout
        assert len((home.path / "visits").read_text().splitlines()) == 1
        home.run("login", "--url", ward.url, "--name", "work")
        said = home.run("logout", "--url", ward.url).stdout
        assert said == f"logged out of {origin}\nlogged out of {origin} for work\n"
