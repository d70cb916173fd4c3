"""What needs an operator's attention, read from the store without a running service."""

from collections.abc import Mapping, Sequence, Set
from contextlib import closing, suppress
from time import time
from typing import NamedTuple

from ..config.policy import Policies, quarantine_length
from ..config.settings import Settings
from . import approvals, quarantines, replicas
from .approvals import Change
from .database import NoStoreError
from .opening import open_database
from .roll import Roll


class Overview(NamedTuple):
    """By server, leaving out those that have none. `quarantined` includes tools that only some callers have lost."""

    pending: dict[str, list[Change]]
    quarantined: dict[str, list[str]]
    may_be_behind: str | None = None
    # The servers that a deleted store had, and this one has not.
    lost: Sequence[str] = ()
    # The names that each server lists its tools under.
    tools: Mapping[str, Set[str]] = {}


def read(settings: Settings) -> Overview:
    """Raises StateError if there is a store that cannot be read."""
    roll = Roll(settings).earlier
    if settings.has_store:
        with (
            suppress(NoStoreError),
            closing(open_database(settings, create=False)) as database,
            database.transaction(writes=False) as rows,
        ):
            policies = Policies(settings, {})
            known = approvals.load(rows)
            pending = {name: each.pending_under(policies, name) for name, each in known.items()}
            quarantined: dict[str, set[str]] = {}
            for (party, tool, _), each in quarantines.load(rows).items():
                if time() < each.since + quarantine_length(policies.of(party.server, tool).quarantine_s, each.repeats):
                    quarantined.setdefault(party.server, set()).add(tool)
            return Overview(
                {name: changes for name, changes in pending.items() if changes},
                {name: sorted(tools) for name, tools in sorted(quarantined.items())},
                replicas.why_behind(rows),
                sorted(roll - known.keys() - {name for (name,) in rows.execute("SELECT DISTINCT server FROM history")}),
                {name: {e.name for e in each.seen["tools"].values() if not e.is_gone} for name, each in known.items()},
            )
    return Overview({}, {}, lost=sorted(roll))
