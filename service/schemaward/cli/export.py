"""`schemaward export`."""

from argparse import Namespace
from contextlib import closing

from ..store import transfer
from ..store.opening import open_database
from .review import store_settings


def run(options: Namespace) -> int:
    with closing(open_database(store_settings(options), create=False)) as database:
        print(transfer.export(database))
    return 0
