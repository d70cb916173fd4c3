"""Reads the settings file."""

import os
import re
import sys
import tomllib
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from schemaward_inspect.limits import SchemaLimits
from schemaward_inspect.text import quoted, shown
from schemaward_worker.protocol.frames import Sandbox

from ..api.names import is_name
from .kinds import Bytes, Count, Milliseconds, Scope, Seconds, SettingsError, Table, Text
from .locations import shared_settings_file, state_folder
from .network import Access, Connection, Introspection, Listen, Login, check_connection, check_listen
from .rules import Rule, check_rule

_MIB = 1 << 20
# Validators recurse on the value, and this keeps them inside a worker's stack.
Depth = Annotated[int, Meta(ge=1, le=256)]
Mode = Literal["enforce", "report"]
QuarantineLength = Seconds | Literal["never"]
Approval = Literal["off", "watch", "freeze", "first_use", "required"]
Covered = Literal["tools", "instructions", "prompts", "skills"]
KINDS: tuple[Covered, ...] = get_args(Covered)
T = TypeVar("T")


class Limits(SchemaLimits, frozen=True):
    list_bytes: Count = 16 * _MIB
    tools_per_server: Count = 4096
    servers: Count = 4096
    arguments_bytes: Count = 4 * _MIB
    result_bytes: Count = 16 * _MIB
    value_depth: Depth = 64
    budget_ms: Milliseconds = 250
    budget_ms_per_mib: Annotated[int, Meta(ge=0, le=3_600_000)] = 4000
    budget_max_ms: Milliseconds = 10_000
    compile_budget_ms: Milliseconds = 2000
    worker_memory_bytes: Annotated[int, Meta(ge=96 * _MIB, le=1 << 46)] = 1024 * _MIB
    registry_bytes: Bytes = 512 * _MIB
    registry_bytes_per_server: Bytes = 64 * _MIB
    inflight_bytes: Bytes = 256 * _MIB
    queue_length: Count = 8192
    queue_ms: Milliseconds = 5000
    request_ms: Milliseconds = 30_000
    kills_before_backoff: Count = 5


class PolicyKeys(Struct, frozen=True, forbid_unknown_fields=True):
    """The keys that may stand at every level."""

    arguments: Literal["enforce", "repair", "report"] = "enforce"
    results: Mode = "enforce"
    argument_errors: Literal["result", "protocol"] = "result"
    control_characters: Literal["allow", "refuse"] = "allow"
    unknown_arguments: Literal["allow", "refuse"] = "allow"
    arguments_bytes: Count = 4 * _MIB
    value_depth: Depth = 64
    schema_ids: Literal["refuse", "ignore"] = "refuse"
    quarantine_s: QuarantineLength = 300
    blocked: bool = False
    call_timeout_s: Seconds | None = None
    calls_per_minute: Count | None = None
    shown_schemas: Literal["safe", "portable", "original"] = "safe"
    default_dialect: Literal["2020-12", "2019-09", "draft-07", "draft-06", "draft-04"] = "2020-12"
    formats: Literal["ignore", "assert"] = "ignore"
    # Without a store it is "off".
    approval: Approval = "freeze"
    confirm: Literal["never", "unless_read_only", "always"] = "never"
    written_rules: Sequence[Rule] = field(default=(), name="rules")


class ToolKeys(PolicyKeys, frozen=True):
    digest: Annotated[str, Meta(pattern=r"^sha256:[0-9a-f]{64}\Z")] | None = None
    input_schema: str | None = None
    output_schema: str | None = None
    scopes: list[Scope] | None = None
    bind: dict[Annotated[str, Meta(pattern="^/")], Text] = {}


class ServerWideKeys(PolicyKeys, frozen=True):
    """With the keys that may stand at every level but a tool's."""

    approval_covers: Annotated[Sequence[Covered], Meta(min_length=1)] = KINDS
    notice: Literal["off", "tool"] = "off"


class _ServerKeys(ServerWideKeys, frozen=True):
    schema_dir: str | None = None
    tools: Table = {}


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """Policy tables stay as they were written, since only the keys that are present override an outer level."""

    workers: Annotated[int, Meta(ge=1, le=256)] | None = None
    sandbox: Sandbox = "seccomp" if sys.platform == "linux" else "process"
    socket_mode: Annotated[str, Meta(pattern=r"^0?[0-7]{3}\Z")] = "0600"
    state_dir: Text | None = None
    state_url_env: Text | None = None
    shared_idle_s: Seconds = 600
    limits: Limits = field(default_factory=Limits)
    listen: Listen = field(default_factory=Listen)
    policy: Table = {}
    servers: Table = {}
    # The file that they were read from, which is no key of it.
    file: str | None = field(default=None, name="")

    @property
    def has_store(self) -> bool:
        return bool(self.state_dir or self.state_url_env)

    def tables(self) -> dict[str, Table]:
        """Those of every level, by their names."""
        tables = {"policy": self.policy}
        for name, server in self.servers.items():
            tables[table_name(name)] = server
            tables |= {table_name(name, tool): keys for tool, keys in server.get("tools", {}).items()}
        return tables

    def connections(self) -> dict[str, Connection]:
        return {name: _connection(table, table_name(name)) for name, table in self.servers.items()}


_HOMES = {
    key: home
    for kind, home in (
        (Rule, "in a rule, such as [[policy.rules]]"),
        (Introspection, "in [servers.NAME.access.introspection]"),
        (Login, "in [servers.NAME.login]"),
        (Access, "in [servers.NAME.access]"),
        (Listen, "in [listen]"),
        (Connection, "in [servers.NAME]"),
        (_ServerKeys, "in [servers.NAME]"),
        (ToolKeys, "in [servers.NAME.tools.TOOL]"),
        (ServerWideKeys, "in [policy], or in a server's table"),
        (PolicyKeys, "in [policy], or in a server's or tool's table"),
        (Limits, "in [limits]"),
        (Settings, "at the top of the file"),
    )
    for key in filter(None, kind.__struct_encode_fields__)
}
_PATH_KEYS = frozenset(
    {"state_dir", "schema_dir", "input_schema", "output_schema", "ca_file", "jwks_file", "cert_file", "key_file"}
)
_FORMS = {
    "quarantine_s": 'seconds above 0, or "never"',
    "socket_mode": 'octal digits in quotes, like "0660"',
    "digest": '"sha256:" and 64 lower-case hex digits',
    "command": 'a list of the program and its arguments, like ["uvx", "mcp-server-time"]',
}


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(max(cores, 4), 16)


def load_settings(
    path: Path | None, *, workers: int | None = None, budget_ms: int | None = None, defaults: Table | None = None
) -> Settings:
    """The file's settings over `defaults`, with the command line's on top."""
    try:
        written = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        replaced = ["state_dir"] * ("state_url_env" in written)
        document = {key: each for key, each in (defaults or {}).items() if key not in replaced} | written
        settings = settings_from(document, path.parent if path else Path())
    except OSError as error:
        raise SettingsError(f"{shown(str(path), 300)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{shown(str(path), 300)}: not UTF-8; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, SettingsError) as error:
        raise SettingsError(shown(f"{path}: {error}", 900)) from None
    limits = replace(settings.limits, budget_ms=budget_ms or settings.limits.budget_ms)
    return replace(settings, workers=workers or settings.workers, limits=limits, file=path and str(path.absolute()))


def shared_settings() -> Settings:
    """Those of the user's own service, which always has a store."""
    path = shared_settings_file()
    return load_settings(path if path.exists() else None, defaults={"state_dir": str(state_folder()), "workers": 4})


def settings_from(document: Table, folder: Path = Path()) -> Settings:
    check_listen(_convert(document, Settings, "").listen)
    _anchor_paths(document, folder)
    _anchor_paths(document.get("listen", {}), folder)
    settings = _convert(document, Settings, "")
    if settings.state_dir and settings.state_url_env:
        raise SettingsError("state_url_env: is in place of state_dir; keep one")
    if settings.state_url_env and not settings.state_url_env.isidentifier():
        raise SettingsError("state_url_env: expected the name of an environment variable, which holds the URL")
    _check_policy(settings.policy, ServerWideKeys, "policy", settings)
    for name, server in settings.servers.items():
        if not is_name(name):
            raise SettingsError(f"servers.{quoted(name)}: a server's NAME is 1 to 128 of A-Z, a-z, 0-9, '.', '_', '-'")
        is_table = isinstance(server, dict)
        policy = (
            {key: each for key, each in server.items() if key not in Connection.__struct_fields__}
            if is_table
            else server
        )
        _check_policy(policy, _ServerKeys, table_name(name), settings)
        check_connection(connection := _connection(server, table_name(name)), table_name(name))
        for tool, keys in server.get("tools", {}).items():
            _check_policy(keys, ToolKeys, table_name(name, tool), settings)
            _anchor_paths(keys, folder)
            if not connection.access and (needing := {"scopes", "bind"}.intersection(keys)):
                raise SettingsError(f"{table_name(name, tool)}.{min(needing)}: needs [{table_name(name)}.access]")
        _anchor_paths(server, folder)
        _anchor_paths(server.get("access", {}), folder)
    return settings


def _connection(table: Table, where: str) -> Connection:
    return _convert({key: table[key] for key in Connection.__struct_fields__ if key in table}, Connection, where)


def _anchor_paths(table: Table, folder: Path) -> None:
    """Paths are relative to the settings file, or begin with ~/."""

    def anchored(path: str) -> str:
        return str(folder.absolute() / (Path(path).expanduser() if path.startswith("~/") else path))

    for key in _PATH_KEYS.intersection(table):
        table[key] = anchored(table[key])
    for key in table.keys() & {"allow", "allow_read"}:
        table[key] = [*map(anchored, table[key])]


def table_name(server: str, tool: str | None = None) -> str:
    """A table's name as TOML spells it."""
    keys = ("servers", server) if tool is None else ("servers", server, "tools", tool)
    return ".".join(key if re.fullmatch("[A-Za-z0-9_-]+", key) else _toml_string(key) for key in keys)


def _toml_string(text: str) -> str:
    escaped = (char if char.isprintable() and char not in '"\\' else f"\\U{ord(char):08x}" for char in text)
    return '"' + "".join(escaped) + '"'


def _check_policy(table: Any, keys: type[PolicyKeys], where: str, settings: Settings) -> None:
    for number, rule in enumerate((converted := _convert(table, keys, where)).written_rules):
        check_rule(rule, f"{where}.rules[{number}]")
    if converted.approval != "off" and "approval" in table and not settings.has_store:
        raise SettingsError(f"{where}.approval: needs a state_dir or state_url_env, at the top of the file")
    limits = settings.limits
    for cap in ("arguments_bytes", "value_depth"):
        if table.get(cap, 0) > getattr(limits, cap):
            raise SettingsError(f"{where}.{cap}: may only lower limits.{cap}, which is {getattr(limits, cap)}")


def _advice(unknown: str) -> str:
    if unknown == "args":  # as hosts' files have it
        return f"; command is {_FORMS['command']}"
    if unknown in _HOMES:
        return f" here; it belongs {_HOMES[unknown]}"
    return "".join(f"; did you mean {near}?" for near in get_close_matches(unknown, _HOMES, 1))


def _convert(table: Any, kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, at = str(error).partition(" - at `$")
        key = where + at.removesuffix("`")
        name = key.rpartition(".")[2].partition("[")[0]
        if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
            key, problem = f"{key}.{unknown[1]}", f"unknown key{_advice(unknown[1])}"
        elif problem.startswith("Invalid enum value") and name not in _FORMS:
            options = get_args(
                (get_type_hints(Rule) | get_type_hints(Access) | get_type_hints(Login) | get_type_hints(kind))[name]
            )
            choices = get_args(options[0]) or options
            problem = f"expected {' or '.join(map(quoted, choices))}, got {problem.removeprefix('Invalid enum value ')}"
        elif at and name in _FORMS:
            problem = f"expected {_FORMS[name]}"
        raise SettingsError(f"{key.lstrip('.')}: {problem.replace(' | null', '')}") from None
