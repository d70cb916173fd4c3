import json
import re
from collections import Counter

import pytest

from schemaward_worker.engines.validators import Validator
from tests.support.engines import verdicts, vetted
from tests.support.schemas import DIALECTS, ROOT, data

# Each refusal must be earned by something that the schema's text shows.
EARNED_BY = {
    "external_ref": r'"\$ref": "[^#]',
    "schema_id": r'"\$?id": "',
    "dynamic_ref": r'"\$(dynamic|recursive)',
    "unsupported_dialect": r'"\$schema": "http://localhost',
    "unresolved_ref": r'"\$?id": "',
    "ref_cycle": r'"\$?id": "',
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_verdict_is_wrong_and_the_docs_have_the_counts(dialect):
    counts = Counter()
    for file in sorted((data("json-schema-test-suite") / dialect).rglob("*.json")):
        for group in json.loads(file.read_text()):
            schema = group["schema"]
            plan = vetted({"$schema": DIALECTS[dialect]} | schema if isinstance(schema, dict) else schema)
            if isinstance(plan, list):
                assert all(re.search(EARNED_BY[each.code], json.dumps(schema)) for each in plan), (file, plan)
                counts["refused"] += len(group["tests"])
                continue
            validator = Validator(plan.text)
            for test in group["tests"]:
                by_tier = verdicts(validator, test["data"])
                assert set(by_tier.values()) == {test["valid"]}, (file, group["description"], test["description"])
                counts.update(by_tier.keys())
    row = (
        f"| {dialect} | {counts['reference']:,} | {counts['fast']:,} | {counts['native']:,} | {counts['refused']} | 0 |"
    )
    assert row in (ROOT / "docs/reference/dialects.md").read_text()
