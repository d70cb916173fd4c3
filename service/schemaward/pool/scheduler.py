"""Decides which server's job gets the next worker. No I/O: the caller passes the time."""

from collections import deque
from typing import Generic, TypeVar

from msgspec import Struct

# A larger body earns a budget that an ordinary call should not have to wait out.
SMALL_JOB_BYTES = 1 << 16
SLOW_JOB_S = 0.02
# One job counts for less than makes a server slow, so that it takes a second.
_MOST_FROM_ONE_S, _SLOW_FROM_S, _SLOW_FOR_S = 0.2, 0.3, 30
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 1, 30
_KILL_FORGIVEN_S = 60

Ticket = TypeVar("Ticket")


class Lane(Generic[Ticket]):
    """One server's queues and record. All its views and tools share it, so renaming escapes nothing."""

    __slots__ = ("closed_until", "holding", "kills", "last_kill", "last_slow", "name", "queues", "slow_s")

    def __init__(self, name: str) -> None:
        self.name = name
        # The small jobs, then the large ones: each with its deadline.
        self.queues: tuple[deque[tuple[float, Ticket]], ...] = (deque(), deque())
        self.holding = self.kills = 0
        self.last_kill = self.last_slow = self.slow_s = self.closed_until = 0.0

    @property
    def waiting(self) -> int:
        return len(self.queues[0]) + len(self.queues[1])

    def ran_slowly(self, seconds: float, now: float) -> None:
        """Only for small jobs: that a large one took its time says nothing about the server."""
        self.slow_s = self.slow_s_held_against(now) + min(seconds, _MOST_FROM_ONE_S)
        self.last_slow = now

    def slow_s_held_against(self, now: float) -> float:
        return self.slow_s if now - self.last_slow < _SLOW_FOR_S else 0

    def is_slow(self, now: float) -> bool:
        return self.slow_s >= _SLOW_FROM_S and now - self.last_slow < _SLOW_FOR_S

    def killed(self, now: float, allowed_kills: int) -> None:
        self.kills = self.kills_held_against(now) + 1
        self.last_kill = now
        if (over := self.kills - allowed_kills) >= 0:
            self.closed_until = now + min(_FIRST_BACKOFF_S << min(over, 8), _LONGEST_BACKOFF_S)

    def kills_held_against(self, now: float) -> int:
        return self.kills if now - self.last_kill < _KILL_FORGIVEN_S else 0


class Charge(Struct, Generic[Ticket], frozen=True):
    """A worker that a lane holds. Large jobs and those of slow servers are heavy, and together leave one free."""

    lane: Lane[Ticket]
    heavy: bool


class Scheduler(Generic[Ticket]):
    """With `alone`, there is only one server, so no worker is kept from it."""

    def __init__(self, workers: int, *, alone: bool = False) -> None:
        self.share = workers if alone else max(workers // 2, 1)
        self._heavy_left = workers if alone else max(workers - 1, 1)
        self.lanes: dict[str, Lane[Ticket]] = {}
        self._round: deque[Lane[Ticket]] = deque()
        self.queued = 0

    def lane(self, server: str) -> Lane[Ticket]:
        if (lane := self.lanes.get(server)) is None:
            lane = self.lanes[server] = Lane(server)
        return lane

    def take(self, lane: Lane[Ticket], large: bool, now: float) -> Charge[Ticket] | None:
        """Charge a worker to `lane`, if it may have one more for such a job."""
        heavy = large or lane.is_slow(now)
        if lane.holding >= self.share or heavy > self._heavy_left:
            return None
        lane.holding += 1
        self._heavy_left -= heavy
        return Charge(lane, heavy)

    def give_back(self, charge: Charge[Ticket]) -> None:
        charge.lane.holding -= 1
        self._heavy_left += charge.heavy

    def join(self, lane: Lane[Ticket], ticket: Ticket, large: bool, deadline: float, most: int) -> bool:
        """Queue `ticket`, unless `most` are waiting in all or half as many in its lane."""
        if self.queued >= most or lane.waiting >= max(most // 2, 1):
            return False
        if not lane.waiting:
            self._round.append(lane)
        lane.queues[large].append((deadline, ticket))
        self.queued += 1
        return True

    def next(self, now: float) -> tuple[Ticket, Charge[Ticket]] | None:
        """The ticket whose turn it is, with a worker charged to its lane. A slow lane gets its second one last."""
        for slow in (False, True):
            for lane in self._round:
                if (lane.holding > 0 and lane.is_slow(now)) == slow and (served := self._serve(lane, now)):
                    return served
        return None

    def expired(self, now: float) -> list[Ticket]:
        """Remove the tickets that have waited too long, or whose lane has been backed off."""
        tickets = []
        for lane in list(self._round):
            for large, queue in enumerate(lane.queues):
                while queue and (queue[0][0] <= now or lane.closed_until > now):
                    tickets.append(self._pop(lane, bool(large)))
        return tickets

    def pardon(self, server: str) -> None:
        """End the back-off of a server, and of each of its callers."""
        for name, lane in self.lanes.items():
            if name.partition(" ")[0] == server:
                lane.kills, lane.closed_until = 0, 0

    def forget_idle(self, now: float) -> None:
        self.lanes = {
            server: lane
            for server, lane in self.lanes.items()
            if lane.holding or lane.waiting or lane.slow_s_held_against(now) or lane.kills_held_against(now)
        }

    def _serve(self, lane: Lane[Ticket], now: float) -> tuple[Ticket, Charge[Ticket]] | None:
        """The lane's oldest job that may run. A small one passes a large one that must wait."""
        for _, large in sorted((queue[0][0], bool(large)) for large, queue in enumerate(lane.queues) if queue):
            if charge := self.take(lane, large, now):
                ticket = self._pop(lane, large)
                if lane.waiting:
                    self._round.remove(lane)
                    self._round.append(lane)
                return ticket, charge
        return None

    def _pop(self, lane: Lane[Ticket], large: bool) -> Ticket:
        ticket = lane.queues[large].popleft()[1]
        self.queued -= 1
        if not lane.waiting:
            self._round.remove(lane)
        return ticket
