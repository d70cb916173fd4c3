"""Lists the violations of a value already known to be invalid, within a time limit."""

import time
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from schemaward_inspect.text import Step, pointer, quoted

from ..protocol.frames import MOST_VIOLATIONS, Violation
from .linking import Fault, Linked
from .reference import OutOfTimeError, Reference
from .violations import expected_types, expected_values, messages, quick_message

Explained = tuple[tuple[Step, ...], str, str]

_CHOICE = ("const", "enum")
_VAGUE = ("anyOf", "oneOf", "schema")
_FAULTS_COMPARED = 8
_PLAN_ONLY = {"integerLiteral": "type"}


def brief(fault: Fault) -> Violation:
    """A violation that needs no more evaluation, to stand if explaining is cut short."""
    return Violation(pointer(fault.path), _PLAN_ONLY.get(fault.keyword, fault.keyword), quick_message(fault))


def explain(root: Linked, value: Any, first: Fault, seconds: float) -> tuple[list[Violation], bool, list[Fault]]:
    """The violations, at least one; whether there may be more; and the faults behind them."""
    found, truncated = explained(root, value, first, seconds)
    violations = [Violation(pointer(path), _PLAN_ONLY.get(keyword, keyword), text) for path, keyword, text in found]
    return violations, truncated, list(found.values())


def explained(root: Linked, value: Any, first: Fault, seconds: float) -> tuple[dict[Explained, Fault], bool]:
    reference = Reference(time.process_time() + seconds)
    found: dict[Explained, Fault] = {}
    try:
        for fault in reference.faults(root, value):
            for each, cause in _expand(reference, fault):
                if each not in found and len(found) == MOST_VIOLATIONS:
                    return found, True
                found.setdefault(each, cause)
                reference.check_time()
    except (OutOfTimeError, RecursionError):
        is_among = any(each[:2] == (first.path, first.keyword) for each in found) or (found and first.keyword in _VAGUE)
        return dict(islice((found if is_among else _alone(first) | found).items(), MOST_VIOLATIONS)), True
    return found or _alone(first), False


def mistyped(reference: Reference, schema: Linked, value: Any) -> Iterator[Fault]:
    """The parts of `value` that have the wrong type, in the nearest branch of each union."""
    for fault in reference.faults(schema, value):
        yield from (cause for (_, keyword, _), cause in _expand(reference, fault) if keyword == "type")


def _alone(fault: Fault) -> dict[Explained, Fault]:
    return {(fault.path, fault.keyword, next(messages(fault))): fault}


def _expand(reference: Reference, fault: Fault) -> Iterator[tuple[Explained, Fault]]:
    if fault.keyword in ("anyOf", "oneOf"):
        yield from _union(reference, fault)
    elif fault.keyword == "propertyNames":
        inner = next(reference.faults(fault.schema["propertyNames"], fault.key))
        why = "" if inner.keyword == "false" else f": {next(_expand(reference, inner))[0][2]}"
        yield (fault.path, fault.keyword, f"the key {quoted(fault.key)} is not allowed{why}"), fault
    else:
        yield from (((fault.path, fault.keyword, message), fault) for message in messages(fault))


def _union(reference: Reference, union: Fault) -> Iterator[tuple[Explained, Fault]]:
    """The faults of the nearest branch or, if every branch fails at once in the same way, what any would take."""
    branches = union.schema[union.keyword]
    tries = [reference.faults(branch, union.value, union.path) for branch in branches]
    leading = [list(islice(faults, 1)) for faults in tries]
    if passing := [str(number) for number, faults in enumerate(leading, 1) if not faults]:
        message = f"must match exactly one alternative, but matches {' and '.join(passing[:2])}"
        yield (union.path, "oneOf", message), union
        return
    fitting = [
        n for n, (fault,) in enumerate(leading) if fault.path != union.path or fault.keyword not in ("type", "false")
    ]
    if not fitting:
        names = dict.fromkeys(name for (fault,) in leading if fault.keyword == "type" for name in fault.schema["type"])
        message = expected_types(names, union.value) if names else next(messages(union))
        yield (union.path, "type" if names else "false", message), union
        return
    firsts = [leading[n][0] for n in fitting]
    if len(fitting) > 1 and all(fault.keyword in _CHOICE and fault.path == firsts[0].path for fault in firsts):
        allowed = [each for fault in firsts for each in fault.schema[fault.keyword].values]
        yield (firsts[0].path, "enum", expected_values(allowed, firsts[0].value)), union
        return
    # A branch whose tag differs is not the one meant, and is not worth descending into.
    meant = [n for n in fitting if not _wrong_tag(branches[n], union, reference)] or fitting
    for n in meant if len(meant) > 1 else ():
        leading[n] += islice(tries[n], _FAULTS_COMPARED)
    nearest = min(meant, key=lambda n: (len(leading[n]), -len(leading[n][0].path)))
    note = f" (nearest {union.keyword} alternative: {nearest + 1} of {len(branches)})"
    for fault in chain(leading[nearest], tries[nearest]):
        for (path, keyword, message), cause in _expand(reference, fault):
            yield (path, keyword, message if " alternative: " in message else message + note), cause


def _wrong_tag(branch: Any, union: Fault, reference: Reference) -> bool:
    """Whether the value has a property that the branch fixes to something else."""
    while type(branch) is dict and "properties" not in branch and "$ref" in branch:
        branch = branch["$ref"]
    if type(branch) is not dict or type(union.value) is not dict:
        return False
    return any(
        name in union.value and _is_tag(schema) and not reference.passes(union.value[name], schema)
        for name, schema in branch.get("properties", {}).items()
    )


def _is_tag(schema: Any) -> bool:
    schema = schema.get("$ref", schema) if type(schema) is dict else schema
    return type(schema) is dict and any(keyword in schema and len(schema[keyword].values) == 1 for keyword in _CHOICE)
