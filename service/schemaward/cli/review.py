"""`schemaward review`."""

import json
import shlex
import sys
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from ..api.calls import server_of
from ..config.kinds import SettingsError
from ..config.settings import load_settings, shared_settings
from ..store import approvals
from ..store.approvals import Change
from ..store.database import Database
from .diffs import definition_diff, visible


def open_store(options: Namespace) -> closing[Database]:
    settings = load_settings(options.config) if options.config else shared_settings()
    if not settings.state_dir:
        raise SettingsError("the settings have no state_dir, so nothing has been recorded")
    return closing(Database(Path(settings.state_dir), create=False))


def run(options: Namespace) -> int:
    with open_store(options) as database:
        found = approvals.review(
            database, options.server and approvals.server_meant(database, server_of(options.server))
        )
        if options.json:
            servers = [
                {"server": server, "changes": [_as_json(each, texts) for each in changes]}
                for server, (changes, texts) in found.items()
            ]
            print(json.dumps({"servers": servers}))
            return 0
        config = f"--config {visible(shlex.quote(str(options.config)))} " if options.config else ""
        for server, (changes, texts) in found.items():
            print(f"{server}: {_summary(changes)}")
            for change in changes:
                print(f"\n{change.kind} {visible(change.tool)}" + (" (held)" if change.held else ""))
                before = texts[change.before[0]] if change.before else None
                for after in [texts[each] for each in change.after if each not in change.before] or [b""]:
                    print("\n".join(f"  {line}" for line in definition_diff(before, after)))
            if changes:
                dashes = "-- " * server.startswith("-")
                print(f"\nTo approve this: schemaward approve {config}{dashes}{server} [TOOL...]\n")
            # Only what has been written out counts as shown.
            sys.stdout.flush()
            approvals.remember(database, server, changes, texts)
    if not found:
        print("no server has listed its tools yet")
    return 0


def _summary(changes: list[Change]) -> str:
    counts = ((kind, sum(each.kind == kind for each in changes)) for kind in ("added", "changed", "removed"))
    return ", ".join(f"{count} {kind}" for kind, count in counts if count) or "no changes"


def _as_json(change: Change, texts: dict[str, bytes]) -> dict[str, object]:
    before, after = ({digest: json.loads(texts[digest]) for digest in side} for side in (change.before, change.after))
    return {"tool": change.tool, "change": change.kind, "held": change.held, "before": before, "after": after}
