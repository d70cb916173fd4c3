"""Compares the fast tier, the reference and jsonschema-rs on generated schemas and values.

python -m tests.differential --pairs 1000000
"""

import argparse
import json
from collections import Counter
from random import Random

import jsonschema_rs
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from schemaward_worker.engines.explain import brief, explain
from schemaward_worker.engines.validators import Validator
from tests.support.engines import verdicts, vetted
from tests.support.generating import Schemas, value_for
from tests.support.schemas import DIALECTS, real_schemas

VALUES_PER_SCHEMA = 20


def compare(schema, random, tally):
    plan = vetted(schema)
    if isinstance(plan, list):
        assert {each.code for each in plan} <= {"ref_cycle", "too_costly", "invalid_schema"}, plan
        tally["schemas refused"] += 1
        return
    validator = Validator(plan.text)
    oracle = jsonschema_rs.validator_for(schema, offline=True, validate_formats=False)
    for _ in range(VALUES_PER_SCHEMA):
        value = value_for(random, schema, schema)
        by_engine = verdicts(validator, value) | {"jsonschema-rs": oracle.is_valid(value)}
        assert len(set(by_engine.values())) == 1, json.dumps([by_engine, schema, value])
        if fault := validator.first_fault(value):
            assert brief(fault).message
            assert explain(validator.root, value, fault, 5)[0]
        tally.update(["pairs", "invalid" if fault else "valid", validator.tier])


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
