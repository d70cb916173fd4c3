"""Which certificate authorities a request trusts, by an endpoint's own environment."""

import ssl
from contextlib import suppress
from functools import cache

from schemaward_inspect.text import shown

from ..config.authorities import as_hosts_check
from ..config.kinds import SettingsError
from ..config.variables import HOSTS_CA_VARIABLES
from .endpoint import Endpoint


def trust_for(endpoint: Endpoint) -> ssl.SSLContext:
    environment = endpoint.environment
    key = "ca_file" if endpoint.ca_file else "SSL_CERT_FILE"
    extras = [] if endpoint.ca_file else [environment[each] for each in HOSTS_CA_VARIABLES if each in environment]
    if file := endpoint.ca_file or environment.get(key):
        try:
            trust = ssl.create_default_context(cafile=file)
        except OSError as error:
            raise SettingsError(f"{key}: {shown(file, 300)}: {error.strerror}") from None
    elif folder := environment.get("SSL_CERT_DIR"):
        trust = ssl.create_default_context(capath=folder)
    else:
        trust = _system_trust() if extras else _shared_system_trust()
    for extra in extras:
        with suppress(OSError):  # Node goes on without it too
            trust.load_verify_locations(extra)
    return as_hosts_check(trust)


def _system_trust() -> ssl.SSLContext:
    # Unlike the standard library, it can ignore this process's SSL_CERT_FILE. It is slow to load.
    import httpx2

    return httpx2.create_ssl_context(trust_env=False)


_shared_system_trust = cache(_system_trust)
