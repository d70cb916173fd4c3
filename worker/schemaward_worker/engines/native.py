"""The native tier: jsonschema-rs, for the plans and values on which it is exact.

It takes no value with a lone surrogate. It also compares numbers from 2**53 up as they would be printed, so where that
could matter it takes only values that have none.
"""

import json
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import jsonschema_rs

from schemaward_inspect.shapes import levels

from .linking import LISTS, MAPS, SINGLES
from .patterns import LINEAR_ENGINE, Pattern

Check = Callable[[Any], bool]

_EXACT_BELOW = 1 << 53
_WITH_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "const", "enum")
# It goes through a longer enum entry by entry, unless that has only strings or only integers.
_LONGEST_SEARCHED = 16


class NotExactError(Exception):
    pass


def _compiled(schema: Any) -> Check:
    options: dict[str, Any] = {"pattern_options": LINEAR_ENGINE, "validate_formats": True, "offline": True}
    return jsonschema_rs.Draft202012Validator(schema, **options).is_valid


def _for_each_part(reference: str) -> dict[str, Any]:
    return {"items": {"$ref": reference}, "additionalProperties": {"$ref": reference}}


_has_only_exact_numbers = _compiled(
    {"exclusiveMinimum": -_EXACT_BELOW, "exclusiveMaximum": _EXACT_BELOW, **_for_each_part("#")}
)


@cache
def nests_within(depth: int) -> Check:
    rungs = {f"d{left}": _for_each_part(f"#/$defs/d{left - 1}") for left in range(1, depth + 1)}
    return _compiled({"$ref": f"#/$defs/d{depth}", "$defs": rungs | {"d0": {"not": {"type": ["array", "object"]}}}})


class NativeValidator:
    def __init__(self, plan: bytes, patterns: dict[str, Pattern]) -> None:
        self._patterns = patterns
        self._minds_large_numbers = False
        schema = json.loads(plan)
        for each in _subschemas(schema):
            self._adapt(each)
        try:
            self.passes = _compiled(schema)
        except ValueError:  # as for a plan that nests deeper than it reads
            raise NotExactError from None

    def takes(self, value: Any) -> bool:
        return not self._minds_large_numbers or _has_only_exact_numbers(value)

    def _adapt(self, schema: dict[str, Any]) -> None:
        choices = schema.get("enum", ())
        is_searched = len(choices) > _LONGEST_SEARCHED and {*map(type, choices)} - {type(None)} not in ({str}, {int})
        if is_searched or "integerLiteral" in schema or type(schema.get("multipleOf", 1)) is not int:
            raise NotExactError
        operands = [schema[keyword] for keyword in _WITH_NUMBERS if keyword in schema]
        self._minds_large_numbers |= "multipleOf" in schema or "uniqueItems" in schema or _has_large_number(operands)
        if "pattern" in schema:
            schema["pattern"] = self._linear(schema["pattern"])
        if by_pattern := schema.get("patternProperties"):
            # Two patterns may be written alike once translated, so each gets a tail that matches nothing.
            written = (f"{self._linear(source)}(?:){{{number}}}" for number, source in enumerate(by_pattern))
            schema["patternProperties"] = dict(zip(written, by_pattern.values(), strict=True))

    def _linear(self, source: str) -> str:
        if (linear := self._patterns[source].linear_source) is None:
            raise NotExactError
        return linear


def _subschemas(root: Any) -> Iterator[dict[str, Any]]:
    schemas = [root]
    for schema in schemas:
        for keyword, held in schema.items() if type(schema) is dict else ():
            if keyword in SINGLES:
                schemas.append(held)
            elif keyword in LISTS or keyword in MAPS or keyword == "$defs":
                schemas += held if keyword in LISTS else held.values()
        if type(schema) is dict:
            yield schema


def _has_large_number(values: list[Any]) -> bool:
    members = (
        part for level in levels(values) for each in level for part in (each.values() if type(each) is dict else each)
    )
    return any(type(each) in (int, float) and abs(each) >= _EXACT_BELOW for each in members)
