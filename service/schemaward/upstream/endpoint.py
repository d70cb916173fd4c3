"""Where a remote server is, and the credentials that are for it alone. It loads no HTTP client."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from ..config.addresses import origin_of
from ..config.locations import logins_folder
from ..config.network import Connection, Login, headers_from


class Endpoint(NamedTuple):
    url: str
    headers: dict[str, str]
    ca_file: str | None = None
    allow_http: bool = False
    login: Login | None = None

    @classmethod
    def of(cls, connection: Connection, where: str) -> "Endpoint":
        assert connection.url
        headers = headers_from(connection.headers_env, f"{where}.headers_env")
        return cls(connection.url, headers, connection.ca_file, connection.allow_http, connection.login)

    @property
    def origin(self) -> str:
        """All that may be shown of the URL."""
        return origin_of(self.url)

    def login_file(self, suffix: str) -> Path:
        return logins_folder() / f"{hashlib.sha256(self.url.encode()).hexdigest()[:32]}.{suffix}"
