"""Reads the command lines that `protect` writes, as the parser would. Loading that would add a third to their start."""

import os
from types import SimpleNamespace

from ..api.names import is_label

_FOLDERS = {"--home": "home", "--config-home": "config_home", "--state-home": "state_home"}
_TEXTS = {"--name": "name", "--url": "url", "--url-env": "url_env", "--bearer-env": "bearer_env"}
_SWITCHES = {
    flag: flag[2:].replace("-", "_")
    for flag in ("--shared", "--allow-http", "--skip-empty-headers", "--confine", "--no-network")
}
_LISTS = {"--allow": "allow", "--allow-read": "allow_read", "--keep-env": "keep_env"}


def entry_options(words: list[str]) -> SimpleNamespace | None:
    """None for any other, and for any that is wrong."""
    if words[:1] != ["proxy"]:
        return None
    options = SimpleNamespace(command="proxy", server_command=None, header_env=[], allow=[], allow_read=[], keep_env=[])
    vars(options).update(dict.fromkeys([*_FOLDERS.values(), *_TEXTS.values(), "socket", "config", "ca_file"]))
    vars(options).update(dict.fromkeys(_SWITCHES.values(), False))
    rest = iter(words[1:])
    for flag in rest:
        if flag == "--":
            options.server_command = list(rest)
        elif flag in _SWITCHES:
            setattr(options, _SWITCHES[flag], True)
        elif (value := next(rest, "")).startswith("-") or not value or (flag == "--name" and not is_label(value)):
            return None
        elif flag in _TEXTS:
            setattr(options, _TEXTS[flag], value)
        elif flag in _LISTS:
            getattr(options, _LISTS[flag]).append(value)
        elif flag in _FOLDERS:
            setattr(options, _FOLDERS[flag], os.path.abspath(value))
        elif flag == "--header-env" and (pair := value.partition("="))[0] and pair[2].isidentifier():
            options.header_env.append(pair[::2])
        else:
            return None
    if options.url or options.url_env:
        is_whole = options.server_command is None and not options.confine
    else:
        is_whole = bool(options.server_command) and not (options.header_env or options.bearer_env)
    has_grants = options.allow or options.allow_read or options.keep_env or options.no_network
    return options if is_whole and options.shared and (options.confine or not has_grants) else None
