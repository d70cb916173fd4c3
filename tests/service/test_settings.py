import re
import tomllib

import pytest
from msgspec.structs import replace

from schemaward.config.kinds import SettingsError
from schemaward.config.settings import Limits, Settings, ToolKeys, load_settings, table_name
from tests.support.schemas import ROOT


def load(tmp_path, content):
    file = tmp_path / "settings.toml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return replace(load_settings(file), file=None)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ('[servers.a]\nargs = ["x"]', "servers.a.args: unknown key; command is a list of the program and"),
        ('[servers.a]\ncommand = "x y"', "servers.a.command: expected a list of the program and"),
        ("wrokers = 2", "wrokers: unknown key; did you mean workers"),
        ("[servers.a]\nbudget_ms = 1", "unknown key here; it belongs in [limits]"),
        ("[limits]\ncots = 1", "limits.cots: unknown key"),
        ("[limits]\ncost = 0", "limits.cost"),
        ('[limits]\nbudget_ms = "1s"', "limits.budget_ms"),
        ("[limits]\nvalue_depth = 257", "limits.value_depth"),
        ('[policy]\narguments = "skip"', 'policy.arguments: expected "enforce" or "repair" or "report"'),
        ('[policy]\nschema_dir = "x"', "policy.schema_dir"),
        ("[policy]\nquarantine_s = nan", "policy.quarantine_s"),
        ('[servers.a]\ndigest = "x"', "servers.a.digest"),
        ("[servers.a]\nvalue_depth = 65", "servers.a.value_depth: may only lower"),
        ('[servers."a:view"]', "a:view"),
        ("[servers]\na = 1", "servers.a"),
        ('[servers.a.tools."x y"]\ndigest = "sha256:0"', 'servers.a.tools."x y".digest'),
        ("socket_mode = 660", 'socket_mode: expected octal digits in quotes, like "0660"'),
        ('[policy]\napproval_covers = ["tool"]', 'approval_covers[0]: expected "tools" or "instructions" or "prompts"'),
        ("[policy]\napproval_covers = []", "policy.approval_covers"),
        ('[servers.a.tools.t]\nnotice = "tool"', "it belongs in [policy], or in a server's table"),
        ("[limits", "Expected ']'"),
        ("workers = 2".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, named):
    with pytest.raises(SettingsError, match=re.escape(named)):
        load(tmp_path, content)


def test_a_file_as_people_save_it(tmp_path):
    assert load(tmp_path, b"\xef\xbb\xbf[limits]\r\n\tcost = 7\r\n") == Settings(limits=Limits(cost=7))


@pytest.mark.parametrize("name", ["plain", "a.b", 'q"]\n[policy', "back\\slash", "\x1b\x7f", "żółw😀"])
def test_a_table_name_reads_back(name):
    assert tomllib.loads(f"[{table_name('s', name)}]") == {"servers": {"s": {"tools": {name: {}}}}}


def test_the_example_shows_every_key_and_the_true_limits(tmp_path):
    text = (ROOT / "examples/settings.toml").read_text()
    assert load(tmp_path, text) == Settings()
    uncommented = re.sub(r"(?m)^# (?=\w+ = |\[)", "", text)
    assert load(tmp_path, uncommented).limits == Limits()
    assert set(re.findall(r"(?m)^\w+(?= = )", uncommented)) >= {
        *Limits.__struct_fields__,
        *ToolKeys.__struct_encode_fields__,
    }


def test_the_manual_covers_every_key():
    manual = "".join((ROOT / "docs/reference" / page).read_text() for page in ("settings.md", "limits.md"))
    keys = {
        *Limits.__struct_fields__,
        *ToolKeys.__struct_encode_fields__,
        "schema_dir",
        "workers",
        "sandbox",
        "socket_mode",
    }
    assert {key for key in keys if f"`{key}`" not in manual} == set()
