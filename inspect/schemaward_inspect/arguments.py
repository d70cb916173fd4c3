"""The arguments that an input schema declares, at any depth and through its references."""

from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from .canonical import canonical
from .shapes import levels

_DEEPEST = 8
# Names from the root, with None for an array's items.
Path = tuple[str | None, ...]


class Argument(NamedTuple):
    is_required: bool
    defaults: set[bytes]
    description: str


def arguments_of(root: dict[str, Any]) -> dict[Path, Argument]:
    found: dict[Path, Argument] = {}
    places: list[tuple[Path, bool, list[Any], frozenset[str]]] = [((), True, [root], frozenset())]
    for path, is_required, schemas, followed in places:
        refs = set(followed)
        parts = [part for each in schemas for part in _parts(each, root, refs, always=True)]
        if path:
            defaults = {canonical(each["default"]) for each, _ in parts if each.get("default") is not None}
            prose = (each["description"] for each, _ in parts if type(each.get("description")) is str)
            found[path] = Argument(is_required, defaults, " ".join(dict.fromkeys(prose)))
        required = [name for each, always in parts if always for name in _member(each, "required", list)]
        inner: dict[str | None, list[Any]] = {name: [] for name in required}
        for each, _ in parts:
            for name, schema in _member(each, "properties", dict).items():
                if schema is not False:
                    inner.setdefault(name, []).append(schema)
            if type(each.get("items")) is dict:
                inner.setdefault(None, []).append(each["items"])
        if len(path) < _DEEPEST:
            places += (((*path, name), name in required, each, frozenset(refs)) for name, each in inner.items())
    return found


def _parts(schema: Any, root: Any, refs: set[str], *, always: bool) -> Iterator[tuple[dict[str, Any], bool]]:
    """The schemas that apply to one value, each with whether it always does. No reference is followed twice."""
    if type(schema) is dict:
        yield schema, always
        if type(ref := schema.get("$ref")) is str and ref not in refs:
            refs.add(ref)
            yield from _parts(_target(root, ref), root, refs, always=always)
        for keyword in ("allOf", "anyOf", "oneOf"):
            for each in _member(schema, keyword, list):
                yield from _parts(each, root, refs, always=always and keyword == "allOf")


def _member(schema: dict[str, Any], keyword: str, kind: type) -> Any:
    return schema[keyword] if type(schema.get(keyword)) is kind else kind()


def _target(node: Any, ref: str) -> Any:
    if (fragment := unquote(ref.partition("#")[2]))[:1] not in ("", "/"):
        return next((each for level in levels(node) for each in level if _has_anchor(each, fragment)), None)
    for token in fragment.split("/")[1:]:
        members = dict(zip(map(str, range(len(node))), node, strict=True)) if type(node) is list else node
        node = members.get(token.replace("~1", "/").replace("~0", "~")) if type(members) is dict else None
    return node


def _has_anchor(node: Any, name: str) -> bool:
    return type(node) is dict and node.get("$anchor") == name


def steps_of(pointer: str) -> list[str]:
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]


def declares(arguments: dict[Path, Argument], pointer: str) -> bool:
    """Whether a rule's pointer names one of them. A `*` may also stand for the members of a map."""
    paths: list[Path] = [()]
    for step in steps_of(pointer):
        found = [
            each
            for each in arguments
            if each[:-1] in paths and (step in ("*", each[-1]) or (each[-1] is None and step.isdecimal()))
        ]
        if not found:
            return step == "*" and paths != [()]
        paths = found
    return True
