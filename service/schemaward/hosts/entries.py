"""Puts one server's entry behind the proxy, and takes it out again. The entry itself holds all that undoing needs."""

import json
import os
import re
import shutil
import sys
import sysconfig
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from schemaward_inspect.text import quoted

from ..config.addresses import check_url
from ..config.kinds import SettingsError
from ..config.network import check_header_name
from .known import Host
from .places import at

Entry = dict[str, Any]
_OURS = ["proxy", "--shared", "--name"]
_START = ["-I", "-S", str(Path(__file__).parents[1] / "cli/start.py")]
# These would put an entry under other rules than the user's own.
_OTHER_RULES = ("--config", "--socket")
_FOLDER_FLAGS = ("--home", "--config-home", "--state-home")
_has_hash = re.compile(r".*-[0-9a-f]{8}").fullmatch
# A URL or a header may hold a secret, so it goes in the environment, where hosts expand variables too.
_URL, _HEADER, _TYPE = "SCHEMAWARD_URL", "SCHEMAWARD_HEADER_", "SCHEMAWARD_ENTRY_TYPE"
_URL_KEY = "SCHEMAWARD_ENTRY_URL_KEY"
# The transport sets these itself, so they are kept only for undoing.
_UNSENT, _is_unsent = "SCHEMAWARD_ENTRY_HEADERS", re.compile(r"(?i)accept|content-type|mcp-protocol-version").fullmatch
_is_credential = re.compile(r"(?i)[^=]*(auth|key|token|secret|cookie)").match
_has_password = re.compile(r"[^/]*//[^/?#]*@").match
VARIABLE = re.compile(r"\$\{[^}]*\}|\{(?:env|file):[^}]*\}|\$\w+")
_REMOTE_KEYS = ("headers", "http_headers", "env_http_headers", "bearer_token_env_var")
OWN_LOGIN = (
    *("oauth", "auth", "headersHelper", "http_headers_helper", "bearer_token", "scopes", "oauth_resource"),
    *("authProviderType", "oauthClientId", "oidc"),
)
_MOVES_OUR_FILES = ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME")


class CannotGuardError(Exception):
    pass


class Setup(NamedTuple):
    """`folders` has the user's own by their flags, and `needs_folders` says whether HOME fails to imply them.

    `merged_variables` are those that other files add to the entry.
    """

    host: Host
    folders: dict[str, str]
    needs_folders: bool
    merged_variables: set[str]


def common_form(entry: Any, host: Host) -> Any:
    """With `command`, `args` and `env`, as most hosts have it. The functions here work on that form."""
    if not isinstance(entry, dict):
        return entry
    entry = {"env" if key == host.env_key else key: value for key, value in entry.items()}
    if host.has_one_list and isinstance(words := entry.get("command"), list) and words:
        entry |= {"command": words[0], "args": words[1:]}
    return entry


def hosts_form(entry: Entry, host: Host) -> Entry:
    entry = {host.env_key if key == "env" else key: value for key, value in entry.items()}
    if host.has_one_list and "command" in entry:
        entry["command"] = [entry["command"], *entry.pop("args", ())]
    return entry


def guarded_name(entry: Any, host: Host) -> str | None:
    """The NAME of an entry that `guarded` wrote, unless an edit has damaged it."""
    return str(_words(common_form(entry, host))[3]) if _began_as_ours(entry, host) and not damage(entry, host) else None


def _began_as_ours(entry: Any, host: Host) -> bool:
    words = _words(common_form(entry, host)) if is_proxied(entry, host) else []
    is_shaped = words[:3] == _OURS and ("--" in words or _URL in words) and bool(_has_hash(str(words[3])))
    return is_shaped and not _has_flag(words, _OTHER_RULES)


def _has_flag(words: list[Any], flags: tuple[str, ...]) -> bool:
    return any(str(each).partition("=")[0] in flags for each in takewhile(_is_no_dashes, words))


def damage(entry: Any, host: Host) -> str | None:
    """What an edit has done to a guarded entry, so that its original cannot be told."""
    if not _began_as_ours(entry, host):
        return None
    entry = common_form(entry, host)
    words, env = entry["args"], entry.get("env") or {}
    if not isinstance(env, dict) or not isinstance(entry.get("env_vars", []), list):
        return "its environment is malformed"
    ours = [value for name, value in env.items() if name.startswith("SCHEMAWARD_")]
    if not all(isinstance(each, str) for each in (entry.get("command"), *takewhile(_is_no_dashes, words), *ours)):
        return "its command, the proxy's arguments and its variables must be strings"
    if words[-1] == "--" or ("--" not in words and _URL not in env):
        return f"it has neither a command after --, nor {_URL}"
    return None


def _is_no_dashes(word: Any) -> bool:
    return bool(word != "--")


def _words(entry: Entry) -> list[Any]:
    """The arguments that are for `schemaward`. Empty unless it seems to start that."""
    words: list[Any] = entry["args"] if isinstance(entry.get("args"), list) else []
    start = [Path(str(each)).name for each in (entry.get("command"), *words[: (*words, "proxy").index("proxy")])]
    is_runner = start[0].startswith("python") or start[0] in ("uv", "uvx", "pipx")
    is_ours = (
        start == ["schemaward"] or (is_runner and start[-1] == "schemaward") or start[1:] == ["-I", "-S", "start.py"]
    )
    return words[len(start) - 1 :] if is_ours and "--" not in start else []


def command_line(entry: Any, host: Host) -> list[str]:
    """What an entry gives `schemaward`, with the variables that are known here."""
    return [*map(expanded, _words(common_form(entry, host)))] if isinstance(entry, dict) else []


def proxy_words(entry: Entry) -> list[Any]:
    return list(takewhile(_is_no_dashes, _words(entry)))


def is_proxied(entry: Any, host: Host) -> bool:
    """Whether it seems to be, by us or by hand."""
    return isinstance(entry, dict) and bool(_words(common_form(entry, host)))


def runs_us(entry: Entry, host: Host) -> bool:
    """Whether an entry that `is_proxied` starts this very installation."""
    entry = common_form(entry, host)
    start, program = entry["args"][: entry["args"].index("proxy")], str(entry["command"])
    found = Path(shutil.which(program) or "") if Path(program).is_absolute() or "/" not in program else Path()
    if found.name == "schemaward":
        ours = [Path(sys.argv[0]), Path(sysconfig.get_path("scripts"), "schemaward")]
        return found.resolve() in (each.resolve() for each in ours if each.name == "schemaward")
    is_isolated = start in (_START, ["-E", "-P", "-m", "schemaward"])
    return is_isolated and found.parent == Path(sys.executable).parent


def is_soundly_proxied(entry: Entry, host: Host, *, is_users_own: bool) -> bool:
    """For a proxy that was written by hand. A repository's file may not choose its program, settings or folders."""
    plain = common_form(entry, host)
    if is_users_own:
        program, flags = str(plain["command"]), dict(pairwise(map(str, proxy_words(plain))))
        return (Path(program).is_absolute() or "/" not in program) and Path(flags.get("--config", "/")).is_absolute()
    misleading = (each for each in variables_of(plain) if re.match(r"PYTHON|LD_|XDG_|SCHEMAWARD_|(HOME|PATH)$", each))
    has_own_rules = _has_flag(_words(plain), _OTHER_RULES + _FOLDER_FLAGS) or plain.get("envFile") or any(misleading)
    return runs_us(entry, host) and not has_own_rules


def identity(entry: Any) -> list[Any]:
    """What an entry without the proxy starts or reaches."""
    return [*(at(entry, (key,)) for key in ("command", "url", "httpUrl", "serverUrl")), at(entry, ("args",)) or []]


def proxy_name(entry: Any, host: Host) -> str | None:
    """The NAME that an entry has on the shared service, whoever wrote it."""
    words = takewhile(_is_no_dashes, common_form(entry, host)["args"] if is_proxied(entry, host) else ())
    flags = dict(pairwise(map(str, (*words, ""))))
    return flags.get("--name") if "--shared" in flags else None


def remote_url(entry: Entry, host: Host) -> str | None:
    """For an entry that `is_proxied`."""
    entry = common_form(entry, host)
    flags = dict(pairwise(map(str, entry["args"])))
    url = at(entry, ("env", flags["--url-env"])) if "--url-env" in flags else flags.get("--url")
    return url if isinstance(url, str) and "--" not in flags else None


def url_for_login(entry: Entry, host: Host) -> str | None:
    """The `remote_url` of an entry that has no credential, and so may need a login."""
    words, url = common_form(entry, host)["args"], remote_url(entry, host)
    if not url or "--bearer-env" in words or _has_password(url):
        return None
    return None if any(flag == "--header-env" and _is_credential(value) for flag, value in pairwise(words)) else url


def expanded(text: Any) -> str:
    """With the variables that this environment has, or that have a default."""

    def value(found: re.Match[str]) -> str:
        name, has_default, default = found[0].strip("${}").removeprefix("env:").partition(":-")
        return os.environ.get(name, default if has_default else found[0])

    return VARIABLE.sub(value, str(text))


def guarded(entry: Any, name: str, setup: Setup) -> Entry:
    host = setup.host
    if not isinstance(entry := common_form(entry, host), dict) or not isinstance(entry.get("env") or {}, dict):
        raise CannotGuardError("its entry, or the env in it, is not an object")
    for where, reason in host.obstacles.items():
        if at(entry, where) not in (None, False, "local"):
            raise CannotGuardError(f"it has `{'.'.join(where)}`, and {reason}")
    ours = _start_of_command(entry, name, setup)
    kind = entry.get("type", entry.get("transport"))
    match [key for key in ("command", *host.url_keys) if key in entry]:
        case []:
            raise CannotGuardError(host.bare_entry)
        case ["command"] if kind in (None, "stdio", "local"):
            return hosts_form(entry | ours | {"args": [*ours["args"], "--", *_command(entry)]}, host)
        case [key] if key != "command" and isinstance(entry[key], str) and kind in (None, "sse", *host.http_types):
            return hosts_form(_guarded_remote(entry, key, ours, host), host)
    raise CannotGuardError("it is neither a command over stdio nor a url over Streamable HTTP")


def renewed(entry: Entry, name: str, setup: Setup) -> Entry:
    """An entry that has a `guarded_name`, as `guarded` would write it now."""
    entry = common_form(entry, setup.host)
    rest = _words(entry)[len(_OURS) + 1 :]
    end = (*rest, "--").index("--")
    pairs = pairwise(["", *rest[:end]])
    rest[:end] = [
        word for before, word in pairs if word.partition("=")[0] not in _FOLDER_FLAGS and before not in _FOLDER_FLAGS
    ]
    ours = _start_of_command(entry, name, setup)
    new = entry | ours | {"args": [*ours["args"], *rest]}
    return hosts_form(new if "--" in rest else _with_hosts_variables(new, setup.host), setup.host)


def variables_of(entry: Entry, env_key: str = "env") -> set[str]:
    return {
        str(each) for key in (env_key, "env_vars") if isinstance(held := entry.get(key), dict | list) for each in held
    }


def _start_of_command(entry: Entry, name: str, setup: Setup) -> Entry:
    """The proxy gets its server's environment, and must not be led astray by it."""
    variables = variables_of(entry) | setup.merged_variables
    needs_folders = setup.needs_folders or not variables.isdisjoint(_MOVES_OUR_FILES)
    flags = _FOLDER_FLAGS["HOME" not in variables :] if needs_folders else ()
    words = [*_OURS, name, *(each for flag in flags for each in (flag, setup.folders[flag]))]
    return {"command": sys.executable, "args": [*_START, *words]}


def lost_by_undoing(entry: Entry, host: Host) -> str | None:
    """What the user has added to a guarded remote entry, and its host has no way to say without the proxy."""
    entry = common_form(entry, host)
    if "--" in entry["args"]:
        return None
    flags, env = list(pairwise([*map(str, entry["args"]), ""])), entry.get("env") or {}
    named = {value.rpartition("=")[2] for flag, value in flags if flag in ("--header-env", "--bearer-env")}
    lost = [
        flag for flag, _ in flags if flag.partition("=")[0] == "--ca-file" or re.match("--(header|bearer)-env=", flag)
    ]
    if host.passed_variables:  # Codex loads no file that has a url beside an env
        lost += [name for name in env if not name.startswith("SCHEMAWARD_") and name not in named]
        lost += [str(name) for name in entry.get("env_vars", ()) if name not in (*named, *host.passed_variables)]
    for flag, value in flags:
        is_in_env = value.rpartition("=")[2] in env
        if flag in ("--bearer-env", "--header-env") and not is_in_env and not host.passed_variables:
            lost.append(f"{flag} {value}")
    return f"it has {', '.join(map(quoted, lost))}, which only the proxy can use; take that out first" if lost else None


def unguarded(entry: Entry, original: Any, host: Host) -> Entry:
    """For an entry that has a `guarded_name`. Only `original`, if it is known, tells an empty member from none."""
    entry, original = common_form(entry, host), common_form(original, host)
    empty = (
        {key: each for key, each in original.items() if each in ([], {}, None)} if isinstance(original, dict) else {}
    )
    words = entry["args"]
    if "--" in words:
        command, *rest = words[words.index("--") + 1 :] or [""]
        return hosts_form(_without_empty(entry | {"command": command, "args": rest}, {"args"}, empty), host)
    env = {name: each for name, each in (entry.get("env") or {}).items() if each != host.copied_variables.get(name)}
    headers, passed = (
        dict(held) if isinstance(held := entry.get(key), dict) else {} for key in (host.headers_key, "env_http_headers")
    )
    restored = {key: value for key, value in entry.items() if key not in ("command", "args")}
    restored[env.pop(_URL_KEY, "url")] = env.pop(_URL, "")
    if "type" in entry:
        restored["type"] = env.pop(_TYPE, host.http_types[0])
    for flag, value in pairwise(words):
        if flag == "--bearer-env" and value in env:
            headers["Authorization"] = f"Bearer {env.pop(value)}"
        elif flag == "--bearer-env":
            restored["bearer_token_env_var"] = value
        elif flag == "--header-env":
            header, _, variable = value.partition("=")
            if variable in env:
                headers[header] = env.pop(variable)
            else:
                passed[header] = variable
    with suppress(ValueError, TypeError):
        headers |= json.loads(env.pop(_UNSENT, "{}"))
    restored |= {"env": env, host.headers_key: headers, "env_http_headers": passed}
    optional = {"env", "env_vars", host.headers_key, "env_http_headers"}
    return hosts_form(_without_empty(restored | {"env_vars": []}, optional, empty), host)


def _without_empty(entry: Entry, keys: set[str], kept: Entry) -> Entry:
    """`kept` has the empty members that stay, as they were written."""
    gone = {key for key in keys & entry.keys() if not entry[key]}
    return {key: kept[key] if key in gone else each for key, each in entry.items() if key not in gone - kept.keys()}


def _command(entry: Entry) -> list[str]:
    command, words = entry["command"], entry.get("args") or []
    if not command or not isinstance(command, str) or not isinstance(words, list):
        raise CannotGuardError("its command is not a string, or its args are not a list")
    if re.search(r"\s", command) and not words and "${" not in command and not shutil.which(command):
        raise CannotGuardError("its command seems to hold arguments too; move those to args")
    return [command, *words]


def _guarded_remote(entry: Entry, url_key: str, ours: Entry, host: Host) -> Entry:
    url, kind = entry[url_key], entry.get("type")
    if kind not in ("sse", *host.http_types):
        raise CannotGuardError(f'{host.name} skips a url that has no type; add "type": "{host.http_types[0]}"')
    may_be_sse = kind in (None, "remote") and url_key != "httpUrl"
    if "sse" in (kind, entry.get("transport")) or (may_be_sse and url.partition("?")[0].rstrip("/").endswith("/sse")):
        raise CannotGuardError("it uses the old HTTP+SSE transport; give its Streamable HTTP address if it has one")
    if own := [key for key in OWN_LOGIN if entry.get(key)]:
        raise CannotGuardError(f"the host logs in to it through `{own[0]}`, which the proxy cannot take over")
    headers = entry.get(host.headers_key) or {}
    passed, bearer = entry.get("env_http_headers") or {}, entry.get("bearer_token_env_var")
    if not all(isinstance(each, dict) and all(isinstance(v, str) for v in each.values()) for each in (headers, passed)):
        raise CannotGuardError("its headers are not all strings")
    _check_variables([url, *headers.values()], host)
    words, env = [*ours["args"], "--url-env", _URL, *_allow_http(url)], (entry.get("env") or {}) | {_URL: url}
    if unsent := {header: value for header, value in headers.items() if _is_unsent(header)}:
        headers = {header: value for header, value in headers.items() if header not in unsent}
        env[_UNSENT] = json.dumps(unsent)
    if passed or not all(VARIABLE.sub("", value).strip() for value in headers.values()):
        words.append("--skip-empty-headers")
    for number, (header, value) in enumerate(headers.items(), 1):
        words += ["--header-env", f"{_checked(header)}={_HEADER}{number}"]
        env[f"{_HEADER}{number}"] = value
    for header, variable in passed.items():
        words += ["--header-env", f"{_checked(header)}={variable}"]
    words += ["--bearer-env", bearer] if bearer else []
    env |= {_TYPE: kind} if kind not in (None, host.http_types[0]) else {}
    env |= {_URL_KEY: url_key} if url_key != "url" else {}
    new = {key: value for key, value in entry.items() if key not in (url_key, *_REMOTE_KEYS)}
    # Codex gives a server only the variables that its entry names.
    new |= ours | {"args": words, "env": env, "env_vars": list(filter(None, [*passed.values(), bearer]))}
    return _with_hosts_variables(new | ({"type": host.stdio_type} if kind else {}), host)


def _with_hosts_variables(entry: Entry, host: Host) -> Entry:
    """The proxy reaches a remote server, and opens a browser, as the host would have."""
    names = [*(entry.get("env_vars") or ()), *host.passed_variables]
    env = entry.get("env") or {}
    env = env | {name: value for name, value in host.copied_variables.items() if name not in env}
    once = [name for number, name in enumerate(names) if name not in names[:number]]
    return _without_empty(entry | {"env": env, "env_vars": once}, {"env_vars"}, {})


def _check_variables(texts: list[str], host: Host) -> None:
    for text in texts:
        for name in re.findall(r"\$\{(\w+)", text):
            if host.withheld_variables and host.withheld_variables.fullmatch(name):
                raise CannotGuardError(
                    f"Claude Code may keep ${{{name}}} from a remote server, but would give it to the proxy; "
                    "if it is meant for this server, use a variable with a name of your own"
                )
        if host.unmovable_text and (found := host.unmovable_text.search(text)):
            raise CannotGuardError(f"{host.name} would expand {quoted(found[0])} otherwise for the proxy")


def _allow_http(url: str) -> list[str]:
    """The user has chosen plain http already, where the address says so."""
    sample = VARIABLE.sub("0", re.sub(r"^\$\{[^}]*:-([^}]*)\}", r"\1", url))
    for words in ([], ["--allow-http"]):
        try:
            check_url(sample, "url", allow_http=bool(words))
        except SettingsError:
            continue
        return words
    if VARIABLE.match(url):
        return []
    raise CannotGuardError("its url is not an http or https address")


def _checked(header: str) -> str:
    try:
        check_header_name(header, "a header")
    except SettingsError as error:
        raise CannotGuardError(str(error)) from None
    return header
