"""One server's review, for a terminal. What several tools have in common is said once."""

from collections import defaultdict
from collections.abc import Iterator

from schemaward_worker.protocol.frames import Inclusion

from ..config.settings import KINDS
from ..store.approvals import Change, title_of
from ..store.reviews import Review
from .assessing import Assessment, Assessments, key_of
from .comparing import example_text
from .diffs import compared, hunks, visible
from .summary import riskiest_first

_Hunk = tuple[str, ...]


def counts(review: Review) -> str:
    found = [(word, sum(each.change == word for each in review.changes)) for word in ("added", "changed", "removed")]
    return ", ".join(f"{count} {word}" for word, count in found if count) or "no changes"


def change_lines(review: Review, assessments: Assessments) -> Iterator[str]:
    changes = riskiest_first(review.changes, review.texts)
    alike: dict[tuple[str, str, str], list[Change]] = defaultdict(list)
    for change, aspects in changes:
        assessed = assessments[key_of(change)]
        effects = [words for words, _ in _effects(assessed)]
        effects = effects or ["takes the same calls"] * bool(assessed.compared and not assessed.compared.calls.message)
        alike[change.change, _state(change, assessed), "; ".join(aspects + effects)].append(change)
    for (word, state, summary), group in alike.items():
        yield f"  {word} {_titles(group)}{state}: {summary}"
    if review.known.unkept:
        yield f"  At least {review.known.unkept} more definitions were listed, and were too many to keep."
    diffs = {key_of(c): [[*hunks(*pair)] for pair in compared(c, review.texts)] for c, _ in changes}
    sharing: dict[_Hunk, list[Change]] = defaultdict(list)
    for change, _ in changes:
        if change.change == "changed" and len(found := diffs[key_of(change)]) == 1 and not change.gone:
            for hunk in found[0]:
                sharing[hunk].append(change)
    shared = {hunk: group for hunk, group in sharing.items() if len(group) > 1}
    for change, _ in changes:
        own = [[hunk for hunk in each if change not in shared.get(hunk, ())] for each in diffs[key_of(change)]]
        yield from _section(change, own, assessments[key_of(change)])
    by_group: dict[str, list[_Hunk]] = defaultdict(list)
    for hunk, group in shared.items():
        by_group[f"the same in {len(group)}: {_titles(group)}"].append(hunk)
    for heading, common in by_group.items():
        yield from ("", heading, *(f"  {line}" for hunk in common for line in hunk))


def approved_lines(review: Review) -> Iterator[str]:
    for kind in KINDS:
        for digest, each in sorted(review.known.approved[kind].items(), key=lambda pair: pair[1].name):
            how = "approved" if each.by_operator else "approved at first use"
            yield from ("", f"{how}: {visible(title_of(kind, each.name))} {digest[:19]}")
            yield from (f"  {line}" for hunk in hunks(None, review.texts[digest]) for line in hunk)


def _section(change: Change, diffs: list[list[_Hunk]], found: Assessment) -> Iterator[str]:
    lines = [f"It cannot be frozen: {visible(found.why_held)}."] if found.why_held else []
    for words, each in _effects(found):
        example = f", such as {visible(example_text(each.example))}" if each.example else f": {visible(each.message)}"
        lines.append(f"It {words}{example}")
    for number, diff in enumerate(diffs):
        if len(change.new) <= number < len(change.new) + len(change.gone):
            lines.append(f"This was listed for a time, and no longer is. {_fate_of_gone(change)}:")
        elif len(change.new) > 1:
            lines.append(f"definition {number + 1} of {len(change.new)}; approving takes them all:")
        elif number:
            lines.append("The approved definition:")
        lines += (line for hunk in diff for line in hunk)
    if change.new and set(change.before) & set(change.after):
        lines.append("An approved definition is still listed too, and will stay approved until nothing live lists it.")
    if lines:
        yield from ("", f"{change.change} {visible(change.title)}{_state(change, found)}")
        yield from (f"  {line}" for line in lines)


def _fate_of_gone(change: Change) -> str:
    return "Approving only clears it" if change.new or change.change == "removed" else "Approving lets it come back"


def _effects(found: Assessment) -> Iterator[tuple[str, Inclusion]]:
    if compared := found.compared:
        for each, surely, perhaps in (
            (compared.calls, "refuses calls that worked", "may refuse calls that worked"),
            (compared.new_calls, "takes values that it did not", "may take values that it did not"),
            (compared.results, "may give results that it could not", "may or may not give other results"),
        ):
            if each and each.verdict != "compatible":
                yield surely if each.verdict == "breaking" else perhaps, each


def _state(change: Change, found: Assessment) -> str:
    words = ", ".join(filter(None, ("rejected" * change.is_rejected, found.state)))
    return words and f" ({words})"


def _titles(changes: list[Change]) -> str:
    return ", ".join(visible(each.title) for each in changes)
