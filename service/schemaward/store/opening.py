"""Opens the store that the settings name."""

from pathlib import Path

from ..config.kinds import SettingsError
from ..config.network import secret
from ..config.settings import Settings
from .database import Database
from .sqlite import Sqlite


def open_database(settings: Settings, *, create: bool) -> Database:
    if settings.state_dir:
        return Sqlite(Path(settings.state_dir), create=create)
    if not settings.state_url_env:
        raise SettingsError("the settings have no state_dir or state_url_env, so nothing has been recorded")
    url = secret(settings.state_url_env, "state_url_env")
    try:
        from .postgres import Postgres
    except ImportError:
        raise SettingsError("state_url_env: needs the postgres extra; pip install 'schemaward[postgres]'") from None
    return Postgres(url, create=create)
