"""Loads only the command that was asked for, and runs it."""

import gc
import os
import sys
from importlib import import_module
from types import ModuleType

from ..api.errors import SchemawardError
from .entries import entry_options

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
        status = load(options.command).run(options)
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


def load(name: str) -> ModuleType:
    """Modules are no garbage, and searching them for it, as they load and again at the exit, is slow."""
    gc.disable()
    module = import_module(f"{__package__}.{name}")
    gc.freeze()
    gc.enable()
    return module
