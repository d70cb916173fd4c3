import re
import tomllib

import pytest

from schemaward.cli.arguments import _parser
from schemaward.config.settings import Settings, settings_from
from tests.support.schemas import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def name_of(page):
    return str(page.relative_to(ROOT))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target)


def test_every_alert_has_its_section():
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/alerts.yml").read_text().lower())
    assert set() < set(alerts) <= anchors(ROOT / "docs/guides/runbook.md")


def test_the_reference_has_every_command_and_flag():
    page = (ROOT / "docs/reference/api.md").read_text()
    [commands] = (action.choices for action in _parser()._actions if action.dest == "command")
    flags = {flag for each in commands.values() for flag in re.findall(r"(?m)^  (--[\w-]+)", each.format_help())}
    assert {"--url", "--seen"} < flags <= set(re.findall(r"--[\w-]+", page))
    assert set(commands) <= set(re.findall(r"`(\w+)`", page))


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/explanation/architecture.md"])
def test_the_modules_that_a_page_names_exist(page):
    folders = ("service/**", "worker/**", "tests", "tests/*")
    modules = [str(each) for folder in folders for each in ROOT.glob(f"{folder}/*.py")]
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / page).read_text())
    assert named
    assert [name for name in named if not any(each.endswith(f"/{name}") for each in modules)] == []


def test_the_clients_example_runs(ward, monkeypatch, capsys):
    monkeypatch.setenv("SCHEMAWARD_SOCKET", str(ward.socket))
    exec(*blocks(ROOT / "docs/guides/client.md", "python"), {})
    assert capsys.readouterr().out == "{'result': {'content': [{'type': 'text', 'text': '3'}]}}\n"


@pytest.mark.parametrize("page", [each for each in PAGES if blocks(each, "toml")], ids=name_of)
def test_the_settings_examples_are_valid(page):
    for example in blocks(page, "toml"):
        assert settings_from(tomllib.loads(example)) != Settings()
