"""How a gateway's `command` is confined."""

import os
import tempfile
from functools import cache
from pathlib import Path

from ...config.kinds import SettingsError
from ...config.network import Connection
from ...config.settings import Settings, table_name
from ...confine.confinement import NO_LANDLOCK
from ...confine.grants import CannotConfineError, Grants, Wanted
from ...confine.kernel import abi
from ...telemetry.log import Log


def confinement_of(name: str, connection: Connection, settings: Settings, log: Log) -> Wanted | None:
    """Raises SettingsError for a command that cannot be confined as its table says."""
    if not connection.command or connection.confine is False:
        return None
    if not abi():
        if connection.confine or not connection.network:
            raise SettingsError(f"{table_name(name)}.confine: {NO_LANDLOCK}")
        log("warning", "server_unconfined", server=name, message=NO_LANDLOCK)
        return None
    wanted = Wanted(name, connection.allow, connection.allow_read, connection.env)
    wanted.network, wanted.reads_folder = connection.network, False
    wanted.secrets = [*filter(None, (settings.file, settings.state_dir, settings.listen.key_file))]
    wanted.homes = _homes(f"{settings.state_dir}/homes-1" if settings.state_dir else wanted.homes)
    try:
        grants = Grants(
            connection.command, {"PATH": os.environ.get("PATH", "")} | connection.env, wanted, str(Path.cwd())
        )
    except CannotConfineError as error:
        raise SettingsError(f"{table_name(name)}: it cannot be confined: {error}. Or set confine = false") from None
    for note in grants.notes:
        log("warning", "confinement", server=name, message=note)
    return wanted


@cache
def _homes(usual: str) -> str:
    """A gateway may have no lasting folder that it can write, as in a container."""
    nearest = next(each for each in (Path(usual), *Path(usual).parents) if each.exists())
    return usual if os.access(nearest, os.W_OK) else tempfile.mkdtemp(prefix="schemaward-homes-")
