"""`schemaward import`."""

import sys
from argparse import Namespace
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
    counts = f"{len(document.servers)} servers, {len(document.history)} entries of history"
    print(f"imported {counts} and {len(document.quarantines)} quarantines into {database.name}")
    return 0
