"""Words a fault so that a model can repair its call. Keys and sizes may be named; values never are."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any

from schemaward_inspect.shapes import type_name
from schemaward_inspect.text import quoted

from .linking import Fault, is_additional
from .values import identity

_MOST_LISTED = 20
_MOST_COMPARED = 200
_LONGEST_COMPARED = 64

_BOUNDS = {
    "minimum": "expected a number of at least {}",
    "maximum": "expected a number of at most {}",
    "exclusiveMinimum": "expected a number greater than {}",
    "exclusiveMaximum": "expected a number less than {}",
}
_SIZES = {
    "minLength": ("at least", "character"),
    "maxLength": ("at most", "character"),
    "minItems": ("at least", "item"),
    "maxItems": ("at most", "item"),
    "minProperties": ("at least", "key"),
    "maxProperties": ("at most", "key"),
}
_FIXED = {
    "false": "no value is allowed here; leave it out",
    "schema": "does not fit the schema",
    "not": "matches a schema that it must not match",
    "anyOf": "matches none of the anyOf alternatives",
    "oneOf": "must match exactly one of the oneOf alternatives",
    "integerLiteral": "expected an integer written without a fraction or exponent",
    "propertyNames": "a key is not allowed",
}


def messages(fault: Fault) -> Iterator[str]:
    """At least one message for `fault`: one for each key, where keys are missing or unexpected."""
    keyword, schema, value = fault.keyword, fault.schema, fault.value
    if keyword == "required":
        for name in schema[keyword]:
            if name not in value:
                others = [key for key in islice(value, _MOST_COMPARED) if key not in schema.get("properties", ())]
                near = _nearest(name, others)
                hint = f"; did you mean that instead of {quoted(near)}?" if near is not None else ""
                yield f"missing required key {quoted(name)}{hint}"
    elif keyword == "dependentRequired":
        for name, others in schema[keyword].items():
            for other in others if name in value else ():
                if other not in value:
                    yield f"missing key {quoted(other)}, which is required when {quoted(name)} is present"
    elif keyword == "additionalProperties":
        yield from (_unexpected(key, schema, value) for key in value if is_additional(schema, key))
    elif keyword == "unevaluatedProperties":
        yield _unexpected(fault.key or "", schema, value, list_allowed=False)
    else:
        yield _message(keyword, schema, value)


def quick_message(fault: Fault) -> str:
    """One message that runs no pattern and searches for no near miss."""
    keyword, schema, value = fault.keyword, fault.schema, fault.value
    match keyword:
        case "required":
            return f"missing required key {quoted(next(name for name in schema[keyword] if name not in value))}"
        case "additionalProperties" if "patternProperties" not in schema:
            return f"unexpected key {quoted(next(key for key in value if is_additional(schema, key)))}"
        case "additionalProperties" | "unevaluatedProperties":
            return _FIXED["propertyNames"]
        case "uniqueItems":
            return "expected distinct items"
        case "enum":
            return expected_values(schema[keyword].values, None)
    return next(messages(fault))


def expected_types(names: Collection[str], value: Any) -> str:
    return f"expected {' or '.join(names)}, got {type_name(value)}"


def expected_values(allowed: list[Any], value: Any) -> str:
    if not allowed:
        return _FIXED["false"]
    expected = f"expected {quoted(allowed[0])}" if len(allowed) == 1 else f"expected one of {_listed(allowed)}"
    names = [each for each in allowed[:_MOST_COMPARED] if type(each) is str]
    return expected + (_suggestion(value, names) if type(value) is str and len(allowed) > 1 else "")


def _message(keyword: str, schema: Any, value: Any) -> str:
    if keyword in _FIXED:
        return _FIXED[keyword]
    operand = schema[keyword]
    if keyword in _BOUNDS:
        return _BOUNDS[keyword].format(quoted(operand))
    if keyword in _SIZES:
        side, unit = _SIZES[keyword]
        return f"expected {side} {_count(operand, unit)}, got {len(value)}"
    match keyword:
        case "type":
            return expected_types(operand, value)
        case "enum" | "const":
            return expected_values(operand.values, value)
        case "pattern":
            return f"expected a string that matches {quoted(operand.source, 300)}"
        case "format":
            return f"expected a string in the {operand.name} format"
        case "multipleOf":
            return f"expected a multiple of {quoted(operand.step)}"
        case "items":
            return f"expected at most {_count(len(schema.get('prefixItems', ())), 'item')}, got {len(value)}"
        case "uniqueItems":
            first: dict[object, int] = {}
            pairs = ((first.setdefault(identity(item), index), index) for index, item in enumerate(value))
            return "expected distinct items, but items {} and {} are equal".format(
                *next(p for p in pairs if p[0] != p[1])
            )
    most = f" and at most {quoted(schema['maxContains'])}" if "maxContains" in schema else ""
    return f"expected at least {quoted(schema.get('minContains', 1))}{most} of the items to match the contains schema"


def _unexpected(key: str, schema: Any, value: Any, *, list_allowed: bool = True) -> str:
    declared = list(islice(schema.get("properties", ()), _MOST_COMPARED))
    hint = _suggestion(key, [name for name in declared if name not in value])
    if not hint and declared and list_allowed:
        hint = f"; the declared keys are {_listed(schema['properties'])}"
    return f"unexpected key {quoted(key)}{hint}"


def _count(number: int, unit: str) -> str:
    return f"{quoted(number)} {unit}{'' if number == 1 else 's'}"


def _listed(values: Collection[Any]) -> str:
    more = f" and {len(values) - _MOST_LISTED} more" if len(values) > _MOST_LISTED else ""
    return ", ".join(quoted(each, 60) for each in islice(values, _MOST_LISTED)) + more


def _nearest(text: str, names: list[str]) -> str | None:
    if len(text) > _LONGEST_COMPARED:
        return None
    by_lower = {name.lower(): name for name in names if len(name) <= _LONGEST_COMPARED}
    return next((by_lower[near] for near in get_close_matches(text.lower(), by_lower, 1, 0.7)), None)


def _suggestion(text: str, names: list[str]) -> str:
    near = _nearest(text, names)
    return "" if near is None else f"; did you mean {quoted(near)}?"
