"""Decides which server's job gets the next worker. No I/O: the caller passes the time."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import Struct

from ..api.calls import Party

# A larger body earns a budget that an ordinary call should not have to wait out.
SMALL_JOB_BYTES = 1 << 16
SLOW_JOB_S = 0.02
# One job counts for less than makes a server slow, so that it takes a second.
_MOST_FROM_ONE_S, _SLOW_FROM_S, _SLOW_FOR_S = 0.2, 0.3, 30
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 1, 30
_KILL_FORGIVEN_S = 60

Ticket = TypeVar("Ticket")


class Queue(Generic[Ticket]):
    """One party's waiting jobs and record. All its views and tools share it, so renaming escapes nothing."""

    __slots__ = ("batched_at", "closed_until", "holding", "jobs", "kills", "last_kill", "last_slow", "party", "slow_s")

    def __init__(self, party: Party) -> None:
        self.party = party
        # The small jobs, then the large ones: each with its deadline.
        self.jobs: tuple[deque[tuple[float, Ticket]], ...] = (deque(), deque())
        self.holding = self.kills = 0
        self.batched_at = self.last_kill = self.last_slow = self.slow_s = self.closed_until = 0.0

    @property
    def waiting(self) -> int:
        return len(self.jobs[0]) + len(self.jobs[1])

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
    """A worker that a queue holds. Large jobs and those of slow servers are heavy, and together leave one free."""

    queue: Queue[Ticket]
    heavy: bool


class Scheduler(Generic[Ticket]):
    """With `alone`, there is only one server, so no worker is kept from it."""

    def __init__(self, workers: int, *, alone: bool = False) -> None:
        self.share = workers if alone else max(workers // 2, 1)
        self._heavy_left = workers if alone else max(workers - 1, 1)
        self.queues: dict[Party, Queue[Ticket]] = {}
        self._round: deque[Queue[Ticket]] = deque()
        self.queued = 0

    def queue(self, party: Party) -> Queue[Ticket]:
        if (queue := self.queues.get(party)) is None:
            queue = self.queues[party] = Queue(party)
        return queue

    def take(self, queue: Queue[Ticket], large: bool, now: float) -> Charge[Ticket] | None:
        """Charge a worker to `queue`, if it may have one more for such a job."""
        heavy = large or queue.is_slow(now)
        if queue.holding >= self.share or heavy > self._heavy_left:
            return None
        queue.holding += 1
        self._heavy_left -= heavy
        return Charge(queue, heavy)

    def give_back(self, charge: Charge[Ticket]) -> None:
        charge.queue.holding -= 1
        self._heavy_left += charge.heavy

    def join(self, queue: Queue[Ticket], ticket: Ticket, large: bool, deadline: float, most: int) -> bool:
        """Queue `ticket`, unless `most` are waiting in all or half as many in its queue."""
        if self.queued >= most or queue.waiting >= max(most // 2, 1):
            return False
        if not queue.waiting:
            self._round.append(queue)
        queue.jobs[large].append((deadline, ticket))
        self.queued += 1
        return True

    def next(self, now: float) -> tuple[Ticket, Charge[Ticket]] | None:
        """The ticket whose turn it is, with a worker charged to its queue. A slow queue gets its second one last."""
        for slow in (False, True):
            for queue in self._round:
                if (queue.holding > 0 and queue.is_slow(now)) == slow and (served := self._serve(queue, now)):
                    return served
        return None

    def more(self, queue: Queue[Ticket], most: int, fits: Callable[[Ticket], bool], now: float) -> list[Ticket]:
        """Small jobs to go with one whose turn it is. A party that has been slow or has ended a worker gets none."""
        tickets: list[Ticket] = []
        if not queue.is_slow(now) and not queue.kills_held_against(now):
            while len(tickets) < most and queue.jobs[False] and fits(queue.jobs[False][0][1]):
                tickets.append(self._pop(queue, False))
                queue.batched_at = now
        return tickets

    def expired(self, now: float) -> list[Ticket]:
        """Remove the tickets that have waited too long, or whose queue has been backed off."""
        tickets = []
        for queue in list(self._round):
            for large, jobs in enumerate(queue.jobs):
                while jobs and (jobs[0][0] <= now or queue.closed_until > now):
                    tickets.append(self._pop(queue, bool(large)))
        return tickets

    def pardon(self, server: str) -> None:
        """End the back-off of a server, and of each of its callers."""
        for party, queue in self.queues.items():
            if party.server == server:
                queue.kills, queue.closed_until = 0, 0

    def forget_idle(self, now: float) -> None:
        self.queues = {
            party: queue
            for party, queue in self.queues.items()
            if queue.holding or queue.waiting or queue.slow_s_held_against(now) or queue.kills_held_against(now)
        }

    def _serve(self, queue: Queue[Ticket], now: float) -> tuple[Ticket, Charge[Ticket]] | None:
        """The queue's oldest job that may run. A small one passes a large one that must wait."""
        for _, large in sorted((jobs[0][0], bool(large)) for large, jobs in enumerate(queue.jobs) if jobs):
            if charge := self.take(queue, large, now):
                ticket = self._pop(queue, large)
                if queue.waiting:
                    self._round.remove(queue)
                    self._round.append(queue)
                return ticket, charge
        return None

    def _pop(self, queue: Queue[Ticket], large: bool) -> Ticket:
        ticket = queue.jobs[large].popleft()[1]
        self.queued -= 1
        if not queue.waiting:
            self._round.remove(queue)
        return ticket
