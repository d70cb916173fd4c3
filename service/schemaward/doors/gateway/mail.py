"""What replicas tell each other about a session, through the store. Each hears all, and acts on those that it has."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from ...api.calls import Party
from ...gate.store_records import Records
from ...store.database import StateError
from ...store.records import FOR_ONE_SENDER, MESSAGE_S

_KIND, _PARCEL, _PARCEL_S = "sessions-1", "parcel", 60
# These keep one caller from using up what a replica may send.
_BETWEEN_BATCHES_S, _LONGEST_LETTER, _MOST_OF_ONE_PARTY = 0.1, 1024, 32
_OVERHEAD = 32
# At full pace, batches stay within what the store lets a replica send. One server's letters take only a part of each.
_SHARE_OF_A_SERVER = 8
_BATCH_BYTES = int(FOR_ONE_SENDER.size * _BETWEEN_BATCHES_S / MESSAGE_S * 0.9)


class Letter(NamedTuple):
    """With no `body`, it says that the session's record has changed. A parcel's body is the key of a record."""

    tag: bytes
    body: bytes = b""
    is_parcel: bool = False


class _Waiting(NamedTuple):
    letter: Letter
    party: Party
    sent: asyncio.Future[bool]


class Mail:
    def __init__(self, records: Records, receive: Callable[[Letter], None]) -> None:
        self._records, self._receive = records, receive
        self._changed: dict[bytes, None] = {}
        self._waiting: list[_Waiting] = []
        self._has_work = asyncio.Event()
        records.subscribe(_KIND, self._open)

    def tell_of_change(self, tag: bytes) -> None:
        """It is kept until the store has taken it."""
        self._changed[tag] = None
        self._has_work.set()

    def is_crowded_by(self, party: Party) -> bool:
        """Whether more of its letters wait than the next few batches will take."""
        return sum(each.party == party for each in self._waiting) >= 4 * _MOST_OF_ONE_PARTY

    async def send(self, tag: bytes, body: bytes, party: Party) -> bool:
        """Whether the store took it. Letters arrive in order, but a long one may be overtaken."""
        letter = Letter(tag, body)
        if len(body) > _LONGEST_LETTER:
            letter = Letter(tag, secrets.token_bytes(16), is_parcel=True)
            try:
                await self._records.put(_PARCEL, letter.body, body, party, _PARCEL_S)
            except StateError:
                return False
        self._waiting.append(waiting := _Waiting(letter, party, asyncio.get_running_loop().create_future()))
        self._has_work.set()
        return await asyncio.shield(waiting.sent)

    async def body_of(self, letter: Letter) -> bytes | None:
        with suppress(StateError):
            return await self._records.get(_PARCEL, letter.body) if letter.is_parcel else letter.body
        return None

    async def run(self) -> None:
        while await self._has_work.wait():
            await self.flush()
            if not self._changed and not self._waiting:
                self._has_work.clear()
            await asyncio.sleep(_BETWEEN_BATCHES_S)

    async def flush(self) -> None:
        changed = list(self._changed)[: _BATCH_BYTES // 2 // _OVERHEAD]
        room, taken, sizes = _BATCH_BYTES - _OVERHEAD * (len(changed) + 1), Counter[Party](), Counter[str]()
        now: list[_Waiting] = []
        later: list[_Waiting] = []
        for each in self._waiting:
            size, server = len(each.letter.body) + _OVERHEAD, each.party.server
            has_share = taken[each.party] < _MOST_OF_ONE_PARTY and sizes[server] < _BATCH_BYTES // _SHARE_OF_A_SERVER
            if is_due := has_share and size <= room:
                taken[each.party] += 1
                sizes[server] += size
                room -= size
            (now if is_due else later).append(each)
        self._waiting, was_sent = later, False
        for tag in changed:
            del self._changed[tag]
        try:
            with suppress(StateError):
                if letters := [*map(Letter, changed), *(each.letter for each in now)]:
                    await self._records.publish(_KIND, msgspec.msgpack.encode(letters))
                was_sent = True
        finally:
            self._changed |= {} if was_sent else dict.fromkeys(changed)
            for each in now:
                each.sent.set_result(was_sent)

    def _open(self, batch: bytes) -> None:
        for letter in msgspec.msgpack.decode(batch, type=list[Letter]):
            self._receive(letter)
