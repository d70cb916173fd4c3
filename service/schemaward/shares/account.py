"""One party's use of memory and of turns."""

from collections.abc import Awaitable
from time import monotonic
from typing import NamedTuple, TypeVar

from schemaward_worker.jsontext.scanning import Pausing

from ..api.calls import Party
from .memory import Holding, Memory
from .turns import Turns

T = TypeVar("T")


class Account(NamedTuple):
    memory: Memory
    turns: Turns
    party: Party

    def holding(self) -> Holding:
        return Holding(self.memory, self.party)

    def hold(self, size: int) -> Holding | None:
        holding = Holding(self.memory, self.party)
        return holding if holding.resize(size) else None

    def name(self, *, of_server: bool) -> str:
        """What a server sends waits among that server's, and what a host sends among its caller's."""
        return self.party.server if of_server else self.party.caller or self.party.server

    def turn(self, *, of_server: bool) -> Awaitable[float]:
        return self.turns.take(self.name(of_server=of_server))

    async def in_turns(self, steps: Pausing[T], *, of_server: bool) -> T:
        try:
            while True:
                ends = await self.turn(of_server=of_server)
                next(steps)
                while monotonic() < ends:
                    next(steps)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
