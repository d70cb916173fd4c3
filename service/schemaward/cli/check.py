"""`schemaward check`."""

import asyncio
import json
import shutil
import sys
import threading
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import NoReturn, get_args

from msgspec.structs import replace
from tqdm import tqdm

from schemaward_inspect.findings import AdviceCode, Finding, WarningCode
from schemaward_inspect.text import quoted, shown

from ..api.answers import Decision, Report, reason_of, to_json
from ..api.calls import Asker, Call, Party, server_of
from ..api.errors import SchemawardError, ServerError
from ..config.kinds import Table
from ..config.settings import Settings, load_settings, table_name
from ..gate.gate import Gate
from ..relay.lister import list_live
from ..review.comparing import Difference, differences
from ..telemetry.log import Log
from . import junit, tables
from .runtime import run_with_workers
from .saved_listing import NotAListingError, read_listing
from .targets import connected, default_name, endpoint_for, name_from, settings_for_target

_BACKED_OFF_S = 300
_MORE_PAGES = Finding(
    "next_cursor", "/nextCursor", "the last page has a nextCursor, so the server has more tools than were checked"
)
_EMPTY = Finding("empty_listing", "/tools", "the listing has no tools; the server may need a login or a setting")
_PIN_GONE, _WITHHELD = "pinned_tool_gone", "text_refused"
_BREAKS = {"breaking", "removed"}
_IGNORABLE = sorted(
    {*get_args(WarningCode), *get_args(AdviceCode), _MORE_PAGES.code, _EMPTY.code, _PIN_GONE, _WITHHELD}
)


def run(options: Namespace) -> int:
    for code in options.ignore:
        if code not in _IGNORABLE:
            raise SchemawardError(f"--ignore takes a warning or advice, not {quoted(code)}: {', '.join(_IGNORABLE)}")
    return run_with_workers(partial(_check, options), None)


async def _check(options: Namespace, log: Log) -> int:
    tqdm.set_lock(threading.RLock())  # its default is a named semaphore, which starts a helper process
    listings: list[junit.Checked] = []
    sources = options.files or [None]
    settings = load_settings(options.config) if options.files else settings_for_target(options)
    settings = _advising(settings, portable=options.portable)
    # Looking at a server must not count as its first use.
    async with Gate(replace(settings, state_dir=None, state_url_env=None), log, alone=True) as gate:
        with tqdm(unit=" tools", total=0, delay=1, leave=False, disable=None) as bar:
            gate.ingest.progress = partial(_advance, bar)
            baseline = options.baseline and await _answer(
                gate, shown(options.baseline, 300), options.baseline, options, settings
            )
            if baseline and isinstance(baseline.answer, Decision):
                raise SchemawardError(f"--baseline {baseline.title}: {reason_of(baseline.answer)}")
            for number, source in enumerate(sources, 1):
                bar.set_description(f"listing {number} of {len(sources)}", refresh=False)
                title = shown(
                    source or " ".join(options.server_command or [endpoint_for(options, settings).origin]), 300
                )
                checked = await _answer(gate, title, source, options, settings)
                answer, notes = checked.answer, checked.notes
                if baseline and isinstance(answer, Report):
                    checked = checked._replace(
                        changes=await _changes(gate, baseline, checked, server_of(answer.server))
                    )
                    notes += (
                        Finding(e.code, "", f"in the baseline, {e.message}")
                        for e in baseline.notes
                        if e in (_EMPTY, _MORE_PAGES)
                    )
                gone, remarks = _unmatched(answer, settings, gate) if isinstance(answer, Report) else ([], [])
                listings.append(checked._replace(notes=notes + gone))
                with tqdm.external_write_mode():
                    _show(checked, options.form, settings)
                    for remark in [*(f"warning: {each.message} ({each.code})" for each in notes + gone), *remarks]:
                        print(f"schemaward: {title}: {remark}", file=sys.stderr)
    reports = [each.answer for each in listings if isinstance(each.answer, Report)]
    tools = [tool for report in reports for tool in report.tools]
    failing = set(_IGNORABLE if options.strict else ()) - set(options.ignore)
    failing |= _BREAKS | ({"unknown"} if options.strict else set())
    if options.form == "junit":
        sys.stdout.buffer.write(junit.document(listings, failing))
    elif len(reports) > 1 and options.form is None:
        print(tables.summary(f"{len(reports)} listings", tools))
    if len(reports) < len(sources):
        return 2
    warnings = [each for tool in tools for each in tool.warnings + tool.advice]
    warnings += [each for listing in listings for each in listing.notes]
    if failed := sorted(failing.intersection(each.code for each in warnings)):
        print(f"schemaward: --strict fails on {', '.join(failed)}", file=sys.stderr)
    breaks = [each for listing in listings for each in listing.changes or () if each.verdict in failing]
    return 1 if failed or breaks or not all(tool.available for tool in tools) else 0


def _advising(settings: Settings, *, portable: bool) -> Settings:
    """A report has the advice `not_portable` wherever `shown_schemas` is "portable", so only the flag may set it."""

    def adjusted(table: Table) -> Table:
        if portable or table.get("shown_schemas") == "portable":
            table = table | {"shown_schemas": "portable" if portable else "safe"}
        return table | {"tools": each_adjusted(table["tools"])} if "tools" in table else table

    def each_adjusted(tables: Table) -> Table:
        return {name: adjusted(table) for name, table in tables.items()}

    return replace(settings, policy=adjusted(settings.policy), servers=each_adjusted(settings.servers))


def _advance(bar: "tqdm[NoReturn]", found: int, done: int) -> None:
    bar.total = (bar.total or 0) + found
    bar.update(done)


async def _changes(gate: Gate, old: junit.Checked, new: junit.Checked, server: str) -> list[Difference]:
    before, after = ({e.name: e for e in reversed(side.definitions) if e.name is not None} for side in (old, new))
    same = {
        name
        for name in before.keys() & after.keys()
        if (before[name].inspected.digest or before[name].text) == (after[name].inspected.digest or after[name].text)
    }
    texts = ({name: each.text for name, each in reversed(side.items()) if name not in same} for side in (before, after))
    return await differences(gate.pool, gate.availability.policies, server, *texts)


async def _answer(gate: Gate, title: str, file: str | None, options: Namespace, settings: Settings) -> junit.Checked:
    limits = gate.pool.limits
    file_name = None if file is None else "stdin" if file == "-" else name_from(Path(file).stem)
    call = Call("listing", Asker(options.name or file_name or default_name(options)))
    notes: list[Finding] = []
    try:
        if file is None:
            async with connected(options, settings, gate.account(Party(call.server)), gate.log) as server:
                body, refused = await list_live(server, gate, call.label)
            notes += (
                Finding(_WITHHELD, "", f"hosts do not get {quoted(each.name)}: {each.findings[0].message}")
                for each in refused
            )
        else:
            with Path(file).open("rb") if file != "-" else open(0, "rb", closefd=False) as stream:
                # UTF-32 takes up to four times the room. Whatever is cut short here is still over the limit.
                body, has_more_pages = read_listing(stream.read(4 * limits.list_bytes + 8))
            notes += [_MORE_PAGES] * has_more_pages
    except (OSError, ServerError, NotAListingError) as error:
        hint = "; to check a server's command, put -- before it" if file and shutil.which(file) else ""
        reason = (getattr(error, "strerror", None) or str(error)) + hint
        return junit.Checked(title, gate.decisions.refuse(call, "malformed", reason), notes)
    for _ in range(_BACKED_OFF_S):
        if not isinstance(answer := await gate.put_tools(call.asker, body), Decision) or answer.verdict != "busy":
            break
        await asyncio.sleep(1)
    definitions = gate.registry.labels[call.label].tools if isinstance(answer, Report) else ()
    if isinstance(answer, Report):
        notes += gate.unmatched_rules(call.label, with_policy=True) + [_EMPTY] * (not definitions)
    gate.registry.forget(call.label)
    return junit.Checked(title, answer, notes, definitions)


def _unmatched(report: Report, settings: Settings, gate: Gate) -> tuple[list[Finding], list[str]]:
    """What the settings name in vain: a warning for each tool with a pin or a rule, and a remark for the rest."""
    server, policies = server_of(report.server), gate.availability.policies
    gone, remarks = [], []
    if settings.servers and server not in settings.servers:
        remarks.append(f"the settings have no [{table_name(server)}]; see --name")
    for name in policies.unmatched(server, {tool.name for tool in report.tools}):
        if (policy := policies.of(server, name)).digest and not policy.blocked:
            gone.append(Finding(_PIN_GONE, "", f"the settings pin {quoted(name)}, which is not listed"))
        elif settings.servers[server].get("tools", {}).get(name, {}).keys() & {"rules", "confirm"}:
            gone.append(
                Finding("unmatched_rule", "", f"the settings have rules for {quoted(name)}, which is not listed")
            )
        else:
            remarks.append(f"the settings name {quoted(name)}, which is not listed")
    return gone, remarks


def _show(checked: junit.Checked, form: str | None, settings: Settings) -> None:
    title, answer, _, definitions, changes = checked
    if form == "json":
        report = json.loads(to_json(answer))
        if isinstance(answer, Report):  # one that cannot be read has no digest, and only its name is kept
            report["definitions"] = [
                json.loads(e.text) if e.inspected.digest else {"name": e.name} for e in definitions
            ]
        report |= {} if changes is None else {"changes": [each.as_json() for each in changes]}
        print(json.dumps(report, separators=(",", ":")))
    if isinstance(answer, Decision):
        print(f"schemaward: {title}: {reason_of(answer)}", file=sys.stderr)
    elif form == "pins":
        print(tables.pins(answer, settings.servers.get(server_of(answer.server), {}).get("tools", {})))
        if not all(tool.available for tool in answer.tools):
            print(f"schemaward: {tables.summary(title, answer.tools)}; leave --pins out to see why", file=sys.stderr)
    elif form is None:
        print(tables.report(title, answer), *([] if changes is None else [tables.changes(changes)]), sep="\n")
    sys.stdout.flush()
