"""`schemaward review`."""

import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime

from ..api.calls import server_of
from ..config.accounts import own_account
from ..config.kinds import SettingsError
from ..config.policy import Policies
from ..config.settings import Settings, load_settings, shared_settings
from ..store import history, replicas, reviews
from ..store.approvals import Change, title_of
from ..store.database import Database, NoStoreError, StoreDownError
from ..store.opening import open_database
from ..store.reviews import Review
from .diffs import compared, definition_diff, visible
from .diffs_summary import riskiest_first

_TURN_ON = 'run `schemaward protect`, or in your own settings set approval = "watch" or "first_use" in [policy]'
_ACTIONS = {"first_use": "first use of", "withdrawn": "withdrew the first use of"}


def store_settings(options: Namespace) -> Settings:
    return load_settings(options.config) if options.config else shared_settings()


def run(options: Namespace) -> int:
    settings = store_settings(options)
    policies = Policies(settings, {})
    is_on = any(map(policies.has_approvals, ["", *settings.servers]))
    with _opened(settings, is_on) as database:
        servers = reviews.servers(database, options.server and server_of(options.server))
        with database.transaction(writes=False) as rows:
            why_behind = replicas.why_behind(rows)
            entries = history.load(rows, options.server and servers[0]) if options.history else []
        if why_behind:
            print(f"schemaward: this may be behind: {why_behind}", file=sys.stderr)
        if options.history:
            _print_history(entries, as_json=options.json)
        elif options.json:
            found = [_as_json(reviews.review(database, each), policies) for each in servers]
            print(json.dumps({"servers": found, "may_be_behind": bool(why_behind)}))
        else:
            if not is_on:
                print(f"approvals are off, so no change is recorded or held; {_TURN_ON}")
            elif not servers:
                print("no server has listed its tools yet")
            for server in servers:
                review = reviews.review(database, server)
                _print_review(review, policies.has_approvals(server), options)
                # Only what has been written out counts as shown.
                sys.stdout.flush()
                reviews.remember(database, review, own_account())
            for server in settings.servers if is_on and not options.server else ():
                if server not in servers and not policies.has_approvals(server):
                    print(f"{server}: approvals are off")
    return 0


@contextmanager
def _opened(settings: Settings, is_on: bool) -> Iterator[Database]:
    if not settings.has_store:
        raise SettingsError("approvals are off: the settings have no state_dir or state_url_env to record them in")
    try:
        with closing(open_database(settings, create=False)) as database:
            yield database
    except NoStoreError as error:
        raise error if is_on else SettingsError(f"approvals are off, so nothing is recorded; {_TURN_ON}") from None
    except StoreDownError as error:
        meanwhile = "services hold what is new meanwhile, and a review may be behind until they reach it again"
        raise StoreDownError(f"{error}; {meanwhile}") from None


def _print_review(review: Review, is_on: bool, options: Namespace) -> None:
    changes = riskiest_first(review.changes, review.texts)
    counts = [(word, sum(each.change == word for each in review.changes)) for word in ("added", "changed", "removed")]
    summary = ", ".join(f"{count} {word}" for word, count in counts if count) or "no changes"
    print(f"{review.server}: {summary}" + ("" if is_on else " when it was last recorded; its approvals are off"))
    for change, aspects in changes:
        print(f"  {_heading(change)}: {'; '.join(aspects)}")
    for change, _ in changes:
        print(f"\n{_heading(change)}")
        pairs = compared(change, review.texts)
        for number, (before, after) in enumerate(pairs, 1):
            if len(pairs) > 1:
                print(f"  definition {number} of {len(pairs)}; approving takes them all:")
            print("\n".join(f"  {line}" for line in definition_diff(before, after)))
        if set(change.before) & set(change.after):
            print("  An approved definition is still listed too, as by an older session, and will stay approved.")
    if changes:
        config = f"--config {visible(shlex.quote(str(options.config)))} " if options.config else ""
        dashes = "-- " * review.server.startswith("-")
        print(f"\nTo approve this: schemaward approve --seen {review.id} {config}{dashes}{review.server}\n")


def _heading(change: Change) -> str:
    return f"{change.change} {visible(change.title)}" + (" (held)" if change.held else "")


def _as_json(review: Review, policies: Policies) -> dict[str, object]:
    def definitions(digests: list[str]) -> dict[str, object]:
        return {digest: json.loads(review.texts[digest]) for digest in digests}

    changes = [
        {"tool": each.title, "kind": each.kind, "change": each.change, "held": each.held, "summary": aspects}
        | {"before": definitions(each.before), "after": definitions(each.after)}
        for each, aspects in riskiest_first(review.changes, review.texts)
    ]
    is_on = policies.has_approvals(review.server)
    return {"server": review.server, "seen": review.id, "approvals_on": is_on, "changes": changes}


def _print_history(entries: list[history.Entry], *, as_json: bool) -> None:
    lines = [
        {"time": datetime.fromtimestamp(each.made_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), "id": each.id}
        | {"server": each.server, "action": each.action, "tool": title_of(each.kind, each.name), "kind": each.kind}
        | {"digests": each.digests, "account": each.account or None, "seen": each.review or None}
        for each in entries
    ]
    if as_json:
        print(json.dumps({"history": lines}))
        return
    for each, line in zip(entries, lines, strict=True):
        is_removal = each.action == "approved" and not each.digests
        action = "approved the removal of" if is_removal else _ACTIONS.get(each.action, each.action)
        digests = "".join(f" {digest[:19]}" for digest in each.digests)
        by = f", by {each.account}" if each.account else ""
        print(visible(f"{line['time']} {each.server}: {action} {line['tool']}{digests}{by}"))
    if not entries:
        print("nothing has been approved or released yet")
