"""Loads the login only when a server needs one, since the SDK is an extra and slow to load."""

import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from ..api.errors import NotRunError
from ..config.kinds import SettingsError
from ..telemetry.log import Log
from .endpoint import Endpoint
from .login_files import LoginFiles
from .trust import trust_for

if TYPE_CHECKING:
    from .login import LoginFlow

# Shows a URL in the user's browser, and returns without waiting for the user.
OpenUrl = Callable[[str], Awaitable[object]]


def has_login(endpoint: Endpoint) -> bool:
    """Whether to ask for a token before the first request."""
    return LoginFiles(endpoint.logins_folder, endpoint.url).has_login(endpoint.name)


def preload(endpoint: Endpoint) -> None:
    """The slow part of `login_for`, for a thread. That says what is wrong."""
    with suppress(ImportError, SettingsError):
        import_module(".login", __package__)
        trust_for(endpoint)


def login_for(endpoint: Endpoint, trust: ssl.SSLContext, log: Log, open_url: OpenUrl | None = None) -> "LoginFlow":
    try:
        from .login import LoginFlow
    except ImportError:
        LoginFiles(endpoint.logins_folder, endpoint.url).record_need(endpoint.name)
        raise NotRunError(f"{endpoint.origin} needs a login; install schemaward[login]") from None
    return LoginFlow(endpoint, trust, log, open_url)
