"""The reference tier: jsonschema's 2020-12 keywords, with those that it gets wrong replaced.

As it comes (4.26.0), it uses Python's `re` and divides floats for `multipleOf`. Its `uniqueItems` is quadratic and
misses some duplicates, and its messages repeat the value.

A linked plan has no URIs, so the keywords run on a small driver instead of jsonschema's own. That one builds a
validator and a resolver for each sub-schema, which is most of its time, and its resolver can fetch.
"""

import operator
import time
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from schemaward_inspect.text import Step

from .linking import Fault, Linked, is_additional
from .patterns import Pattern
from .values import all_distinct, exactly, is_whole

Errors = Iterator[ValidationError]
Schema = dict[str, Any]
Keyword = Callable[[Any, Any, Any, Any], Iterable[ValidationError] | None]

_STEPS_BETWEEN_CLOCK_READS = 64
# References within references, on one stack.
_MOST_NESTED = 24
_NUMBERS = (int, float, Decimal)


class OutOfTimeError(Exception):
    pass


class _TooDeepError(Exception):
    """Its arguments are a value and a schema that must be judged first, on a stack of their own."""


class Reference:
    """One value's judge. With a `deadline` in process time, it raises OutOfTimeError soon after that.

    It then also runs no pattern that may be slow, since nothing but the end of the worker could stop one.
    """

    @staticmethod
    def is_type(value: Any, name: str) -> bool:
        """Only this tier takes a Decimal, which is a number as it was written."""
        if name == "integer" and type(value) is Decimal:
            return is_whole(value)
        return bool(Draft202012Validator.TYPE_CHECKER.is_type(value, name))

    def __init__(self, deadline: float | None = None) -> None:
        self._deadline = deadline
        self._steps = self._depth = self._only_asking = 0
        self._verdicts: dict[tuple[int, int], bool] = {}
        self._evaluated: dict[tuple[int, int], set[Step]] = {}

    def faults(self, schema: Linked, value: Any, at: tuple[Step, ...] = ()) -> Iterator[Fault]:
        for error in self.descend(value, schema):
            keyword = str(error.validator)
            key = error.message if keyword in ("propertyNames", "unevaluatedProperties") else None
            yield Fault((*at, *error.path), keyword, error.schema, error.instance, key)

    def passes(self, value: Any, schema: Linked) -> bool:
        self._only_asking += 1
        try:
            return next(self.descend(value, schema), None) is None
        finally:
            self._only_asking -= 1

    def passes_target(self, value: Any, target: Linked) -> bool:
        """Remembers each verdict, so that recursion which branches is not exponential, and never runs out of stack."""
        if (verdict := self._verdicts.get((id(value), id(target)))) is not None:
            return verdict
        if self._depth > _MOST_NESTED:
            raise _TooDeepError(value, target)
        waiting, depth = [(value, target)], self._depth
        while waiting:
            value, target = waiting[-1]
            self._depth = depth + 1
            try:
                verdict = self._verdicts[id(value), id(target)] = self.passes(value, target)
                waiting.pop()
            except _TooDeepError as deeper:
                if depth:
                    raise
                waiting.append(deeper.args)
            finally:
                self._depth = depth
        return bool(verdict)

    def follow(self, target: Linked, value: Any, schema: Schema) -> Errors | None:
        if self.passes_target(value, target):
            return None
        return iter([ValidationError("")]) if self._only_asking else self.descend(value, target)

    def search(self, pattern: Pattern, text: str) -> bool:
        if pattern.may_be_slow and self._deadline is not None:
            raise OutOfTimeError
        return pattern.search(text)

    def check_time(self) -> None:
        if self._deadline is not None and time.process_time() > self._deadline:
            raise OutOfTimeError

    def descend(self, instance: Any, schema: Linked, path: Step | None = None, schema_path: object = None) -> Errors:
        self._steps += 1
        if not self._steps % _STEPS_BETWEEN_CLOCK_READS:
            self.check_time()
        if schema is True:
            return
        for keyword, operand in (("false", None),) if schema is False else schema.items():
            for error in _KEYWORDS[keyword](self, operand, instance, schema) or ():
                if type(error.validator) is not str:
                    error.validator, error.schema, error.instance = keyword, schema, instance
                if path is not None:
                    error.path.appendleft(path)
                yield error

    def evaluated(self, value: Any, schema: Linked, *, asking: bool = False) -> set[Step]:
        """The keys or indexes of `value` that `schema` evaluates, supposing that it passes."""
        if isinstance(schema, bool):
            return set()
        is_object = type(value) is dict
        rest, unevaluated = (
            ("additionalProperties", "unevaluatedProperties") if is_object else ("items", "unevaluatedItems")
        )
        if rest in schema or (unevaluated in schema and not asking):
            return set(value if is_object else range(len(value)))
        found: set[Step]
        if is_object:
            found = {key for key in value if not is_additional(schema, key)}
        else:
            found = set(range(len(schema.get("prefixItems", ()))))
            if "contains" in schema:
                found.update(index for index, item in enumerate(value) if self.passes(item, schema["contains"]))
        for applied in self._applied(value, schema):
            if (key := (id(value), id(applied))) not in self._evaluated:
                self._evaluated[key] = self.evaluated(value, applied)
            found |= self._evaluated[key]
        return found

    def _applied(self, value: Any, schema: Schema) -> Iterator[Linked]:
        """The sub-schemas on this same value whose evaluations count."""
        for keyword, operand in schema.items():
            if keyword == "$ref":
                yield operand
            elif keyword == "allOf":
                yield from operand
            elif keyword in ("anyOf", "oneOf"):
                yield from (branch for branch in operand if self.passes(value, branch))
            elif keyword == "if":
                holds = self.passes(value, operand)
                yield from (operand, schema.get("then", True)) if holds else (schema.get("else", True),)
            elif keyword == "dependentSchemas" and type(value) is dict:
                yield from (each for name, each in operand.items() if name in value)


def _rule(holds: Callable[[Reference, Any, Any], object], *kinds: type) -> Keyword:
    """A keyword that fails once, on values of `kinds` or of any kind. Unlike jsonschema's, it prints no value."""

    def keyword(driver: Reference, operand: Any, value: Any, schema: Schema) -> list[ValidationError] | None:
        if (kinds and type(value) not in kinds) or holds(driver, operand, value):
            return None
        return [ValidationError("")]

    return keyword


def _bound(holds: Callable[[Any, Any], bool]) -> Keyword:
    return _rule(
        lambda driver, bound, value: holds(value, exactly(bound) if type(value) is Decimal else bound), *_NUMBERS
    )


def _has_type(driver: Reference, names: list[str], value: Any) -> bool:
    return any(driver.is_type(value, name) for name in names)


def _exactly_one(driver: Reference, branches: list[Linked], value: Any) -> bool:
    passing = (True for branch in branches if driver.passes(value, branch))
    return next(passing, False) and not next(passing, False)


def _has_dependents(driver: Reference, dependents: dict[str, list[str]], value: Schema) -> bool:
    return all(other in value for name, others in dependents.items() if name in value for other in others)


def _if(driver: Reference, condition: Linked, value: Any, schema: Schema) -> Errors:
    return driver.descend(value, schema.get("then" if driver.passes(value, condition) else "else", True))


def _pattern_properties(driver: Reference, patterns: Any, value: Any, schema: Schema) -> Errors:
    for key in value if type(value) is dict else ():
        for pattern, each in patterns.items():
            if driver.search(pattern, key):
                yield from driver.descend(value[key], each, key)


def _additional_properties(driver: Reference, rest: Linked, value: Any, schema: Schema) -> Errors:
    for key in value if type(value) is dict and rest is not True else ():
        if is_additional(schema, key):
            if rest is False:
                yield ValidationError("")
                return
            yield from driver.descend(value[key], rest, key)


def _property_names(driver: Reference, names: Linked, value: Any, schema: Schema) -> Errors:
    return (ValidationError(key) for key in (value if type(value) is dict else ()) if not driver.passes(key, names))


def _contains(driver: Reference, wanted: Linked, value: Any, schema: Schema) -> Errors:
    if type(value) is list:
        least, most, count = schema.get("minContains", 1), schema.get("maxContains"), 0
        for item in value:
            if most is None and count >= least:
                break
            count += driver.passes(item, wanted)
        if count < least or (most is not None and count > most):
            yield ValidationError("")


def _unevaluated(kind: type[Any]) -> Keyword:
    def keyword(driver: Reference, rest: Linked, value: Any, schema: Schema) -> Errors:
        if type(value) is kind and rest is not True:
            evaluated = driver.evaluated(value, schema, asking=True)
            for step in value if kind is dict else range(len(value)):
                if step in evaluated:
                    continue
                if rest is False and kind is dict:
                    yield ValidationError(str(step))
                else:
                    yield from driver.descend(value[step], rest, step)

    return keyword


_KEYWORDS: dict[str, Keyword] = {
    **Draft202012Validator.VALIDATORS,
    **dict.fromkeys(("then", "else", "minContains", "maxContains"), lambda *read_by_their_sibling: None),
    "false": _rule(lambda driver, operand, value: False),
    "$ref": Reference.follow,
    "type": _rule(_has_type),
    "integerLiteral": _rule(lambda driver, operand, value: False, float, Decimal),
    "minimum": _bound(operator.ge),
    "maximum": _bound(operator.le),
    "exclusiveMinimum": _bound(operator.gt),
    "exclusiveMaximum": _bound(operator.lt),
    "enum": _rule(lambda driver, choices, value: value in choices),
    "const": _rule(lambda driver, choices, value: value in choices),
    "multipleOf": _rule(lambda driver, multiples, value: value in multiples, *_NUMBERS),
    "pattern": _rule(lambda driver, pattern, value: driver.search(pattern, value), str),
    "format": _rule(lambda driver, known, value: value in known, str),
    "uniqueItems": _rule(lambda driver, wanted, value: not wanted or all_distinct(value), list),
    "required": _rule(lambda driver, names, value: all(name in value for name in names), dict),
    "dependentRequired": _rule(_has_dependents, dict),
    "anyOf": _rule(lambda driver, branches, value: any(driver.passes(value, branch) for branch in branches)),
    "oneOf": _rule(_exactly_one),
    "not": _rule(lambda driver, schema, value: not driver.passes(value, schema)),
    "if": _if,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "propertyNames": _property_names,
    "contains": _contains,
    "unevaluatedProperties": _unevaluated(dict),
    "unevaluatedItems": _unevaluated(list),
}
