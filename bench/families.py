"""The combinatorial-explosion suite. Each case's right verdict follows from how it is built."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tests.support.schemas import ladder, nested, obj


class Case(NamedTuple):
    """`valid` is None where the schema has no meaning: Schemaward must refuse it, and a peer may give any verdict."""

    schema: Any
    value: Any
    valid: bool | None


class Family(NamedTuple):
    make: Callable[[int], Case]
    sizes: tuple[int, ...]


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def case(schema, value, valid, definitions=None):
    return Case(obj(q=schema) | ({"$defs": definitions} if definitions else {}), {"q": value}, valid)


def rungs(rung, value=lambda depth: 1, *, valid=True, last=None):
    """A ladder whose every rung applies the next one twice."""

    def make(depth):
        definitions = {f"n{n}": rung(ref(f"n{n + 1}")) for n in range(depth)}
        return case(ref("n0"), value(depth), valid, definitions | {f"n{depth}": last or {"minimum": 0}})

    return Family(make, (6, 16, 28))


def in_objects(depth):
    return nested(depth, lambda inner: {"a": inner})


def unevaluated(keyword, core, value):
    def make(depth):
        return case(nested(depth, lambda inner: {"anyOf": [inner], keyword: False}, core), value, True)

    return Family(make, (6, 16, 28))


def references(count, last):
    return {f"n{n}": ref(f"n{n + 1}") for n in range(count)} | {f"n{count}": last}


def patterned(pattern, text, sizes):
    """The same pattern on a value and on a key. It matches neither."""
    on_key = lambda n: {"patternProperties": {pattern(n): True}, "additionalProperties": False}  # noqa: E731
    return (
        Family(lambda n: case({"pattern": pattern(n)}, text(n), False), sizes),
        Family(lambda n: case(on_key(n), {text(n): 1}, False), sizes),
    )


def names(count):
    return [f"k{number}" for number in range(count)]


NEVER = {"type": "string", "minLength": 1_000_000}
HEADLINE = "ladder: anyOf"
_BACKTRACKING = patterned(lambda n: r"^([0-9]+)+\1$", lambda n: "1" * n + "x", (16, 26, 60))
_NESTED = patterned(lambda n: "^([0-9]+)+$", lambda n: "1" * n + "x", (16, 26, 60))
_QUADRATIC = patterned(lambda n: "[a-z]*[0-9]", lambda n: "a" * n, (1000, 20_000, 200_000))
_HUNGRY = patterned(lambda n: f"^(?:(a?)(c?)){{{n}}}b", lambda n: "", (1000, 1_000_000, 1_000_000_000))
_FIELD = {"type": ["string", "integer"], "minLength": 1, "maxLength": 9, "minimum": 0, "maximum": 9, "multipleOf": 1}
# Each value is valid, and cheap for us.
AGAINST_HOSTS = {
    "host: skipped branch": Family(
        lambda n: case({"anyOf": [{"maxLength": 1, "pattern": "^(a+)+$"}, {"type": "string"}]}, "a" * n + "!", True),
        (16, 60),
    ),
    "host: Arabic digits": Family(lambda n: case({"pattern": r"^(\d+)+$|!"}, "\u0663" * n + "!", True), (16, 60)),
    "host: uniqueItems": Family(
        lambda n: case({"uniqueItems": True}, [{"id": i} for i in range(n)], True), (60, 60_000)
    ),
    "host: uniqueItems, skipped": Family(
        lambda n: case(
            {"anyOf": [{"items": {"type": "string"}, "uniqueItems": True}, {"type": "array"}]},
            [{"id": i} for i in range(n)],
            True,
        ),
        (60, 60_000),
    ),
    "host: enum of objects": Family(
        lambda n: case({"items": {"enum": [{"id": i} for i in range(n)]}}, [{"id": n - 1}] * 10 * n, True), (40, 4000)
    ),
    "host: slow format": Family(lambda n: case({"format": "url"}, "http://" + ":" * n + " ", True), (20, 200_000)),
    "host: tagged recursion": Family(
        lambda n: case(
            ref("n"),
            nested(n, lambda inner: {"op": "or", "a": inner}, {"op": "or"}),
            True,
            {"n": {"oneOf": [obj(op={"const": op}, a=ref("n")) for op in ("and", "or")]}},
        ),
        (6, 60),
    ),
    "host: chained recursion": Family(
        lambda n: case(
            {"anyOf": [{"maxItems": 0, **ref("n0")}, {"type": "array"}]},
            nested(n),
            True,
            {f"n{i}": {"items": ref(f"n{i}"), "allOf": [ref(f"n{i + 1}")]} for i in range(9)} | {"n9": {"minimum": 0}},
        ),
        (6, 55),
    ),
    "host: uniqueItems, misapplied": Family(
        lambda n: case(
            {"prefixItems": [True], "items": {"maxItems": 100, "uniqueItems": True}},
            [[{"id": i} for i in range(n)]],
            True,
        ),
        (60, 60_000),
    ),
    "host: unevaluatedItems": Family(
        lambda n: case({"contains": {"type": "integer"}, "unevaluatedItems": False}, [0] * n, True), (20, 200_000)
    ),
    "host: paths to an anchor": Family(lambda n: case({"pattern": f"(?:^|^){{{n}}}$|a"}, "a", True), (4, 34)),
    "host: quoted at each level": Family(
        lambda n: case(
            ref("n"),
            nested(n, core="a" * 1_000_000),
            True,
            {"n": {"anyOf": [*[{"type": "null"}] * 18, {"type": "string"}, {"type": "array", "items": ref("n")}]}},
        ),
        (2, 60),
    ),
    "host: inlined references": Family(
        lambda n: case(
            obj(**dict.fromkeys(names(n), ref("n"))), {}, True, {"n": obj(**dict.fromkeys(names(n), NEVER))}
        ),
        (10, 900),
    ),
}


def doubling(depth, link=ref, rung=lambda inner: obj(a=inner, b=inner), last=None):
    """Definitions that cost a validator nothing, since a value takes one way down, and double when they are inlined."""
    return {f"n{n}": rung(link(f"n{n + 1}")) for n in range(depth)} | {f"n{depth}": last or {"type": "string"}}


def spellings(count):
    """References to the definition `abcd`, with different letters percent-encoded."""
    return [
        ref("".join(f"%{ord(letter):x}" if number >> at & 1 else letter for at, letter in enumerate("abcd")))
        for number in range(count)
    ]


def in_data(depth):
    rungs = doubling(depth, lambda name: {"$ref": f"#/properties/q/default/{name}"}, lambda inner: [inner, inner])
    return case({"type": "object", "default": rungs}, {}, True)


def ring(length):
    """Each definition is one step from the root, and a path through them all is long."""
    definitions = {f"n{n}": nested(8, lambda inner: obj(a=inner), ref(f"n{(n + 1) % length}")) for n in range(length)}
    return case(obj(**{name: ref(name) for name in definitions}), {}, True, definitions)


def wide_maps(inner):
    return {"anyOf": [{"type": "array", "items": inner}, {"type": "object", "additionalProperties": inner}]}


# These hang a framework as it writes references out. The smaller size is shown as it is.
AGAINST_FRAMEWORKS = {
    "framework: ladder": Family(lambda n: case(ref("n0"), {"a": {}}, True, doubling(n)), (4, 28)),
    "framework: long description": Family(
        lambda n: case(ref("n0"), {}, True, doubling(n, last={"description": "a" * 500_000})), (1, 12)
    ),
    "framework: paths through cycles": Family(
        lambda n: case(ref("k0"), {"k1": {}}, True, dict.fromkeys(names(n), obj(**{k: ref(k) for k in names(n)}))),
        (3, 12),
    ),
    "framework: one cycle, many spellings": Family(
        lambda n: case(ref("abcd"), {}, True, {"abcd": obj(**dict(zip(names(n), spellings(n), strict=True)))}), (1, 12)
    ),
    "framework: ladder in data": Family(in_data, (4, 28)),
    "framework: unused ladder": Family(
        lambda n: case({}, 1, True, {"first": obj(a=ref("n0"))} | doubling(n, rung=wide_maps)), (4, 28)
    ),
    "framework: long ring": Family(ring, (2, 30)),
}

FAMILIES = {
    HEADLINE: Family(lambda depth: Case(ladder(depth), {"q": 1}, False), (4, 6, 8, 10, 14, 16, 18, 22, 26)),
    "ladder: allOf": rungs(lambda n: {"allOf": [n, n]}),
    "ladder: oneOf": rungs(lambda n: {"oneOf": [n, n]}, valid=False, last=NEVER),
    "ladder: not": rungs(lambda n: {"not": {"not": n}, **n}),
    "ladder: if, then": rungs(lambda n: {"if": n, "then": n}),
    "ladder: if, else": rungs(lambda n: {"if": n, "else": n}, valid=False, last=NEVER),
    "ladder: dependentSchemas": rungs(lambda n: {"dependentSchemas": {"a": n, "b": n}}, lambda _: {"a": 1, "b": 1}),
    "ladder: properties": rungs(lambda n: {"properties": {"a": n}, "patternProperties": {"a": n}}, in_objects),
    "ladder: additionalProperties": rungs(lambda n: {"allOf": [{"additionalProperties": n}] * 2}, in_objects),
    "ladder: propertyNames": rungs(lambda n: {"propertyNames": n, "allOf": [n, n]}, in_objects),
    "ladder: items, contains": rungs(lambda n: {"items": n, "contains": n}, nested),
    "ladder: prefixItems": rungs(lambda n: {"prefixItems": [n], "contains": n}, nested),
    "ladder: unevaluatedItems": rungs(lambda n: {"allOf": [{"unevaluatedItems": n}] * 2}, nested),
    "ladder with a back edge": rungs(lambda n: {"allOf": [n, n]}, lambda _: [[1]], last={"items": ref("n0")}),
    "nest: unevaluatedProperties": unevaluated("unevaluatedProperties", {"properties": {"a": True}}, {"a": 1}),
    "nest: unevaluatedItems": unevaluated("unevaluatedItems", {"prefixItems": [True]}, [1]),
    "recursion times value depth": Family(
        lambda n: case(ref("n"), nested(n), True, {"n": {"allOf": [{"items": ref("n")}] * 2}}), (6, 16, 60)
    ),
    "cycle": Family(lambda n: case(ref("n0"), 1, None, references(n, ref("n0"))), (1, 50, 4000)),
    "chain": Family(lambda n: case(ref("n0"), 1, False, references(n, NEVER)), (50, 500, 4000)),
    "backtracking value": _BACKTRACKING[0],
    "backtracking key": _BACKTRACKING[1],
    "nested repeat value": _NESTED[0],
    "quadratic value": _QUADRATIC[0],
    "quadratic key": _QUADRATIC[1],
    "memory-hungry value": _HUNGRY[0],
    "memory-hungry key": _HUNGRY[1],
    "uniqueItems: objects": Family(
        lambda n: case({"uniqueItems": True}, [{"id": i} for i in range(n)], True), (500, 5000, 50_000)
    ),
    "uniqueItems: colliding hashes": Family(
        lambda n: case({"uniqueItems": True}, [i * (2**61 - 1) for i in range(n)] + [0], False), (500, 5000, 50_000)
    ),
    "large enum": Family(lambda n: case({"items": {"enum": names(n)}}, names(n), True), (500, 5000, 50_000)),
    "width times length: anyOf": Family(
        lambda n: case({"items": {"anyOf": [{"const": i} for i in range(n)]}}, [n - 1] * 10 * n, True), (30, 300, 1900)
    ),
    "width times length: patterns": Family(
        lambda n: case({"patternProperties": dict.fromkeys(names(n), True)}, dict.fromkeys(names(10 * n), 1), True),
        (30, 300, 1900),
    ),
    "error blow-up": Family(
        lambda n: case({"items": {"anyOf": [{"required": names(n)}] * 20}}, [{}] * n, False), (30, 300, 3000)
    ),
    "code blow-up: width": Family(
        lambda n: case(obj(**dict.fromkeys(names(n), _FIELD)), {"k0": 10}, False), (50, 500, 4900)
    ),
    "code blow-up: depth": Family(
        lambda n: case(nested(n, lambda inner: {"items": inner}, NEVER), nested(min(n, 60)), n > 60), (10, 60, 600)
    ),
    "code blow-up: dependentRequired": Family(
        lambda n: case({"dependentRequired": {name: ["a"] for name in names(n)}}, {"k0": 1}, False), (500, 5000, 50_000)
    ),
    "long integers under multipleOf": Family(
        lambda n: case({"items": {"multipleOf": 7e-300}}, [7 * 10**4000] * n, True), (10, 100, 500)
    ),
    **AGAINST_HOSTS,
    **AGAINST_FRAMEWORKS,
}


def _changed(name):
    """A family's schema, beside the same with one more rule in each of its definitions."""

    def make(size):
        old = FAMILIES[name].make(size).schema
        return old, old | {"$defs": {key: each | {"maxItems": 9} for key, each in old["$defs"].items()}}

    return make


def _unions(size, last):
    return obj(q={"allOf": [{"anyOf": [{"minLength": n}, {"maxItems": n + last}]} for n in range(size)]})


def _backtracking(size):
    slow = {"type": "string", "pattern": r"^(a+)+\1(?!a?$)(?<!a)"}
    return obj(q={"type": "string", "minLength": size}), obj(q={"anyOf": [slow, {"type": "string"}], "not": slow})


def _cycle(length, more):
    steps = {f"n{n}": obj(a=ref(f"n{(n + 1) % length}"), b=ref(f"n{(n * 2) % length}")) | more for n in range(length)}
    return obj(q=ref("n0")) | {"$defs": steps}


# Pairs of an old and a new schema, each of which is hard to compare.
PAIRS = {
    "ladder": _changed(HEADLINE),
    "product of unions": lambda size: (_unions(size, 0), _unions(size, 1)),
    "backtracking": _backtracking,
    "cycles of different lengths": lambda size: (_cycle(size * 7, {}), _cycle(size * 7 + 1, {"maxProperties": 5})),
    "huge example": lambda size: (obj(q={"type": "array"}), obj(q={"type": "array", "maxItems": 2**size})),
}
