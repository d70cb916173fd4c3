"""Decides which server's job gets the next worker. No I/O: the caller passes the time."""

from collections import deque
from typing import Generic, TypeVar

SLOW_JOB_S = 0.02
_SLOW_FOR_S = 30
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 1, 30
_KILL_FORGIVEN_S = 60

Ticket = TypeVar("Ticket")


class Lane(Generic[Ticket]):
    """One server's queue and record. All its views and tools share it, so renaming escapes nothing."""

    __slots__ = ("closed_until", "holding", "kills", "last_kill", "slow_until", "waiting")

    def __init__(self) -> None:
        self.waiting: deque[tuple[float, Ticket]] = deque()
        self.holding = 0
        self.kills = 0
        self.last_kill = self.slow_until = self.closed_until = 0.0

    def ran_slowly(self, now: float) -> None:
        self.slow_until = now + _SLOW_FOR_S

    def killed(self, now: float, allowed_kills: int) -> None:
        self.ran_slowly(now)
        self.kills = self.kills_held_against(now) + 1
        self.last_kill = now
        if (over := self.kills - allowed_kills) >= 0:
            self.closed_until = now + min(_FIRST_BACKOFF_S << min(over, 8), _LONGEST_BACKOFF_S)

    def kills_held_against(self, now: float) -> int:
        return self.kills if now - self.last_kill < _KILL_FORGIVEN_S else 0

    def pardon(self) -> None:
        self.kills, self.closed_until = 0, 0


class Scheduler(Generic[Ticket]):
    """With `alone`, there is only one server, so no worker is kept from it."""

    def __init__(self, workers: int, *, alone: bool = False) -> None:
        self.share = workers if alone else max(workers // 2, 1)
        self._slow_share = workers if alone else max(workers - 1, 1)
        self.lanes: dict[str, Lane[Ticket]] = {}
        self._holders: set[Lane[Ticket]] = set()
        self._round: deque[Lane[Ticket]] = deque()
        self.queued = 0

    def lane(self, server: str) -> Lane[Ticket]:
        if (lane := self.lanes.get(server)) is None:
            lane = self.lanes[server] = Lane()
        return lane

    def take(self, lane: Lane[Ticket], now: float) -> bool:
        """Charge a worker to `lane`, if it may have one more."""
        if lane.holding >= self.share:
            return False
        if lane.slow_until > now and self._held_by_slow(now) >= self._slow_share:
            return False
        lane.holding += 1
        self._holders.add(lane)
        return True

    def give_back(self, lane: Lane[Ticket]) -> None:
        lane.holding -= 1
        if not lane.holding:
            self._holders.remove(lane)

    def join(self, lane: Lane[Ticket], ticket: Ticket, deadline: float, most: int) -> bool:
        """Queue `ticket`, unless `most` are waiting in all or half as many in its lane."""
        if self.queued >= most or len(lane.waiting) >= max(most // 2, 1):
            return False
        if not lane.waiting:
            self._round.append(lane)
        lane.waiting.append((deadline, ticket))
        self.queued += 1
        return True

    def next(self, now: float) -> Ticket | None:
        """The ticket whose turn it is, with a worker charged to its lane. A slow lane gets its second one last."""
        for slow in (False, True):
            for lane in self._round:
                if (lane.slow_until > now and lane.holding > 0) == slow and self.take(lane, now):
                    ticket = self._pop(lane)
                    if lane.waiting:
                        self._round.remove(lane)
                        self._round.append(lane)
                    return ticket
        return None

    def expired(self, now: float) -> list[Ticket]:
        """Remove the tickets that have waited too long, or whose lane has been backed off."""
        tickets = []
        for lane in list(self._round):
            while lane.waiting and (lane.waiting[0][0] <= now or lane.closed_until > now):
                tickets.append(self._pop(lane))
        return tickets

    def forget_idle(self, now: float) -> None:
        self.lanes = {
            server: lane
            for server, lane in self.lanes.items()
            if lane.holding or lane.waiting or lane.slow_until > now or lane.kills_held_against(now)
        }

    def _held_by_slow(self, now: float) -> int:
        return sum(lane.holding for lane in self._holders if lane.slow_until > now)

    def _pop(self, lane: Lane[Ticket]) -> Ticket:
        ticket = lane.waiting.popleft()[1]
        self.queued -= 1
        if not lane.waiting:
            self._round.remove(lane)
        return ticket
