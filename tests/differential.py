"""Compares our three tiers on the plan with jsonschema-rs and Ajv on the original, for generated schemas and values.

python -m tests.differential --pairs 1000000
"""

import argparse
import json
import subprocess
from collections import Counter
from functools import cache
from random import Random

import jsonschema_rs
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from schemaward_inspect.dialects import CONSTRAINT_KEYWORDS
from schemaward_worker.engines.explain import brief, explain
from schemaward_worker.engines.validators import Validator
from tests.support.engines import verdicts, vetted
from tests.support.generating import Schemas, value_for
from tests.support.schemas import DIALECTS, ROOT, real_schemas

VALUES_PER_SCHEMA = 20
_INEXACT = str(2**53 + 1)
# Beside these, Ajv loses track of what has been evaluated.
_LOSES_TRACK = {"contains", "if", "anyOf", "oneOf", "not", "dependentSchemas", "$ref", "patternProperties"}


@cache
def _ajv():
    has_it = (ROOT / "bench/node_modules").exists()
    return has_it and subprocess.Popen(
        ["node", ROOT / "tests/support/ajv.js"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


def _is_beyond_ajv(graph):
    """Where Ajv is known to depart from the specification."""
    schemas = [node.raw for node in graph.nodes if isinstance(node.raw, dict)]
    keywords = {keyword for each in schemas for keyword in each}
    return (
        graph.dialect.boolean_bounds
        or any(each.code == "ignored_keyword" for each in graph.warnings)
        or (
            graph.dialect.ref_hides_siblings
            and any("$ref" in each and CONSTRAINT_KEYWORDS & each.keys() for each in schemas)
        )
        or bool(keywords & {"unevaluatedItems", "unevaluatedProperties"} and keywords & _LOSES_TRACK)
        or ("contains" in keywords and bool(keywords & {"prefixItems", "items"}))
    )


def by_ajv(plan, schema, values):
    """A verdict for each value, or None where Ajv cannot be asked, as JavaScript has no integers from 2**53."""
    if not _ajv() or _is_beyond_ajv(plan.graph) or _INEXACT in json.dumps(schema):
        return [None] * len(values)
    _ajv().stdin.write(json.dumps([schema, values]).encode() + b"\n")
    _ajv().stdin.flush()
    answers = json.loads(_ajv().stdout.readline()) or [None] * len(values)
    return [None if _INEXACT in json.dumps(value) else answer for value, answer in zip(values, answers, strict=True)]


def with_nullable(schema, random):
    """Two copies that admit null in the same places: one says so as OpenAPI does, and one in `type`."""
    copies = [vetted(schema).graph for _ in range(2)]
    for ours, standard in zip(*(each.nodes for each in copies), strict=True):
        if "type" in ours.constraints and not ours.is_data and random.random() < 0.2:
            names = ours.raw["type"] if isinstance(ours.raw["type"], list) else [ours.raw["type"]]
            ours.raw["nullable"], standard.raw["type"] = True, sorted({*names, "null"})
    return [each.root.raw for each in copies]


def compare(schema, random, tally):
    plan = vetted(schema)
    if isinstance(plan, list):
        assert {each.code for each in plan} <= {"ref_cycle", "too_costly", "invalid_schema"}, plan
        tally["schemas refused"] += 1
        return
    schema, standard = with_nullable(schema, random)
    validator = Validator((plan := vetted(schema, admits_nullable=True)).text)
    oracle = jsonschema_rs.validator_for(standard, offline=True, validate_formats=False)
    values = [value_for(random, standard, standard) for _ in range(VALUES_PER_SCHEMA)]
    for value, ajv in zip(values, by_ajv(plan, schema, values), strict=True):
        by_engine = verdicts(validator, value) | {"jsonschema-rs": oracle.is_valid(value)}
        by_engine |= {} if ajv is None else {"Ajv": ajv}
        assert len(set(by_engine.values())) == 1, json.dumps([by_engine, schema, value])
        if fault := validator.first_fault(value):
            assert brief(fault).message
            assert explain(validator.root, value, fault, 5)[0]
        tally.update(["pairs", "invalid" if fault else "valid", *by_engine])


def run(make_schema, examples, from_seed=0):
    """Hypothesis picks a seed for each example, which is many times quicker than drawing each choice from it."""
    tally = Counter()

    @seed(from_seed)
    @settings(max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(st.integers(0, 2**64).map(Random))
    def agree(random):
        compare(make_schema(random), random, tally)

    agree()
    return tally


def generated(dialect):
    return lambda random: Schemas(random, dialect).root()


def real():
    schemas = real_schemas()
    return lambda random: random.choice(schemas)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    sources = {dialect: generated(dialect) for dialect in DIALECTS} | {"real tools": real()}
    for name, source in sources.items():
        tally, batch = Counter(), options.seed << 32
        while tally["pairs"] < options.pairs / len(sources):
            tally += run(source, 250, batch := batch + 1)
        print(f"{name}: no disagreement in", dict(sorted(tally.items())), flush=True)


if __name__ == "__main__":
    main()
