"""Compares two versions of a tool or a list, in workers, since both are the server's."""

import asyncio
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from schemaward_inspect.text import shown
from schemaward_worker.protocol.frames import Compared, CompareTools, Inclusion

from ..api.calls import Party
from ..config.policy import Policies
from ..pool.pool import Pool

_LONGEST_SHOWN = 1000


class Difference(NamedTuple):
    """`example` is JSON text."""

    name: str
    verdict: str
    member: str | None = None
    pointer: str | None = None
    message: str | None = None
    example: bytes | None = None

    def as_json(self) -> dict[str, Any]:
        members = {key: each for key, each in self._asdict().items() if each is not None}
        return members | ({} if self.example is None else {"example": json.loads(self.example)})

    @property
    def account(self) -> str:
        """Safe for a terminal."""
        example = f"; for example {example_text(self.example)}" if self.example else ""
        place = f"{self.member}{self.pointer}: " if self.member else ""
        return shown(place + (self.message or ""), 3000) + example


def example_text(example: bytes) -> str:
    return shown(example.decode(errors="replace"), _LONGEST_SHOWN)


async def compare(
    pool: Pool, party: Party, policies: Policies, name: str, old: bytes, new: bytes, *, both_ways: bool
) -> Compared:
    rules = policies.of(party.server, name).rules
    outcome = await pool.run(party, CompareTools(new, policies.budget, old, rules, both_ways))
    if isinstance(outcome, Compared):
        return outcome
    unknown = Inclusion("unknown", "", getattr(outcome, "reason", "the comparison did not finish within its budget"))
    return Compared(unknown, unknown, unknown)


async def differences(
    pool: Pool, policies: Policies, server: str, old: Mapping[str, bytes], new: Mapping[str, bytes]
) -> list[Difference]:
    """Of definitions by their names, with those that are the same in both left out."""
    turns = asyncio.Semaphore(pool.size)

    async def difference(number: int, name: str) -> Difference:
        if name not in old or name not in new:
            return Difference(name, "added" if name in new else "removed")
        async with turns:  # each is a party of its own, so that no overrun backs the others off
            found = await compare(
                pool, Party(server, str(number)), policies, name, old[name], new[name], both_ways=False
            )
        members = {"inputSchema": found.calls, "outputSchema": found.results}
        for verdict in ("breaking", "unknown"):
            for member, each in members.items():
                if each.verdict == verdict:
                    return Difference(name, verdict, member, each.pointer, each.message, each.example)
        return Difference(name, "compatible", message=found.calls.message or None)

    return await asyncio.gather(*(difference(number, name) for number, name in enumerate({**new, **old})))
