"""Chooses the session that makes way when sessions or processes have run out."""

from collections import Counter
from collections.abc import Sequence

from ...api.calls import Party
from .session import HttpSession


def who_makes_way(newcomer: Party, rivals: Sequence[HttpSession]) -> HttpSession | None:
    """Whoever has the most loses one. Sessions that are ending still count, as a hung server's are slow to."""
    of_server, of_party = Counter(each.party.server for each in rivals), Counter(each.party for each in rivals)

    def may_lose(session: HttpSession) -> bool:
        is_idle = session.was_used and not session.exchanges
        if session.party == newcomer:
            return is_idle
        if session.party.server == newcomer.server:
            theirs, ours = of_party[session.party], of_party[newcomer]
        else:
            theirs, ours = of_server[session.party.server], of_server[newcomer.server]
        # With a lead of only one, the two would keep evicting each other.
        return theirs > ours + 1 or (is_idle and ours == 0)

    def rank(session: HttpSession) -> tuple[int, int, bool, float]:
        return -of_server[session.party.server], -of_party[session.party], bool(session.exchanges), session.used_at

    return min((each for each in rivals if not each.ending.is_set() and may_lose(each)), key=rank, default=None)
