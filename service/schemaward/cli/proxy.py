"""`schemaward proxy`."""

import os

from ..api.errors import SchemawardError, ServerError
from ..launcher.launch import launch
from .loading import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace


def run(options: "Namespace") -> int:
    # The server gets the environment that the host gave, and only our own files follow these flags.
    environment = dict(os.environ)
    given = {"HOME": options.home, "XDG_CONFIG_HOME": options.config_home, "XDG_STATE_HOME": options.state_home}
    os.environ.update({name: folder for name, folder in given.items() if folder})
    try:
        if not (options.shared or options.socket):
            status: int = load("own_relay").run(options, environment)
            return status
        if options.config:
            load("bridging").own_settings(options)
        name = options.name or load("targets").default_name(options)
        return launch(options, name, environment, lambda: load("bridging").bridge_for(options))
    except SchemawardError as error:
        # `protect`'s user never types this command, so the host must be told.
        if os.isatty(0) or not (options.shared or isinstance(error, ServerError)):
            raise
        from ..api.calls import server_of
        from ..launcher.output import tell_doctor
        from ..launcher.requests import refuse_all

        if options.shared and options.name:
            tell_doctor(server_of(options.name), str(error))
        return refuse_all(str(error))
