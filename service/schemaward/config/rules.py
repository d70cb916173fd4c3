"""The operator's rules on arguments: as they are written, and as a worker takes them."""

import ipaddress
import json
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from schemaward_inspect.text import quoted
from schemaward_worker.protocol.frames import ArgumentRule

from .kinds import Keys, SettingsError, Table, Text

_Some = Annotated[list[Text], Meta(min_length=1)]
_is_pointer = re.compile(r"(/([^~]|~[01])*)?", re.DOTALL).fullmatch
_HOST = re.compile(
    r"((?:\*\.)?(?:[a-z0-9_-]+\.)*(?!0x)[a-z0-9_-]*[a-z_][a-z0-9_-]*|[0-9.]+|\[[0-9a-f:]+\])(?::[1-9][0-9]{0,4})?"
)


class Rule(Keys, frozen=True):
    argument: str
    under: _Some | None = None
    hosts: _Some | None = None
    schema: Table | None = None
    optional: bool = False
    otherwise: Literal["refuse", "ask"] = "refuse"


def check_rule(rule: Rule, name: str) -> None:
    if not _is_pointer(rule.argument):
        raise SettingsError(f'{name}.argument: expected a JSON Pointer, like "/path" or "/files/*/path"')
    if sum(each is not None for each in (rule.under, rule.hosts, rule.schema)) != 1:
        raise SettingsError(f"{name}: needs exactly one of under, hosts and schema")
    for folder in rule.under or ():
        if not (folder + "/").startswith(("/", "~/")) or ".." in folder.split("/") or "*" in folder:
            raise SettingsError(f"{name}.under: {quoted(folder)} must begin with / or ~/, and have no .. or *")
    for host in rule.hosts or ():
        if not (found := _HOST.fullmatch(host.lower())) or not _is_plain_address(found[1]):
            raise SettingsError(f'{name}.hosts: {quoted(host)} is no host; write it like "*.example.org" or "db:8080"')
    if rule.schema is not None:
        if rule.schema.keys().isdisjoint(("type", "enum", "const")):
            raise SettingsError(f'{name}.schema: needs type, enum or const, since a maximum alone would pass "5000"')
        try:
            schema_text(rule.schema)
        except (TypeError, ValueError):
            raise SettingsError(f"{name}.schema: holds a date, a time, inf or nan, which JSON has not") from None


def _is_plain_address(host: str) -> bool:
    """An address has many spellings, and a URL must have this one."""
    try:
        return ipaddress.ip_address(host.strip("[]")).compressed == host.strip("[]")
    except ValueError:
        return not re.fullmatch(r"[0-9.]+|\[.*", host)


def schema_text(schema: Table) -> bytes:
    return json.dumps(schema, allow_nan=False).encode()


def for_workers(table: Table, where: str, plans: Mapping[str, bytes], *, is_wide: bool) -> list[ArgumentRule]:
    """Those of one table. `plans` are by a rule's name, and a schema that has none fails every call."""
    found = []
    for number, rule in enumerate(msgspec.convert(table.get("rules", []), list[Rule])):
        name, allowed = f"{where}.rules[{number}]", [each.lower() for each in rule.hosts or ()]
        kind: Any = "under" if rule.under else "hosts" if rule.hosts else "schema"
        if rule.under:
            folders = [re.sub("^/+", "/", os.path.normpath(os.path.expanduser(each))) for each in rule.under]  # noqa: PTH111
            what, allowed = (
                f"an absolute path under {' or '.join(folders)}, with no ..",
                [e.rstrip("/") + "/" for e in folders],
            )
        elif rule.hosts:
            what = f"an http or https URL on {' or '.join(allowed)}"
        else:
            what = f"a value that fits {json.dumps(rule.schema, ensure_ascii=False)}"
        words = f"{rule.argument or 'The arguments'}{', if given,' * rule.optional} must be {what}"
        asks = rule.otherwise == "ask"
        found.append(
            ArgumentRule(name, words, rule.argument, kind, allowed, plans.get(name, b""), rule.optional, asks, is_wide)
        )
    return found
