"""The inspector and every tier, in this process."""

import json

from schemaward_inspect.limits import SchemaLimits
from schemaward_inspect.schema import Reading
from schemaward_inspect.shown.mend import has_lone_surrogate
from schemaward_worker.engines.explain import explain
from schemaward_worker.engines.reference import Reference
from schemaward_worker.engines.validators import Validator
from schemaward_worker.jobs.tools import _inspect
from schemaward_worker.jobs.vetting import vet
from schemaward_worker.protocol.frames import Rules


def vetted(schema, ignore_ids=False, assert_formats=False, admits_nullable=False, **limits):
    """A plan or findings. The schema goes through JSON first, as it would on its way to a worker."""
    return vet(
        json.loads(json.dumps(schema)),
        Rules(
            SchemaLimits(**limits), Reading(ignore_ids, assert_formats=assert_formats, admits_nullable=admits_nullable)
        ),
    )


def found(schema, **options):
    outcome = vetted(schema, **options)
    return [(each.code, each.pointer) for each in outcome] if isinstance(outcome, list) else []


def compiled(schema, **options):
    plan = vetted(schema, **options)
    assert not isinstance(plan, list), plan
    return Validator(plan.text)


def verdicts(validator, value):
    """The verdict of each tier that takes the plan and the value."""
    by_tier = {"reference": Reference().passes(value, validator.root)}
    if validator.fast:
        by_tier["fast"] = not validator.fast.first_fault(value)
    validator.compile_native()
    if validator.native and not has_lone_surrogate([value]) and validator.native.takes(value):
        by_tier["native"] = validator.native.passes(value)
    return by_tier


def passes(schema, value):
    (agreed,) = set(verdicts(compiled(schema), value).values())
    return agreed


def violations(schema, value, seconds=5):
    validator = compiled(schema)
    return explain(validator.root, value, validator.first_fault(value), seconds)[0]


def shown_tool(tool, mode="safe"):
    """What a host is shown of it, or None if it is refused."""
    text = json.dumps(tool).encode()
    inspected = _inspect(json.loads(text), text, Rules(SchemaLimits(), shown=mode))
    return None if inspected.findings else json.loads(inspected.shown.stateless or text)
