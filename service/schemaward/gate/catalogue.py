"""One label's tools, as opaque bytes and what the workers made of them."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from schemaward_inspect.shown.inlining import MOST_EXCESS_IN_LIST
from schemaward_inspect.tool import contested_names
from schemaward_worker.protocol.frames import Clues, Inspected, Rules, encode

from ..api.calls import Topic
from .quarantine import key_of

# What Python itself spends on one tool, on one finding, and on a tool's place in one more view.
_TOOL_OVERHEAD, _FINDING_OVERHEAD, _ENTRY_OVERHEAD = 900, 200, 80
_REPLACED_FOR_S = 3600
_SPARE_REPLACED = 512
_UNINSPECTED = Inspected([])


class StandIn(NamedTuple):
    """What a host is shown of a frozen tool. `approved` is the digest that it was made from."""

    approved: str
    shown: "Definition"
    bridge: bytes


class Definition:
    """One tool as its server sent it. `rules` is what it was inspected under, or None if no worker got through it."""

    __slots__ = ("__weakref__", "inspected", "key", "name", "rules", "size", "stand_ins", "text")

    def __init__(self, name: str | None, text: bytes) -> None:
        self.name = name
        self.text = text
        # By the approved digest, and whether it has our sentence. None where the tool must be held.
        self.stand_ins: dict[tuple[str, bool], StandIn | None] = {}
        self.update(None, _UNINSPECTED)

    def update(self, rules: Rules | None, inspected: Inspected) -> None:
        self.rules = rules
        self.inspected = inspected
        self.key = key_of(self.name, inspected.constraints or hashlib.sha256(self.text).digest())
        parts = (
            self.text,
            inspected.input_plan,
            inspected.output_plan,
            inspected.rewritten,
            inspected.mirrored,
            inspected.shown.stateless,
            inspected.shown.in_session,
            *(inspected.shown.lean or ()),
        )
        notes = (*inspected.findings, *inspected.warnings, *inspected.advice)
        self.size: int = (
            _TOOL_OVERHEAD
            + len(self.name or "")
            + sum(len(part) for part in parts if part)
            + sum(_FINDING_OVERHEAD + len(note.pointer) + len(note.message) for note in notes)
            + len(encode(inspected.clues))
        )

    @property
    def enforced(self) -> bytes:
        return self.inspected.rewritten or self.text

    def shown(self, *, stateless: bool, lean: bool = False) -> bytes:
        """`lean` is for one that is `crowded`."""
        shown = self.inspected.shown
        latest, in_session = shown.lean if lean and shown.lean else (shown.stateless, shown.in_session)
        return (None if stateless else in_session) or latest or self.enforced

    def clues(self, topic: Topic) -> Clues:
        return self.inspected.clues.get("inputSchema" if topic == "arguments" else "outputSchema") or Clues()

    def origin(self, rules: Rules) -> bytes:
        """What its constraints were made from. Unlike `key`, this does not depend on how plans are written."""
        made_from = (self.inspected.digest, rules.reading.default_dialect, rules.reading.assert_formats)
        return hashlib.sha256(encode((made_from, sorted(rules.operator_schemas.items())))).digest()

    def forget_inspection(self) -> None:
        self.update(None, _UNINSPECTED)


def crowded(tools: Iterable[Definition]) -> set[Definition]:
    """Those that must be shown lean, for the whole list to be cheap to inline. The smallest keep their place."""
    room, found = MOST_EXCESS_IN_LIST, set()
    for tool in sorted(
        (each for each in tools if each.inspected.shown.lean), key=lambda each: each.inspected.shown.excess
    ):
        if (room := room - tool.inspected.shown.excess) < 0:
            found.add(tool)
    return found


class Catalogue:
    """`own_size` leaves out the definitions, which the views of one NAME share."""

    def __init__(self, tools: Sequence[Definition] = (), extras: bytes = b"") -> None:
        self.tools = tools
        self.extras = extras
        self.contested = contested_names((tool.name, tool.inspected.digest or tool.text) for tool in tools)
        self.by_name = {tool.name: tool for tool in reversed(tools) if tool.name is not None}
        # By digest, oldest first, each with the time when it is dropped.
        self.replaced: dict[str, tuple[Definition, float]] = {}
        self.own_size = _ENTRY_OVERHEAD * len(tools) + len(extras)
        self.used_at = 0.0
        # Whom it was listed to, and the stand-ins that were found for that version of the book of approvals.
        self.audience: str | None = None
        self.frozen: dict[Definition, StandIn] = {}
        self.frozen_at = -1

    @property
    def forms(self) -> set[str]:
        return {tool.inspected.likeness.form for tool in self.tools}

    def succeed(self, previous: "Catalogue", room: int, now: float) -> None:
        """Keep the newest of the definitions that this listing replaces, for the results of calls still running."""
        current = self._callable()
        gone = {digest: (tool, now + _REPLACED_FOR_S) for digest, tool in previous._callable().items()}
        newest_first = (pair for pair in reversed((previous.replaced | gone).items()) if pair[0] not in current)
        kept = []
        for digest, (tool, until) in islice(newest_first, len(previous.tools) + len(self.tools) + _SPARE_REPLACED):
            if until > now and tool.size <= room:
                kept.append((digest, (tool, until)))
                room -= tool.size
        self.replaced = dict(reversed(kept))

    def definitions(self) -> set[Definition]:
        return {*self.tools, *(tool for tool, _ in self.replaced.values())}

    def earlier(self, name: str | None, digest: str, now: float) -> Definition | None:
        tool, until = self.replaced.get(digest, (None, 0))
        return tool if tool and tool.name == name and until > now else None

    def _callable(self) -> dict[str, Definition]:
        return {
            tool.inspected.digest: tool
            for name, tool in self.by_name.items()
            if tool.inspected.digest and tool.inspected.input_plan and name not in self.contested
        }
