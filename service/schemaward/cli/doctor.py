"""`schemaward doctor`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from schemaward_inspect.text import shown

from ..api.errors import SchemawardError
from ..client.shared_service import failed_start, log_file, other_settings
from ..config.locations import shared_settings_file, shared_socket
from ..config.settings import shared_settings
from ..hosts.checkup import host_entries, logins, tools, weak_settings
from ..hosts.checkup.problem import Problem, command
from ..hosts.entries import proxy_name, remote_url, url_for_login
from ..hosts.files import HostFileError
from ..hosts.protection import Outcome, Protection, guarded_count, known_files, plan_for
from .tables import columns


class _File(NamedTuple):
    plan: Protection
    outcomes: list[Outcome]


def run(options: Namespace) -> int:
    files: list[_File] = []
    problems: list[Problem] = []
    for path in {each.resolve(): each for each in options.files or known_files()}.values():
        try:
            files.append(_File(plan := plan_for(path), plan.outcomes()))
            problems += host_entries.problems(*files[-1])
        except HostFileError as error:
            if options.files:
                raise
            problems.append(Problem("broken", shown(str(path), 300), str(error), "correct the file"))
    problems += _behind_the_proxy(files, only_these=bool(options.files))
    rows = [(plan.host.name, *guarded_count(outcomes), plan.file.path) for plan, outcomes in files]
    if options.json:
        keys = ("host", "guarded", "servers", "path")
        found = [dict(zip(keys, row, strict=True)) for row in rows]
        report = {"ok": not problems, "files": found, "problems": [each._asdict() for each in problems]}
        print(json.dumps(report, default=str))
    else:
        print("\n".join(_lines(rows, problems)))
    return 1 if problems else 0


def _behind_the_proxy(files: list[_File], *, only_these: bool) -> Iterator[Problem]:
    entries = [
        (name, entry, plan)
        for plan, _ in files
        for entry in plan.entries.values()
        if (name := proxy_name(entry, plan.host))
    ]
    names = {name: plan.file.path for name, _, plan in entries}
    yield from logins.problems(
        logins.Remote(url, name, not url_for_login(entry, plan.host))
        for name, entry, plan in entries
        if (url := remote_url(entry, plan.host))
    )
    title = shown(str(shared_settings_file()), 300)
    if message := other_settings():
        yield Problem("settings", title, f"it is not in force: {message}", f"remove {shown(str(shared_socket()), 300)}")
    try:
        settings = shared_settings()
        yield from weak_settings.problems(
            settings, names, command("protect", entries[0][2].file.path) if entries else None
        )
        for each in tools.problems(settings, log_file(), names):
            if not only_these or each.subject in names or each.kind == "settings":
                yield each
    except SchemawardError as error:
        yield Problem("broken", "the shared service", str(error), "correct that, or the service will not start")
    else:
        # A host may give it another environment than this one.
        if reason := failed_start():
            step = "correct that, and restart the host"
            yield Problem("broken", "the shared service", f"it did not start when it was last needed: {reason}", step)


def _lines(rows: list[tuple[str, int, int, Path]], problems: list[Problem]) -> Iterator[str]:
    cells = [(host, f"{guarded} of {servers}", shown(str(path), 300)) for host, guarded, servers, path in rows]
    yield from columns([("HOST", "GUARDED", "FILE"), *cells]) if rows else ["No host's configuration was read."]
    for each in problems:
        yield f"\n{each.kind}: {each.subject}: {each.message}\n  next: {each.next_step}"
    yield (
        "\n"
        + {0: "Nothing needs", 1: "1 thing needs"}.get(len(problems), f"{len(problems)} things need")
        + " attention."
    )
