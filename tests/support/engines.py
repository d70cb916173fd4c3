"""The inspector and both tiers, in this process."""

import json

from schemaward_inspect.limits import SchemaLimits
from schemaward_worker.engines.explain import explain
from schemaward_worker.engines.reference import Reference
from schemaward_worker.engines.validators import Validator
from schemaward_worker.jobs.vetting import vet
from schemaward_worker.protocol.frames import Rules


def vetted(schema, ignore_ids=False, **limits):
    """A plan or findings. The schema goes through JSON first, as it would on its way to a worker."""
    return vet(json.loads(json.dumps(schema)), Rules(SchemaLimits(**limits), ignore_ids))


def found(schema, **options):
    outcome = vetted(schema, **options)
    return [(each.code, each.pointer) for each in outcome] if isinstance(outcome, list) else []


def compiled(schema, **options):
    plan = vetted(schema, **options)
    assert not isinstance(plan, list), plan
    return Validator(plan.text)


def verdicts(validator, value):
    """The verdict of each tier that takes the plan."""
    return {"reference": Reference().passes(value, validator.root), validator.tier: not validator.first_fault(value)}


def passes(schema, value):
    (agreed,) = set(verdicts(compiled(schema), value).values())
    return agreed


def violations(schema, value, seconds=5):
    validator = compiled(schema)
    return explain(validator.root, value, validator.first_fault(value), seconds)[0]
