"""One server's review as JSON."""

import json
from collections.abc import Iterable
from typing import Any

from schemaward_worker.protocol.frames import Compared, Inclusion

from ..config.policy import Policies
from ..config.settings import KINDS
from ..store.approvals import title_of
from ..store.reviews import Review
from .assessing import Assessments, key_of
from .summary import riskiest_first


def as_json(
    review: Review, policies: Policies, assessments: Assessments, *, everything: bool = False
) -> dict[str, Any]:
    def definitions(digests: Iterable[str]) -> dict[str, object]:
        return {digest: json.loads(review.texts[digest]) for digest in digests}

    changes = []
    for each, aspects in riskiest_first(review.changes, review.texts):
        found = assessments[key_of(each)]
        changes.append(
            {"tool": each.title, "kind": each.kind, "change": each.change, "summary": aspects}
            | {"held": found.state == "held", "frozen": found.state == "frozen", "why_held": found.why_held or None}
            | {"before": definitions(each.before), "after": definitions(each.after), "gone": definitions(each.gone)}
            | (_compared(found.compared) if found.compared else {})
            | ({"rejected": each.is_rejected} if everything else {})
        )
    entry = {"server": review.server, "seen": review.id, "approvals_on": policies.has_approvals(review.server)}
    approved = (
        {"tool": title_of(kind, each.name), "kind": kind, "digest": digest, "definition": definitions([digest])[digest]}
        for kind in KINDS
        for digest, each in sorted(review.known.approved[kind].items(), key=lambda pair: pair[1].name)
    )
    return (
        entry
        | {"changes": changes, "not_kept": review.known.unkept}
        | ({"approved": [*approved]} if everything else {})
    )


def _compared(found: Compared) -> dict[str, Any]:
    def answer(each: Inclusion | None) -> dict[str, Any]:
        word = {"breaking": "yes", "compatible": "no"}.get(each.verdict if each else "", "unknown")
        return {"answer": word} | ({"example": json.loads(each.example)} if each and each.example else {})

    return {
        "refuses_old_calls": answer(found.calls),
        "takes_new_values": answer(found.new_calls),
        "gives_new_results": answer(found.results),
    }
