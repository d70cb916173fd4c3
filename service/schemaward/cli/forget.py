"""`schemaward forget`."""

from argparse import Namespace
from contextlib import closing

from ..api.calls import server_of
from ..config.accounts import own_account
from ..store import reviews, rulings
from ..store.opening import open_database
from ..store.roll import Roll
from .review import store_settings


def run(options: Namespace) -> int:
    lost = Roll(settings := store_settings(options)).earlier
    with closing(open_database(settings, create=bool(lost))) as database:
        for server in reviews.servers(database, server_of(options.server), lost):
            rulings.forget(database, server, own_account())
            print(f"{server}: forgotten, but for its history. Whatever it lists next is its first use.")
    return 0
