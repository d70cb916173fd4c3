"""Words a failed login in terms of our settings, where the SDK would advise about its own classes."""

import re

import httpx2
from mcp.client import oauth

from ..config.settings import table_name

_REGISTER = "register a client there, and set client_id, issuer and perhaps redirect_uri in {login}"
# By the SDK's reason: the problem, or None for its own words, and the cure.
_ADVICE: dict[str, tuple[str | None, str]] = {
    "pkce_not_advertised": (None, "if it does support S256 and lists no method, set assume_pkce = true in {login}"),
    "issuer_mismatch": (None, "if you trust the issuer that it names, set issuer to that in {login}"),
    "metadata_not_found": (None, "if you know the server's issuer, set issuer in {login}"),
    "resource_mismatch": ("the server's metadata is for another resource", "if that is right, set resource in {login}"),
    "registration_not_supported": ("the issuer does not register clients", _REGISTER),
    "registration_refused": ("the issuer refused to register a client", _REGISTER),
    "iss_not_advertised": ("the issuer does not name itself in its redirects", "set redirect_uri in {login}"),
    "scope_excluded": ("the server needs a scope that is not asked for", "add it to scopes in {login}"),
    "client_rejected": (None, "check client_id and client_secret_env in {login}"),
    "insecure_server_url": ("the issuer is plain http", "use https, or set allow_http = true in [{server}]"),
    "port_unavailable": (None, "free that port, or change redirect_uri in {login}"),
    "invalid_settings": ("redirect_uri is no loopback URL with a port", "correct it in {login}"),
    "store_failed": ("the stored logins cannot be read or written", "check logins-1 in the state folder"),
    "application_error": ("a step of it broke", "try again"),
}
# A sentence that has a keyword argument or a call in it.
_ABOUT_PYTHON = re.compile(r"\. [^.]*(\w=|\w\().*", re.DOTALL)


def explained(error: Exception, name: str | None) -> str:
    said = _ABOUT_PYTHON.sub("", str(error))
    is_plain = isinstance(error.__cause__, httpx2.RequestError | OSError | ValueError)
    cause = f" ({error.__cause__})" if is_plain else ""
    if not isinstance(error, oauth.OAuthError) or error.reason not in _ADVICE:
        return said + cause
    problem, cure = _ADVICE[error.reason]
    server = table_name(name or "NAME")
    return f"{problem or said}{cause}; {cure.format(login=f'[{server}.login]', server=server)}"
