"""Proves, keyword by keyword, that a schema takes all of a case. What cannot be proved is a doubt."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from schemaward_inspect.dialects import JUDGES
from schemaward_inspect.keys import folded
from schemaward_inspect.patterns.tree import Anchor, Backreference, Look, holds, may_be_empty

from ..engines.letter_case import Declared
from ..engines.linking import LISTS, MAPS, SINGLES, Linked
from ..engines.patterns import parsed
from ..engines.reference import Schema
from ..engines.values import exactly
from .cases import Case, Nodes, cases, in_place, item_of, member_of, passes, takes_kind
from .samples import Samples, other_keys

_MOST_TRIED, _MOST_KEPT = 300, 8
# Each of these means something only with the others of its group.
_GROUPS = (
    ("properties", "patternProperties", "additionalProperties"),
    ("prefixItems", "items"),
    ("contains", "minContains", "maxContains"),
    ("if", "then", "else"),
)
_GROUP_OF = {keyword: group for group in _GROUPS for keyword in group}


class Doubt(NamedTuple):
    """`values` makes those that might show it to be a break."""

    node: Linked
    keyword: str
    values: Callable[[], Iterable[Any]]


class Prover:
    """One that `minds_case` takes a declared key in another letter case to be refused, as it is in arguments."""

    def __init__(self, *, minds_case: bool) -> None:
        self._minds_case, self._samples = minds_case, Samples()
        # A pair that is being compared is assumed to hold, as is usual for recursive types.
        self._doubts: dict[tuple[int, ...], list[Doubt]] = {}
        self._same: dict[tuple[int, int], bool] = {}

    def doubts(self, nodes: Nodes, target: Linked, *, is_arguments: bool = False) -> list[Doubt]:
        """Empty if `target` takes all that `nodes` take together."""
        if target is True or any(each is False or self._is_same(each, target) for each in nodes):
            return []
        if (key := (is_arguments, id(target), *map(id, nodes))) not in self._doubts:
            known, self._doubts[key] = len(self._doubts), []
            split = ((case, kind) for case in cases(nodes, is_arguments=is_arguments) for kind in case.kinds)
            sent = (each for each in split if each[1] == "object" or not is_arguments)
            if found := [each for case, kind in sent for each in self._of_case(case, kind, target)]:
                for proved in [each for each in islice(self._doubts, known, None) if not self._doubts[each]]:
                    del self._doubts[proved]  # it may have rested on the assumption
                self._doubts[key] = found
        return self._doubts[key]

    def _is_same(self, one: Any, other: Any) -> bool:
        if type(one) is not dict or type(other) is not dict:
            return one is other
        if (key := (id(one), id(other))) not in self._same:
            known, self._same[key] = len(self._same), True
            if one.keys() != other.keys() or not all(self._has_same(one, other, each) for each in one):
                for assumed in [each for each in islice(self._same, known, None) if self._same[each]]:
                    del self._same[assumed]
                self._same[key] = False
        return self._same[key]

    def _has_same(self, one: Schema, other: Schema, keyword: str) -> bool:
        if keyword not in one or keyword not in other:
            return keyword not in one and keyword not in other
        a, b = one[keyword], other[keyword]
        if keyword in SINGLES or keyword == "$ref":
            return self._is_same(a, b)
        if keyword in LISTS or keyword in MAPS:
            a, b = (dict(enumerate(e)) if keyword in LISTS else {_plain(k): v for k, v in e.items()} for e in (a, b))
            return a.keys() == b.keys() and all(self._is_same(a[key], b[key]) for key in a)
        return bool(set(a) == set(b) if type(a) is list else _plain(a) == _plain(b))

    def _of_case(self, case: Case, kind: str, target: Linked) -> list[Doubt]:
        if target is True or any(self._is_same(each, target) for each in case.nodes):
            return []
        if (listed := case.listed(kind)) is not None:
            refused = [each for each in listed if not passes(each, [target])]
            return [Doubt(target, "enum", lambda: refused)] if refused else []
        samples = partial(self._samples.of, case, kind, target or {})
        if target is False or not takes_kind(target, kind):
            return [Doubt(target, "type", samples)]
        found: list[Doubt] = []
        for group in dict.fromkeys(_GROUP_OF.get(each, (each,)) for each in target if each != "type"):
            is_known = not group[0].startswith("unevaluated") and any(
                all(self._has_same(node, target, each) for each in group) for node in case.nodes
            )
            if not is_known and kind in JUDGES.get(group[0], [kind]):
                outcome = self._of_keyword(case, kind, target, group[0])
                found += [Doubt(target, group[0], samples)] * (not outcome) if type(outcome) is bool else outcome
        return found

    def _of_keyword(self, case: Case, kind: str, target: Schema, keyword: str) -> Any:
        """Whether it surely holds, or else its doubts."""
        held: Any = target.get(keyword)
        match keyword:
            case "$ref" | "allOf":
                return [d for each in (held if keyword == "allOf" else [held]) for d in self._of_case(case, kind, each)]
            case "anyOf" | "oneOf":
                return self._of_union(case, kind, target, keyword)
            case "not":
                return self._overlaps(case, kind, held, target, keyword)
            case "if":
                if "if" not in target:
                    return True
                meeting = [each for other in cases((held,)) if (each := case.joined(other)).has(kind)]
                otherwise = (
                    self._of_case(case, kind, target.get("else", True)) if self._of_case(case, kind, held) else []
                )
                return [d for each in meeting for d in self._of_case(each, kind, target.get("then", True))] + otherwise
            case "minimum" | "exclusiveMinimum" | "maximum" | "exclusiveMaximum":
                sign = 1 if keyword.endswith("inimum") else -1
                bound = case.bounds(kind)[sign < 0]
                return bound is not None and (sign * bound[0], bound[1]) >= (sign * Fraction(held), keyword[0] == "e")
            case "multipleOf":
                return any(each % Fraction(exactly(held.step)) == 0 for each in case.steps + [1] * (kind == "integer"))
            case "minLength" | "minItems" | "minProperties":
                return bool(case.sizes(kind)[0] >= held)
            case "maxLength" | "maxItems" | "maxProperties":
                return bool(case.sizes(kind)[1] <= held)
            case "pattern":
                tree = parsed(held.source).tree
                return may_be_empty(tree) and not any(holds(tree, each) for each in (Anchor, Look, Backreference))
            case "uniqueItems":
                return not held or case.sizes(kind)[1] <= 1
            case "contains":
                return target.get("minContains") == 0 and "maxContains" not in target
            case "prefixItems":
                return self._of_items(case, target)
            case "unevaluatedItems":
                return "items" in target or self._of_items(
                    case, {"prefixItems": [True] * len(target.get("prefixItems", ())), "items": held}
                )
            case "required":
                return set(held) <= set(case.required)
            case "dependentRequired":
                return all(
                    False in case.member(key) or set(each) <= {key, *case.required} for key, each in held.items()
                )
            case "dependentSchemas":
                return [
                    d
                    for key, each in held.items()
                    if False not in case.member(key)
                    for d in self._of_case(case, kind, each)
                ]
            case "propertyNames":
                names = (_STRING, *case.all("propertyNames"))
                is_open = case.has_other_keys or bool(case.patterns)
                usable = (key for key in case.keys if False not in case.member(key) and passes(key, names))
                return not (is_open and self.doubts(names, held)) and all(passes(key, [held]) for key in usable)
            case "properties":
                return self._of_members(case, target)
            case "unevaluatedProperties":  # this asks more than it does, where only a branch evaluates a key
                parts = in_place([target], ("$ref", "allOf"))
                evaluated = {key: True for each in parts for key in each.get("properties", ())}
                is_moot = any("additionalProperties" in each for each in parts)
                return is_moot or self._of_members(case, {"properties": evaluated, "additionalProperties": held})
        return False

    def _of_union(self, case: Case, kind: str, target: Schema, keyword: str) -> list[Doubt]:
        branches, found = target[keyword], []
        for number, branch in enumerate(branches):
            if not (doubts := self._of_case(case, kind, branch)):
                others = [*branches[:number], *branches[number + 1 :]] if keyword == "oneOf" else []
                return [each for other in others for each in self._overlaps(case, kind, other, target, keyword)]
            found.append(doubts)
        return [each for doubts in sorted(found, key=len) for each in doubts]

    def _overlaps(self, case: Case, kind: str, other: Linked, target: Schema, keyword: str) -> list[Doubt]:
        if any(self._is_same(other, each) for each in case.excluded):
            return []
        meeting = (each for part in cases((other,)) if (each := case.joined(part)).has(kind))
        return [Doubt(target, keyword, partial(self._samples.of, each, kind, {})) for each in meeting]

    def _of_items(self, case: Case, target: Schema) -> list[Doubt]:
        indexes = range(int(min(max(case.prefix, len(target.get("prefixItems", ()))) + 1, case.sizes("array")[1])))
        return [
            self._inside(doubt, item_of(target, index), partial(self._samples.with_item, case, index))
            for index in indexes
            for doubt in self.doubts(case.item(index), item_of(target, index))
        ]

    def _of_members(self, case: Case, target: Schema) -> list[Doubt]:
        found: list[Doubt] = []
        theirs = target.get("patternProperties", {})
        for key in dict.fromkeys((*case.keys, *target.get("properties", ()))):
            for each in member_of(target, key):
                put = partial(self._samples.with_member, case, key)
                found += (self._inside(doubt, each, put) for doubt in self.doubts(case.member(key), each))
        spellings = {folded(each) for each in target.get("properties", ()) if self._minds_case}
        for key in (each for each in case.keys if folded(each) in spellings and each not in target["properties"]):
            found += [Doubt(target, "properties", partial(self._with_key, case, key))] * (False not in case.member(key))
        # Any other key fits one of the case's patterns, or none of them.
        ours = {pattern.source for pattern, _ in case.patterns}
        groups: list[tuple[str | None, Nodes]] = [(pattern.source, (each,)) for pattern, each in case.patterns]
        groups += [(None, tuple(case.all("additionalProperties")))] * case.has_other_keys
        for source, nodes in groups:
            applying = [each for pattern, each in theirs.items() if source or pattern.source not in ours]
            if not any(pattern.source == source for pattern in theirs):
                applying.append(target.get("additionalProperties", True))
            for each in applying:
                put_anywhere = partial(self._with_other_member, case, target)
                found += (self._inside(doubt, each, put_anywhere) for doubt in self.doubts(nodes, each))
        return found

    def _with_key(self, case: Case, key: str) -> Iterator[Any]:
        samples = self._samples
        return (each for value in samples.few(case.member(key)) for each in samples.with_member(case, key, value))

    def _with_other_member(self, case: Case, target: Schema, value: Any) -> Iterator[Any]:
        keys = other_keys(case) + other_keys(Case((target,), (), case.keys, True)) * case.has_other_keys
        return (each for key in keys for each in self._samples.with_member(case, key, value))

    @staticmethod
    def _inside(doubt: Doubt, target: Linked, put: Callable[[Any], Iterable[Any]]) -> Doubt:
        """The same doubt, about the object or array that holds its value."""
        return doubt._replace(values=lambda: (each for part in refused_by(target, doubt) for each in put(part)))


_STRING = {"type": ["string"]}


def refused_by(target: Linked, doubt: Doubt) -> Iterator[Any]:
    declared = Declared.at_root(target)

    def is_refused(value: Any) -> bool:
        is_nested = type(value) in (dict, list)
        return not passes(value, [target]) or (is_nested and any(declared.violations(value)))

    return islice(filter(is_refused, islice(doubt.values(), _MOST_TRIED)), _MOST_KEPT)


def _plain(operand: Any) -> Any:
    """What a linked operand was made from."""
    return next(
        (getattr(operand, each) for each in ("source", "identities", "step", "name") if hasattr(operand, each)), operand
    )
