"""Where a remote server is, and all that it is reached with. It loads no HTTP client."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ..config.addresses import origin_of
from ..config.locations import logins_folder
from ..config.network import Connection, Login, headers_from
from ..config.settings import table_name
from ..config.variables import FILE_VARIABLES, is_for_reaching


class Surroundings(NamedTuple):
    """Those of the process that a server is reached for."""

    environment: Mapping[str, str]
    folder: Path
    logins_folder: Path

    @classmethod
    def own(cls) -> "Surroundings":
        return cls(os.environ, Path(), logins_folder())

    def locate(self, path: str | Path) -> str:
        return str((self.folder / path).absolute())


class Endpoint(Struct, frozen=True):
    """Nothing else is read to reach the server, so one process can do that for many others. It holds secrets."""

    url: str
    headers: dict[str, str]
    # The only source of web proxies, certificate authorities and the client's secret.
    environment: Mapping[str, str]
    logins_folder: str
    # The NAME whose login this is, if one was given.
    name: str | None = None
    ca_file: str | None = None
    allow_http: bool = False
    login: Login | None = None

    @classmethod
    def of(cls, connection: Connection, name: str | None, around: Surroundings | None = None) -> "Endpoint":
        """Without `around`, as this process would reach it."""
        around = around or Surroundings.own()
        assert connection.url
        secret_variable = connection.login and connection.login.client_secret_env
        environment = {
            variable: around.locate(value) if variable in FILE_VARIABLES else value
            for variable, value in around.environment.items()
            if value and (is_for_reaching(variable) or variable == secret_variable)
        }
        return cls(
            connection.url,
            headers_from(connection.headers_env, f"{table_name(name or '')}.headers_env", around.environment),
            environment,
            around.locate(around.logins_folder),
            name,
            connection.ca_file and around.locate(connection.ca_file),
            connection.allow_http,
            connection.login,
        )

    @property
    def origin(self) -> str:
        """All that may be shown of the URL."""
        return origin_of(self.url)

    def __repr__(self) -> str:
        return f"<Endpoint {self.origin}>"


class Rejection(NamedTuple):
    """What a login needs of a server's HTTP answer."""

    status: int
    www_authenticate: str

    @property
    def asks_for_login(self) -> bool:
        return self.status == 401 or (self.status == 403 and "insufficient_scope" in self.www_authenticate)
