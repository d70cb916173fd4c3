"""`schemaward approve`."""

import sys
from argparse import Namespace

from ..api.calls import server_of
from ..store import approvals
from .diffs import visible
from .review import open_store


def run(options: Namespace) -> int:
    with open_store(options) as database:
        server = approvals.server_meant(database, server_of(options.server))
        approved, unreviewed = approvals.approve(database, server, options.tools)
        waiting = approvals.standing(database, server).unreviewed
    if not approved:
        what = ", ".join(map(visible, unreviewed)) or "this server"
        print(
            f"schemaward: {server}: the last review showed no change to {what}; run `schemaward review`",
            file=sys.stderr,
        )
        return 1
    print(f"{server}: approved the changes to {', '.join(map(visible, approved))}")
    if waiting:
        print(f"{server}: changes not yet approved: {waiting}; run `schemaward review` again")
    return 0
