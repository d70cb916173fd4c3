"""Finds keys that are a declared key in another letter case. Go and .NET read them as that key, unchecked."""

from collections.abc import Iterable, Iterator
from typing import Any

from schemaward_inspect.graph import IN_PLACE
from schemaward_inspect.keys import folded
from schemaward_inspect.text import Step, pointer, quoted

from ..protocol.frames import Violation
from .linking import Linked, is_additional

# Sets of sub-schemas can multiply, so only this many are remembered for one plan.
_MOST_REMEMBERED = 4096
_NESTED = frozenset({dict, list})
Schema = dict[str, Any]


class Declared:
    """The keys that are declared for one place in a value, by any sub-schema that might apply there."""

    __slots__ = ("_by_fold", "_inner", "_known", "_names", "_schemas", "_tuple_length")

    def __init__(self, schemas: list[Schema], known: dict[frozenset[int], "Declared"]) -> None:
        self._schemas, self._known = schemas, known
        self._names = frozenset(name for schema in schemas for name in _names_in(schema))
        self._by_fold = {folded(name): name for name in sorted(self._names)}
        self._tuple_length = max((len(schema.get("prefixItems", ())) for schema in schemas), default=0)
        self._inner: dict[Step, Declared] = {}

    @classmethod
    def at_root(cls, root: Linked) -> "Declared":
        return cls(_applied([root]), {})

    def has_all(self, value: Any) -> bool:
        """True only if every key in this object or array is declared. That is usual, and quicker to tell."""
        is_object = type(value) is dict
        if is_object and not self._names.issuperset(value):
            return False
        if _NESTED.isdisjoint(map(type, value.values() if is_object else value)):
            return True
        for step, member in value.items() if is_object else enumerate(value):
            if type(member) in _NESTED and not self._below(step).has_all(member):
                return False
        return True

    def violations(self, value: Any, path: tuple[Step, ...] = ()) -> Iterator[Violation]:
        """`value` is an object or an array."""
        if type(value) is dict and self._names and not self._names.issuperset(value):
            for key in value:
                if key not in self._names and (name := self._by_fold.get(folded(key))) is not None:
                    message = f"the key {quoted(key)} is {quoted(name)} in another letter case; spell it {quoted(name)}"
                    yield Violation(pointer(path), "letter_case", message)
        for step, member in value.items() if type(value) is dict else enumerate(value):
            if (type(member) is dict or type(member) is list) and (inner := self._below(step))._schemas:
                yield from inner.violations(member, (*path, step))

    def _below(self, step: Step) -> "Declared":
        if isinstance(step, int):
            step = min(step, self._tuple_length)
        if inner := self._inner.get(step):
            return inner
        schemas = _applied(each for schema in self._schemas for each in _for_part(schema, step))
        inner = self._known.get(key := frozenset(map(id, schemas))) or Declared(schemas, self._known)
        if len(self._known) < _MOST_REMEMBERED:
            self._known[key] = inner
            if isinstance(step, int) or step in self._names:
                self._inner[step] = inner
        return inner


def _names_in(schema: Schema) -> Iterator[str]:
    for keyword in ("properties", "required", "dependentRequired", "dependentSchemas"):
        yield from schema.get(keyword, ())
    for others in schema.get("dependentRequired", {}).values():
        yield from others


def _for_part(schema: Schema, step: Step) -> Iterator[Any]:
    if isinstance(step, int):
        first = schema.get("prefixItems", ())
        yield first[step] if step < len(first) else schema.get("items", schema.get("unevaluatedItems", True))
        yield schema.get("contains", True)
        return
    yield schema.get("properties", {}).get(step, True)
    yield from (each for pattern, each in schema.get("patternProperties", {}).items() if pattern.search(step))
    if is_additional(schema, step):
        yield schema.get("additionalProperties", schema.get("unevaluatedProperties", True))


def _applied(starts: Iterable[Linked]) -> list[Schema]:
    """These, and all that they apply to the same value."""
    found: dict[int, Schema] = {}
    waiting = list(starts)
    for schema in waiting:
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            for keyword in IN_PLACE.intersection(schema):
                held = schema[keyword]
                waiting += held.values() if keyword == "dependentSchemas" else held if type(held) is list else [held]
    return list(found.values())
