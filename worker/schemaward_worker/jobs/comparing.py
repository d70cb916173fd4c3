"""Says whether a tool's new definition breaks its callers. An example is given only once the engines confirm it."""

from contextlib import suppress
from itertools import islice
from typing import Any

from msgspec.structs import replace

from schemaward_inspect.arguments import arguments_of
from schemaward_inspect.canonical import compact
from schemaward_inspect.closing import close_arguments
from schemaward_inspect.plan import original_place
from schemaward_inspect.schema import Plan
from schemaward_inspect.text import quoted

from ..compare.cases import TooManyCasesError, passes
from ..compare.doubts import Prover, refused_by
from ..engines.explain import explain
from ..engines.linking import Fault
from ..engines.validators import Validator
from ..jsontext.decoding import decode
from ..protocol.frames import Compared, CompareTools, Inclusion
from .meter import Meter
from .vetting import vet

_MOST_DOUBTS, _LARGEST_EXAMPLE, _EXPLAIN_S = 200, 1 << 18, 0.05
_MOST_NAMED = 5
_HOLDS = Inclusion("compatible")
# A plan, or why there is none. None for an outputSchema that is absent.
_Side = Plan | str | None


def compare_tools(job: CompareTools, meter: Meter) -> Compared:
    meter.compiling(announce=False)
    rules = replace(job.rules, reading=replace(job.rules.reading, ignore_ids=True))

    def sides(tool: Any, age: str) -> list[_Side]:
        found: list[_Side] = []
        for member in ("inputSchema", "outputSchema"):
            schema = tool.get(member) if type(tool) is dict else None
            plan = None if member == "outputSchema" and (schema is True or schema in (None, {})) else vet(schema, rules)
            if member == "inputSchema" and rules.close_arguments and isinstance(plan, Plan):
                close_arguments(plan.graph, rules.limits)
                plan = vet(schema, rules)
            found.append(f"the {age} {member} is refused ({plan[0].code})" if isinstance(plan, list) else plan)
        return found

    (old_in, old_out), (new_in, new_out) = sides(decode(job.old), "old"), sides(decode(job.body), "new")
    if old_out is not None and new_out is None:
        results = Inclusion("breaking", "", "the outputSchema is gone, so a result may have no structured content")
    else:
        results = includes(old_out, new_out, is_arguments=False)
    wider = includes(old_in, new_in, is_arguments=True) if job.both_ways else None
    calls = includes(new_in, old_in, is_arguments=True)
    if calls == _HOLDS and isinstance(old_in, Plan) and isinstance(new_in, Plan):
        calls = replace(calls, message=_dropped(old_in, new_in))
    return Compared(calls, results, wider)


def _dropped(old: Plan, new: Plan) -> str:
    """No schema refuses these, but the server may no longer act on them."""
    before, after = (arguments_of(e.graph.root.raw) if type(e.graph.root.raw) is dict else {} for e in (old, new))
    gone = [path for path in before if path not in after and path[-1] and (not path[:-1] or path[:-1] in after)]
    names = ", ".join(quoted("/".join(step or "*" for step in path)) for path in gone[:_MOST_NAMED])
    return names and f"it no longer declares {names}, and may ignore what callers send there"


def includes(taker: _Side, sender: _Side, *, is_arguments: bool) -> Inclusion:
    """Whether `taker` takes all that is sent by `sender`."""
    if taker is None or (isinstance(taker, Plan) and isinstance(sender, Plan) and taker.text == sender.text):
        return _HOLDS
    if not isinstance(taker, Plan) or not isinstance(sender, Plan):
        return Inclusion("unknown", "", taker if isinstance(taker, str) else str(sender))
    taking, sending = Validator(taker.text), Validator(sender.text)
    try:
        doubts = Prover(minds_case=is_arguments).doubts((sending.root,), taking.root, is_arguments=is_arguments)
    except (TooManyCasesError, RecursionError):
        return Inclusion("unknown", "", "the schemas have too many alternatives or levels to compare")
    for doubt in islice(doubts, _MOST_DOUBTS):
        with suppress(TooManyCasesError, RecursionError):
            for text in map(compact, refused_by(taking.root, doubt)):
                if len(text) > _LARGEST_EXAMPLE:
                    continue
                if found := _confirmed(text, taker, taking, sending):
                    return found
                if is_arguments and (found := _misspelt(text, taking, sending)):
                    return found
    if not doubts:
        return _HOLDS
    place = _place(taker, taking.places([Fault((), doubts[0].keyword, doubts[0].node, None)]))
    return Inclusion("unknown", place, f"no proof and no example was found for {doubts[0].keyword}")


def _confirmed(text: bytes, taker: Plan, taking: Validator, sending: Validator) -> Inclusion | None:
    """By the text that will be shown, and by the reference tier as well as the usual one."""
    value = decode(text)
    fault = taking.first_fault(value)
    if not fault or sending.first_fault(value) or passes(value, [taking.root]) or not passes(value, [sending.root]):
        return None
    violations, _, faults = explain(taking.root, value, fault, _EXPLAIN_S)
    message = f"{violations[0].path or '(top level)'}: {violations[0].message}"
    return Inclusion("breaking", _place(taker, taking.places(faults[:1])), message, text)


def _misspelt(text: bytes, taking: Validator, sending: Validator) -> Inclusion | None:
    if type(value := decode(text)) is not dict or sending.first_fault(value) or any(sending.declared.violations(value)):
        return None
    found = next(taking.declared.violations(value), None)
    return Inclusion("breaking", "", f"{found.path or '(top level)'}: {found.message}", text) if found else None


def _place(plan: Plan, places: list[str]) -> str:
    return original_place(plan.origins, places[0]) if places else ""
