import re
import tomllib

import pytest

from schemaward.config.settings import settings_from
from tests.support.schemas import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    (path,) = ROOT.glob(f"docs/*/{page}")
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", path.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_every_alert_has_its_section():
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/alerts.yml").read_text().lower())
    assert set() < set(alerts) <= anchors(ROOT / "docs/guides/runbook.md")


def test_the_clients_example_runs(ward, monkeypatch, capsys):
    monkeypatch.setenv("SCHEMAWARD_SOCKET", str(ward.socket))
    exec(*blocks("client.md", "python"), {})
    assert capsys.readouterr().out == "{'result': {'content': [{'type': 'text', 'text': '3'}]}}\n"


@pytest.mark.parametrize("page", ["settings.md", "approvals.md", "store.md", "remote.md", "gateway.md", "access.md"])
def test_the_settings_examples_are_valid(page):
    examples = [settings_from(tomllib.loads(each)) for each in blocks(page, "toml")]
    assert examples and all(each.servers or each.policy for each in examples)
