"""Keeps in the store what outlives a request: a round that waits for answers, and a task."""

import hashlib
from contextlib import suppress
from typing import TYPE_CHECKING

from ..api.calls import Asker, Label, Party, party_of, server_of
from ..store.database import StateError

if TYPE_CHECKING:
    from .store_records import Records

_KIND = "call"


class CallRecords:
    """Without a store it keeps nothing."""

    def __init__(self, records: "Records | None") -> None:
        self._records = records

    async def keep(self, asker: Asker, key: bytes, record: bytes, ttl_s: float) -> bool:
        """Whether a store has taken it."""
        if self._records:
            with suppress(StateError):
                await self._records.put(_KIND, _stored_key(asker, key), record, _party(asker), ttl_s)
                return True
        return False

    async def recall(self, asker: Asker, key: bytes) -> bytes | None:
        """Raises StateError if the store cannot tell."""
        return await self._records.get(_KIND, _stored_key(asker, key)) if self._records else None


def _party(asker: Asker) -> Party:
    return party_of(server_of(asker.label), asker.caller)


def _stored_key(asker: Asker, key: bytes) -> bytes:
    """A handover can reach no record of the gateway's, and a caller none of another's."""
    parts = (Label.of(asker.label).is_gateways, *_party(asker), hashlib.sha256(key).hexdigest())
    return hashlib.sha256(ascii(parts).encode()).digest()
