"""Lays reports out for a terminal. Every name from outside goes through `shown`."""

import shutil
import textwrap
from collections.abc import Sequence

from schemaward_inspect.findings import Finding
from schemaward_inspect.text import shown

from ..api.answers import Report, ToolReport
from ..api.calls import server_of
from ..config.kinds import Table
from ..config.settings import table_name
from ..review.comparing import Difference

_WARNINGS_SHOWN = 10
_VERDICTS = ("breaking", "removed", "unknown", "compatible", "added")


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def summary(title: str, tools: Sequence[ToolReport]) -> str:
    refused = sum(not tool.available for tool in tools)
    count = "1 tool" if len(tools) == 1 else f"{len(tools)} tools"
    return f"{title}: {count}, {len(tools) - refused} available, {refused} refused"


def report(title: str, checked: Report) -> str:
    named = [(shown(tool.name or f"(tool {number})", 60), tool) for number, tool in enumerate(checked.tools, 1)]
    refusals = [(name, "refused", each) for name, tool in named for each in tool.findings]
    warnings = [(name, "warning", each) for name, tool in named for each in tool.warnings]
    warnings += [(name, "advice", each) for name, tool in named for each in tool.advice]
    lines = [summary(title, checked.tools), *_findings(refusals + warnings[:_WARNINGS_SHOWN])]
    if len(warnings) > _WARNINGS_SHOWN:
        lines.append(f"  and {len(warnings) - _WARNINGS_SHOWN} more warnings and pieces of advice, which --json lists")
    return "\n".join(lines)


def changes(found: Sequence[Difference]) -> str:
    counts = ", ".join(
        f"{n} {verdict}" for verdict in _VERDICTS if (n := sum(each.verdict == verdict for each in found))
    )
    lines = [f"against the baseline: {counts or 'no changes'}"]
    for verdict in _VERDICTS:
        alike = [each for each in found if each.verdict == verdict]
        lines += (f"  {verdict}: {shown(each.name, 100)}\n      {each.account}" for each in alike if each.account)
        if names := ", ".join(shown(each.name, 100) for each in alike if not each.account):
            lines.append(f"  {verdict}: {names}")
    return "\n".join(lines)


def _findings(rows: list[tuple[str, str, Finding]]) -> list[str]:
    if not rows:
        return []
    cells = [(name, outcome, each.code, each.pointer or "(whole tool)") for name, outcome, each in rows]
    heading, *heads = columns([("TOOL", "OUTCOME", "CODE", "WHERE"), *cells])
    width = min(shutil.get_terminal_size((120, 24)).columns, 120)
    wrapper = textwrap.TextWrapper(width, " " * 6, " " * 6, break_long_words=False, break_on_hyphens=False)
    return [f"  {heading}"] + [
        f"  {head}\n{wrapper.fill(row[2].message)}" for head, row in zip(heads, rows, strict=True)
    ]


def pins(checked: Report, tables_now: Table) -> str:
    """A table for each tool that neither its definition nor its own table rules out. TOML has no lone surrogates."""
    server = server_of(checked.server)
    tables = {
        tool.name: f'[{table_name(server, tool.name)}]\ndigest = "{tool.digest}"\nblocked = false\n'
        for tool in checked.tools
        if tool.name
        and tool.digest
        and not tables_now.get(tool.name, {}).get("blocked")
        and all(each.code == "not_approved" for each in tool.findings)
        and not any("\ud800" <= char <= "\udfff" for char in tool.name)
    }
    return "\n".join(tables.values())
