"""`schemaward review`."""

import asyncio
import json
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import partial

from ..api.calls import server_of
from ..config.accounts import own_account
from ..config.kinds import SettingsError
from ..config.policy import Policies
from ..config.settings import Settings, load_settings, shared_settings, table_name
from ..hosts.checkup import shared_names
from ..pool.pool import Pool, StartError
from ..review import page
from ..review.assessing import Assessments, assess, needs_workers
from ..review.diffs import visible
from ..review.entry import as_json
from ..store import history, replicas, reviews
from ..store.approvals import title_of
from ..store.database import Database, NoStoreError, StoreDownError
from ..store.opening import open_database
from ..store.reviews import Review
from ..telemetry.log import Log
from ..telemetry.metrics import Metrics

_TURN_ON = 'remove approval = "off" from the settings'
_ACTIONS = {
    "first_use": "first use of",
    "withdrawn": "withdrew the first use of",
    "lost": "gave no first use, since a store that was deleted had it",
}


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
            entries = history.load(rows) if options.history else []
        if why_behind:
            print(f"schemaward: this may be behind: {why_behind}", file=sys.stderr)
        if options.history:
            _print_history([each for each in entries if each.server in servers], as_json=options.json)
            return 0
        found = [reviews.review(database, each, everything=options.all) for each in servers]
        assessed = zip(found, asyncio.run(_assessed(found, settings, policies)), strict=True)
        if options.json:
            shown = [as_json(review, policies, each, everything=options.all) for review, each in assessed]
            print(json.dumps({"servers": shown, "may_be_behind": bool(why_behind)}))
            return 0
        if not is_on:
            print(f"approvals are off, so no change is recorded or held; {_TURN_ON}")
        elif not servers:
            print("no server has listed its tools yet")
        _show(database, list(assessed), policies, options)
        for server in settings.servers if is_on and not options.server else ():
            if server not in servers and not policies.has_approvals(server):
                print(f"{server}: approvals are off")
    for each in () if options.config else shared_names.problems(settings):
        if not options.server or set(each.subject.split(", ")).intersection(servers):
            print(f"{each.subject}: {each.message}")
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


async def _assessed(found: list[Review], settings: Settings, policies: Policies) -> list[Assessments]:
    """A review does not depend on workers, and says less without them."""
    async with AsyncExitStack() as stack:
        pool = None
        if any(map(needs_workers, found)):
            try:
                await (pool := Pool(1, settings.sandbox, settings.limits, Metrics(), Log(None), alone=True)).start()
                stack.push_async_callback(pool.close)
            except StartError as error:
                print(f"schemaward: no tool can be told to be frozen: {error}", file=sys.stderr)
                pool = None
        return [await assess(each, policies, pool) for each in found]


def _show(database: Database, found: list[tuple[Review, Assessments]], policies: Policies, options: Namespace) -> None:
    """Entries of one server in several hosts are reviewed together, if the same is approved for them."""
    twins = {} if options.all else _twins(database, [review for review, _ in found])
    for review, assessments in found:
        if any(review.server in each for each in twins.values()):
            continue
        names = [review.server, *twins.get(review.server, ())]
        is_on = policies.has_approvals(review.server)
        off = "" if is_on else " when it was last recorded; its approvals are off"
        lines = [f"{', '.join(names)}: {page.counts(review)}{off}", *page.change_lines(review, assessments)]
        lines += page.approved_lines(review) if options.all else ()
        if rejected := len(review.known.pending(with_rejected=True)) - len(review.changes):
            lines.append(f"  rejected, and still listed: {rejected}; see `schemaward review --all`")
        if review.changes:
            config = f"--config {visible(shlex.quote(str(options.config)))} " if options.config else ""
            # What was rejected must be named.
            titles = [each.title for each in review.changes] * any(each.is_rejected for each in review.changes)
            dashes = "-- " * any(each.startswith("-") for each in (review.server, *titles))
            words = f"--seen {review.id} {config}{dashes}{visible(shlex.join([','.join(names), *titles]))}"
            lines += [
                "",
                f"To approve this: schemaward approve {words}",
                f"To keep it unapproved: schemaward reject {words}",
            ]
            if any(each.state == "frozen" for each in assessments.values()):
                setting = f'set approval = "off" in [{table_name(review.server)}]'
                how = setting if options.config else f"schemaward protect --approval off --name {review.server}"
                lines.append(f"A frozen tool works, as it was approved. If you are editing this server yourself: {how}")
            lines.append("")
        # Only what has been written out counts as shown.
        print("\n".join(lines), flush=True)
        for name in names:
            reviews.remember(database, review._replace(server=name), own_account())


def _twins(database: Database, found: list[Review]) -> dict[str, list[str]]:
    """For a server with changes, its namesakes that have the same changes, or have yet to list any."""
    twins: dict[str, list[str]] = {}
    known = reviews.servers(database, None)
    for review in (each for each in found if each.changes):
        if (short := _short_name(review.server)) and not any(review.server in each for each in twins.values()):
            others = map(partial(reviews.review, database), (n for n in known if _short_name(n) == short))
            twins[review.server] = [
                other.server
                for other in others
                if other.server != review.server
                and reviews.bases(other.known) == reviews.bases(review.known)
                and (not other.changes or other.id == review.id)
            ]
    return twins


def _short_name(server: str) -> str | None:
    """Of a NAME that `protect` gave."""
    return (found := re.fullmatch(r"(.+)-[0-9a-f]{8}", server)) and found[1]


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
        is_removal = each.action in ("approved", "rejected") and not each.digests
        action = f"{each.action} the removal of" if is_removal else _ACTIONS.get(each.action, each.action)
        digests = "".join(f" {digest[:19]}" for digest in each.digests)
        by = f", by {each.account}" if each.account else ""
        print(visible(f"{line['time']} {each.server}: {action}{line['tool'] and ' '}{line['tool']}{digests}{by}"))
    if not entries:
        print("nothing has been approved or released yet")
