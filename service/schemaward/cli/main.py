"""Loads only the command that was asked for, and runs it."""

import os
import sys

from ..api.errors import SchemawardError
from .entries import entry_options
from .loading import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


def main() -> "NoReturn":
    options = entry_options(sys.argv[1:]) or load("arguments").parse(sys.argv[1:])
    try:
        if sys.stdout:  # a service may be started with it closed
            sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        if options.command == "serve" and options.shared and not options.detach:  # hosts are waiting for it
            from ..pool.fork_server import ForkServer

            ForkServer.start_early()
        status = load("approve" if options.command == "reject" else options.command).run(options)
        print(end="", flush=True)
    except SchemawardError as error:
        print(f"schemaward: {error}", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 141
    sys.exit(status)
