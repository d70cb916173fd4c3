"""Counts what each server and each caller holds of something scarce, and says who may have more."""

from ..api.calls import Party


class Tally:
    """A caller's share is over all servers, and a server's is over all callers."""

    def __init__(self) -> None:
        self.total = 0
        self._by_server: dict[str, int] = {}
        self._by_caller: dict[str, int] = {}

    def claim(self, party: Party) -> float:
        """What counts against `party`. A server with callers may have twice as much, so that one cannot fill it."""
        of_server = self._by_server.get(party.server, 0)
        return of_server if party.caller is None else max(self._by_caller.get(party.caller, 0), of_server / 2)

    def add(self, party: Party, amount: int) -> None:
        self.total += amount
        if left := self._by_server.pop(party.server, 0) + amount:
            self._by_server[party.server] = left
        if party.caller is not None and (left := self._by_caller.pop(party.caller, 0) + amount):
            self._by_caller[party.caller] = left
