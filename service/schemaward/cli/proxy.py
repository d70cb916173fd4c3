"""`schemaward proxy`."""

import os
import signal

from ..config.locations import shared_settings_file
from ..launcher.launch import launch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace


def run(options: "Namespace") -> int:
    # The server gets the environment that the host gave, and only our own files follow these flags.
    environment = dict(os.environ)
    given = {"HOME": options.home, "XDG_CONFIG_HOME": options.config_home, "XDG_STATE_HOME": options.state_home}
    os.environ.update({name: str(folder) for name, folder in given.items() if folder})
    child = None
    # With other settings, the proxy has limits of its own.
    if options.shared and options.config in (None, shared_settings_file()):
        outcome = launch(options, options.name or _default_name(options), environment)
        if isinstance(outcome, int):
            return outcome
        child = outcome
    from .main import load

    try:
        status: int = load("own_relay").run(options, environment, child)
    finally:
        if child:
            child.signal(signal.SIGKILL)
    return status


def _default_name(options: "Namespace") -> str:
    from .targets import default_name

    return default_name(options)
