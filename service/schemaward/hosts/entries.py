"""Puts one server's entry behind the proxy, and takes it out again. The entry itself holds all that undoing needs."""

import json
import re
import shutil
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from ..config.addresses import check_url
from ..config.kinds import SettingsError
from ..config.network import check_header_name

Entry = dict[str, Any]
_OURS = ["proxy", "--shared", "--name"]
# For a server whose PYTHONPATH would otherwise be the proxy's too.
_ISOLATED = ["-E", "-P", "-m", "schemaward"]
_FOLDER_FLAGS = ("--home", "--config-home", "--state-home")
_has_hash = re.compile(r".*-[0-9a-f]{8}").fullmatch
# A URL or a header may hold a secret, so it goes in the environment, where hosts expand variables too.
_URL, _HEADER, _TYPE = "SCHEMAWARD_URL", "SCHEMAWARD_HEADER_", "SCHEMAWARD_ENTRY_TYPE"
# The transport sets these itself, so they are kept only for undoing.
_UNSENT, _is_unsent = "SCHEMAWARD_ENTRY_HEADERS", re.compile(r"(?i)accept|content-type|mcp-protocol-version").fullmatch
_is_credential = re.compile(r"(?i)[^=]*(auth|key|token|secret|cookie)").match
_has_password = re.compile(r"[^/]*//[^/?#]*@").match
_VARIABLE = re.compile(r"\$\{[^}]*\}")
_HTTP_TYPES = ("http", "streamable-http", "streamableHttp", "streamable_http")
_REMOTE_KEYS = ("url", "headers", "http_headers", "env_http_headers", "bearer_token_env_var")
_OWN_LOGIN = ("oauth", "auth", "headersHelper", "http_headers_helper", "bearer_token", "scopes", "oauth_resource")
_MOVES_OUR_FILES = ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")


class CannotGuardError(Exception):
    pass


class Setup(NamedTuple):
    """`folders` has the user's own by their flags, and `needs_folders` says whether HOME fails to imply them."""

    program: str
    python: str
    folders: dict[str, str]
    needs_folders: bool
    is_codex: bool


def guarded_name(entry: Any) -> str | None:
    """The NAME of an entry that `guarded` wrote."""
    words = _words(entry) if is_proxied(entry) else []
    is_ours = words[:3] == _OURS and ("--" in words or _URL in words) and _has_hash(str(words[3]))
    return str(words[3]) if is_ours else None


def _words(entry: Entry) -> list[Any]:
    """The arguments that are for `schemaward`."""
    words: list[Any] = entry["args"]
    return words[len(_ISOLATED) :] if words[: len(_ISOLATED)] == _ISOLATED else words


def is_proxied(entry: Any) -> bool:
    """Whether by us or by hand."""
    if not isinstance(entry, dict) or not isinstance(words := entry.get("args"), list):
        return False
    names = [Path(str(each)).name for each in (entry.get("command"), *words)]
    return ("schemaward", "proxy") in pairwise(names)


def may_need_login(entry: Entry) -> bool:
    """For a guarded entry."""
    words = entry["args"]
    if "--" in words or "--bearer-env" in words or _has_password(str((entry.get("env") or {}).get(_URL))):
        return False
    return not any(flag == "--header-env" and _is_credential(value) for flag, value in pairwise(words))


def guarded(entry: Any, name: str, setup: Setup) -> Entry:
    if not isinstance(entry, dict) or not isinstance(env := entry.get("env") or {}, dict):
        raise CannotGuardError("its entry, or the env in it, is not an object")
    ours = _start_of_command(entry, name, setup)
    kind = entry.get("type", entry.get("transport"))
    if "command" in entry and "url" not in entry and kind in (None, "stdio"):
        return entry | ours | {"args": [*ours["args"], "--", *_command(entry)]}
    if isinstance(entry.get("url"), str) and "command" not in entry and kind in (None, "sse", *_HTTP_TYPES):
        return _guarded_remote(entry, env, ours, setup)
    raise CannotGuardError("it is neither a command over stdio nor a url over Streamable HTTP")


def renewed(entry: Entry, name: str, setup: Setup) -> Entry:
    """An entry that has a `guarded_name`, as `guarded` would write it now. It stays with its own installation."""
    rest = _words(entry)[len(_OURS) + 1 :]
    while rest[0] in _FOLDER_FLAGS:
        rest = rest[2:]
    ours = _start_of_command(entry, name, setup)
    if ours["args"][0] == entry["args"][0] and shutil.which(entry["command"]):
        ours["command"] = entry["command"]
    return entry | ours | {"args": [*ours["args"], *rest]}


def _start_of_command(entry: Entry, name: str, setup: Setup) -> Entry:
    """The proxy gets its server's environment, and must not be led astray by it."""
    variables = {
        str(each) for key in ("env", "env_vars") if isinstance(held := entry.get(key), dict | list) for each in held
    }
    needs_folders = setup.needs_folders or not variables.isdisjoint(_MOVES_OUR_FILES)
    flags = _FOLDER_FLAGS["HOME" not in variables :] if needs_folders else ()
    words = [*_OURS, name, *(each for flag in flags for each in (flag, setup.folders[flag]))]
    if entry.get("envFile") or any(each.startswith("PYTHON") for each in variables):
        return {"command": setup.python, "args": [*_ISOLATED, *words]}
    return {"command": setup.program, "args": words}


def unguarded(entry: Entry, original: Any, *, is_codex: bool) -> Entry:
    """For an entry that has a `guarded_name`. Only `original`, if it is known, tells an empty member from none."""
    kept = {key for key, value in original.items() if value in ([], {})} if isinstance(original, dict) else set()
    words = entry["args"]
    if "--" in words:
        command, *rest = words[words.index("--") + 1 :] or [""]
        return _without_empty(entry | {"command": command, "args": rest}, {"args"} - kept)
    env, headers, passed = dict(entry.get("env") or {}), {}, {}
    restored = {key: value for key, value in entry.items() if key not in ("command", "args")}
    restored["url"] = env.pop(_URL, "")
    if "type" in entry:
        restored["type"] = env.pop(_TYPE, "http")
    for flag, value in pairwise(words):
        if flag == "--bearer-env":
            restored["bearer_token_env_var"] = value
        elif flag == "--header-env":
            header, _, variable = value.partition("=")
            if variable in env:
                headers[header] = env.pop(variable)
            else:
                passed[header] = variable
    with suppress(ValueError, TypeError):
        headers |= json.loads(env.pop(_UNSENT, "{}"))
    restored |= {"env": env, "http_headers" if is_codex else "headers": headers, "env_http_headers": passed}
    optional = {"env", "env_vars", "headers", "http_headers", "env_http_headers"}
    return _without_empty(restored | {"env_vars": []}, optional - kept)


def _without_empty(entry: Entry, keys: set[str]) -> Entry:
    return {key: value for key, value in entry.items() if value or key not in keys}


def _command(entry: Entry) -> list[str]:
    command, words = entry["command"], entry.get("args") or []
    if not command or not isinstance(command, str) or not isinstance(words, list):
        raise CannotGuardError("its command is not a string, or its args are not a list")
    if re.search(r"\s", command) and not words and "${" not in command and not shutil.which(command):
        raise CannotGuardError("its command seems to hold arguments too; move those to args")
    return [command, *words]


def _guarded_remote(entry: Entry, env: dict[str, Any], ours: Entry, setup: Setup) -> Entry:
    url, kind = entry["url"], entry.get("type")
    if "sse" in (kind, entry.get("transport")) or (kind is None and url.partition("?")[0].rstrip("/").endswith("/sse")):
        raise CannotGuardError("it uses the old HTTP+SSE transport; give its Streamable HTTP address if it has one")
    if own := [key for key in _OWN_LOGIN if entry.get(key)]:
        raise CannotGuardError(f"the host logs in to it through `{own[0]}`, which the proxy cannot take over")
    headers = entry.get("http_headers" if setup.is_codex else "headers") or {}
    passed, bearer = entry.get("env_http_headers") or {}, entry.get("bearer_token_env_var")
    if not all(isinstance(each, dict) and all(isinstance(v, str) for v in each.values()) for each in (headers, passed)):
        raise CannotGuardError("its headers are not all strings")
    words, env = [*ours["args"], "--url-env", _URL, *_allow_http(url)], env | {_URL: url}
    if unsent := {header: value for header, value in headers.items() if _is_unsent(header)}:
        headers = {header: value for header, value in headers.items() if header not in unsent}
        env[_UNSENT] = json.dumps(unsent)
    if passed or not all(_VARIABLE.sub("", value).strip() for value in headers.values()):
        words.append("--skip-empty-headers")
    for number, (header, value) in enumerate(headers.items(), 1):
        words += ["--header-env", f"{_checked(header)}={_HEADER}{number}"]
        env[f"{_HEADER}{number}"] = value
    for header, variable in passed.items():
        words += ["--header-env", f"{_checked(header)}={variable}"]
    words += ["--bearer-env", bearer] if bearer else []
    env |= {_TYPE: kind} if kind not in (None, "http") else {}
    new = {key: value for key, value in entry.items() if key not in _REMOTE_KEYS} | ours | {"args": words, "env": env}
    # Codex gives a server only the variables that its entry names.
    new["env_vars"] = list(dict.fromkeys(filter(None, [*passed.values(), bearer])))
    return _without_empty(new | ({"type": "stdio"} if kind else {}), {"env_vars"})


def _allow_http(url: str) -> list[str]:
    """The user has chosen plain http already, where the address says so."""
    sample = _VARIABLE.sub("0", re.sub(r"^\$\{[^}]*:-([^}]*)\}", r"\1", url))
    for words in ([], ["--allow-http"]):
        try:
            check_url(sample, "url", allow_http=bool(words))
        except SettingsError:
            continue
        return words
    if url.startswith("${"):
        return []
    raise CannotGuardError("its url is not an http or https address")


def _checked(header: str) -> str:
    try:
        check_header_name(header, "a header")
    except SettingsError as error:
        raise CannotGuardError(str(error)) from None
    return header
