"""`schemaward import`."""

import sys
from argparse import Namespace
from collections.abc import Sized
from contextlib import closing
from pathlib import Path

from schemaward_inspect.text import shown

from ..api.errors import SchemawardError
from ..store import transfer
from ..store.opening import open_database
from .review import store_settings


def run(options: Namespace) -> int:
    settings = store_settings(options)
    try:
        document = transfer.parse(sys.stdin.buffer.read() if options.file == "-" else Path(options.file).read_bytes())
    except (OSError, SchemawardError) as error:
        raise SchemawardError(f"{shown(options.file, 300)}: {getattr(error, 'strerror', error)}") from None
    with closing(open_database(settings, create=True)) as database:
        transfer.fill(database, document)
    servers = _counted(document.servers, "server", "servers")
    entries = _counted(document.history, "entry", "entries")
    quarantines = _counted(document.quarantines, "quarantine", "quarantines")
    print(f"imported {servers}, {entries} of history and {quarantines} into {database.name}")
    return 0


def _counted(things: Sized, one: str, several: str) -> str:
    return f"{len(things)} {one if len(things) == 1 else several}"
