"""`schemaward doctor`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from schemaward_inspect.text import shown

from ..api.errors import SchemawardError
from ..config.locations import log_file
from ..config.settings import shared_settings
from ..hosts.checkup import host_entries, logins, service, shared_names, tools, weak_settings
from ..hosts.checkup.problem import Problem, command
from ..hosts.entries import command_line, proxy_name, remote_url, url_for_login
from ..hosts.files import HostFileError
from ..hosts.known import HOSTS
from ..hosts.names import Names
from ..hosts.protection import Outcome, Protection, guarded_count, known_files, plan_for
from .arguments import fault_in
from .tables import columns

_UNSEEN = (
    "It cannot see servers that are given on a host's command line, by an account's connectors or an editor's "
    "extensions, or in projects other than this folder's and those that you have protected."
)


class _File(NamedTuple):
    plan: Protection
    outcomes: list[Outcome]


def run(options: Namespace) -> int:
    files: list[_File] = []
    problems: list[Problem] = []
    known, names = known_files(), Names()
    for path in {each.resolve(): each for each in options.files or known}.values():
        try:
            files.append(_File(plan := plan_for(path, (), names), plan.outcomes()))
            problems += host_entries.problems(plan, files[-1].outcomes, [path, *known])
            problems += _refused_commands(files[-1])
        except HostFileError as error:
            if options.files:
                raise
            problems.append(Problem("broken", shown(str(path), 300), str(error), "correct the file"))
    for host in HOSTS:
        if not options.files or host.name in (each.plan.host.name for each in files):
            problems += host_entries.plugin_problems(host)
    problems += _behind_the_proxy(files, only_these=bool(options.files))
    notes, problems = ([each for each in problems if (each.kind == "note") == wanted] for wanted in (True, False))
    rows = [(plan.host.name, *guarded_count(plan, outcomes), plan.file.path) for plan, outcomes in files]
    if options.json:
        keys = ("host", "guarded", "servers", "path")
        found = [dict(zip(keys, row, strict=True)) for row in rows]
        report = {"ok": not problems, "files": found, "problems": [each._asdict() for each in problems]}
        print(json.dumps(report | {"notes": [each._asdict() for each in notes], "unseen": _UNSEEN}, default=str))
    else:
        print("\n".join(_lines(rows, notes, problems)))
    return 1 if problems else 0


def _refused_commands(file: _File) -> Iterator[Problem]:
    for each in file.outcomes:
        words = command_line(file.plan.entries.get(each.where), file.plan.host)
        if words and each.state != "damaged" and (fault := fault_in(words)):
            subject = f"{each.title} in {shown(str(file.plan.file.path), 300)}"
            yield Problem("broken", subject, f"its proxy will not start: {shown(fault, 300)}", "correct the entry")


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
    try:
        settings = shared_settings()
        yield from weak_settings.problems(
            settings, names, command("protect", entries[0][2].file.path) if entries else None
        )
        found, live = service.examine(settings)
        yield from found
        for each in (*tools.problems(settings, log_file(), names, live), *shared_names.problems(settings)):
            if not only_these or names.keys() & each.subject.split(", ") or each.kind == "settings":
                yield each
    except SchemawardError as error:
        yield Problem("broken", service.SUBJECT, str(error), "correct that, or the service will not start")


def _lines(rows: list[tuple[str, int, int, Path]], notes: list[Problem], problems: list[Problem]) -> Iterator[str]:
    cells = [(host, f"{guarded} of {servers}", shown(str(path), 300)) for host, guarded, servers, path in rows]
    yield from columns([("HOST", "GUARDED", "FILE"), *cells]) if rows else ["No host's configuration was read."]
    for each in (*notes, *problems):
        yield f"\n{each.kind}: {each.subject}: {each.message}\n  next: {each.next_step}"
    yield (
        "\n"
        + {0: "Nothing needs", 1: "1 thing needs"}.get(len(problems), f"{len(problems)} things need")
        + f" attention, of what `doctor` can see.\n{_UNSEEN}"
    )
