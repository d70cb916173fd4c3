"""Finds, for each changed tool of a listing, the approved definition that a host is shown in its place."""

from collections.abc import Mapping, Set
from typing import TYPE_CHECKING

from schemaward_worker.protocol.frames import FreezeTool, Frozen

from ..api.calls import Party
from ..config.settings import Covered
from ..pool.outcomes import Busy
from ..pool.pool import Pool
from ..store.approvals import by_name, texts_of
from ..store.database import StateError
from .audiences import Audiences
from .availability import Availability
from .catalogue import Catalogue, Definition, StandIn
from .ingest import Ingest

if TYPE_CHECKING:
    from .store_thread import StoreThread


class Freezer:
    """Whatever it cannot finish, as while the store is down, leaves the tool held."""

    def __init__(self, availability: Availability, ingest: Ingest, pool: Pool, thread: "StoreThread") -> None:
        self._availability, self._book = availability, availability.book
        self._ingest, self._pool, self._thread = ingest, pool, thread
        self.audiences = Audiences(thread, availability.book)

    async def approved_for(self, server: str, kind: Covered, audience: str | None, forms: Set[str]) -> dict[str, str]:
        """By name, the digest of an approved definition that this audience may be shown. `forms` are listed to it."""
        own = await self.audiences.listed_to(server, audience, forms) if audience else None
        known = self._book.of(server)
        approved = {
            digest: each
            for digest, each in known.approved[kind].items()
            if digest in known.likeness and (own is None or known.likeness[digest].form in own)
        }
        return {name: min(each, key=lambda d: approved[d].succession) for name, each in by_name(approved).items()}

    async def texts(self, server: str, digests: Set[str]) -> Mapping[str, bytes]:
        try:
            return await self._thread.run(texts_of, server, digests) if digests else {}
        except StateError:
            return {}

    async def freeze(self, server: str, catalogue: Catalogue, decision_id: str) -> None:
        availability, version = self._availability, self._book.version
        if catalogue.frozen_at == version:
            return
        changed = [tool for tool in catalogue.tools if availability.may_freeze(server, tool)]
        names = await self.approved_for(server, "tools", catalogue.audience, catalogue.forms) if changed else {}
        wanted = {tool: self._key(server, tool, names[tool.name]) for tool in changed if tool.name in names}
        texts = await self.texts(server, {key[0] for tool, key in wanted.items() if key not in tool.stand_ins})
        for tool, key in wanted.items():
            if key not in tool.stand_ins and key[0] in texts:
                await self._make(server, tool, key, texts[key[0]])
        frozen = {tool: each for tool, key in wanted.items() if (each := tool.stand_ins.get(key))}
        busy = await self._ingest.inspect(server, [each.shown for each in frozen.values()], decision_id)
        catalogue.frozen = frozen
        if not busy and all(key in tool.stand_ins for tool, key in wanted.items()):
            catalogue.frozen_at = version

    def _key(self, server: str, tool: Definition, digest: str) -> tuple[str, bool]:
        """The approved digest, and whether the change is worth a word."""
        known, (form, gist) = self._book.of(server), tool.inspected.likeness
        return digest, gist not in known.gists([digest]) and not known.has_rejected("tools", form)

    async def _make(self, server: str, tool: Definition, key: tuple[str, bool], approved: bytes) -> None:
        job = FreezeTool(tool.text, self._availability.policies.budget, approved, key[1])
        outcome = await self._pool.run(Party(server), job)
        if isinstance(outcome, Frozen) and outcome.stand_in:
            shown = self._ingest.definition(server, tool.name, outcome.stand_in)
            tool.stand_ins[key] = StandIn(key[0], shown, outcome.bridge)
        elif not isinstance(outcome, Busy):
            tool.stand_ins[key] = None
