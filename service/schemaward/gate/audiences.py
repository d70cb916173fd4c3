"""Remembers whom a server has listed each definition to, so that no tenant is shown another's approved one."""

import asyncio
import hashlib
from collections.abc import Set
from contextlib import suppress

from ..api.calls import Call
from ..config.settings import KINDS, Covered
from ..store import audiences
from ..store.database import StateError
from .approval_book import ApprovalBook
from .store_thread import StoreThread

_MOST_REMEMBERED = 4096


def audience_of(call: Call, kind: Covered) -> str | None:
    """None for a host that has no token and has named no view."""
    view = call.asker.named_view
    who = call.caller.key if call.caller else view if view and ":" in view else call.asker.token
    return who and f"{kind}.{hashlib.sha256(who.encode(errors='surrogatepass')).hexdigest()[:32]}"


class Audiences:
    def __init__(self, thread: StoreThread, book: ApprovalBook) -> None:
        self._thread, self._book = thread, book
        # What each was last listed, and the task that gives all that it has been.
        self._noted: dict[tuple[str, str], tuple[Set[str], asyncio.Task[Set[str]]]] = {}

    def note(self, server: str, audience: str, forms: Set[str]) -> None:
        """A listing does not wait for this."""
        noted = self._noted.pop((server, audience), None)
        if noted is None or noted[0] != forms:
            noted = forms, asyncio.create_task(self._write(server, audience, forms, noted and noted[1]))
        self._noted[server, audience] = noted
        if len(self._noted) > _MOST_REMEMBERED:
            del self._noted[next(iter(self._noted))]

    async def listed_to(self, server: str, audience: str, forms: Set[str]) -> Set[str]:
        """`forms` are those of its latest listing."""
        self.note(server, audience, forms)
        return await asyncio.shield(self._noted[server, audience][1])

    async def settle(self) -> None:
        await asyncio.gather(*(task for _, task in self._noted.values()))

    async def _write(
        self, server: str, audience: str, forms: Set[str], earlier: asyncio.Task[Set[str]] | None
    ) -> Set[str]:
        known = self._book.of(server)
        approved = {
            known.likeness[each].form for kind in KINDS for each in known.approved[kind].keys() & known.likeness
        }
        forms = {*forms, *(approved & await earlier if earlier else ())}
        with suppress(StateError):
            return await self._thread.run(audiences.note, server, audience, forms, approved)
        if noted := self._noted.get((server, audience)):  # so that the next listing tries again
            self._noted[server, audience] = frozenset(), noted[1]
        return forms
