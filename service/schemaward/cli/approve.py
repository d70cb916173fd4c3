"""`schemaward approve`, and `schemaward reject`."""

import sys
from argparse import Namespace
from contextlib import closing

from ..api.calls import server_of
from ..config.accounts import own_account
from ..review.diffs import visible
from ..store import reviews, rulings
from ..store.opening import open_database
from .review import store_settings


def run(options: Namespace) -> int:
    ruling: rulings.Ruling = "approved" if options.command == "approve" else "rejected"
    status = 0
    with closing(open_database(store_settings(options), create=False)) as database:
        for server in reviews.servers(database, server_of(options.server)):
            try:
                titles, _, waiting = rulings.rule(database, ruling, server, options.tools, own_account(), options.seen)
            except reviews.NotReviewedError as error:
                reason = f"{error} {', '.join(map(visible, error.titles))}".rstrip()
                print(f"schemaward: {server}: {reason}; run `schemaward review`", file=sys.stderr)
                status = 1
                continue
            print(f"{server}: {ruling} the changes to {', '.join(map(visible, titles))}")
            if waiting:
                print(f"{server}: changes not yet approved: {waiting}; run `schemaward review` again")
    return status
