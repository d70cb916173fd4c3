"""`schemaward approve`."""

import sys
from argparse import Namespace
from contextlib import closing

from ..api.calls import server_of
from ..config.accounts import own_account
from ..store import reviews
from ..store.opening import open_database
from .diffs import visible
from .review import store_settings


def run(options: Namespace) -> int:
    with closing(open_database(store_settings(options), create=False)) as database:
        (server,) = reviews.servers(database, server_of(options.server))
        try:
            approved, waiting = reviews.approve(database, server, options.tools, own_account(), options.seen)
        except reviews.NotReviewedError as error:
            reason = f"{error} {', '.join(map(visible, error.titles))}".rstrip()
            print(f"schemaward: {server}: {reason}; run `schemaward review`", file=sys.stderr)
            return 1
    print(f"{server}: approved the changes to {', '.join(map(visible, approved))}")
    if waiting:
        print(f"{server}: changes not yet approved: {waiting}; run `schemaward review` again")
    return 0
