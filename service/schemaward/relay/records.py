"""Records of calls that outlive their requests: a round that waits for answers, and a task."""

import json
from collections import Counter, OrderedDict
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from ..api import replies
from ..api.calls import Party
from ..protocol.forms import Asked
from ..shares.memory import NO_ROOM, Holding
from ..store.database import StateError
from .asking import BesideGate
from .requests import RefusalError

_FORMAT = 1
_MOST_BYTES_EACH, _OVERHEAD = 32 << 20, 600
_SLACK_S = 60
_STORE_IS_DOWN = replies.error(replies.INTERNAL_ERROR, "the store cannot be reached; ask again later")


class CallRecord(NamedTuple):
    """The forms that the host was shown and, for a task, the definition that its call was checked against."""

    asked: Asked
    tool: str | None = None
    digest: str | None = None
    definition: bytes = b""

    def encode(self) -> bytes:
        forms = {key: form and form.decode() for key, form in self.asked.items()}
        return json.dumps([_FORMAT, forms, self.tool, self.digest, self.definition.decode()]).encode()

    @classmethod
    def decode(cls, text: bytes) -> "CallRecord | None":
        version, *fields = json.loads(text)
        if version != _FORMAT:
            return None
        forms, tool, digest, definition = fields
        return cls({key: form and form.encode() for key, form in forms.items()}, tool, digest, definition.encode())

    @property
    def size(self) -> int:
        return _OVERHEAD + len(self.definition) + sum(len(key) + len(form or b"") for key, form in self.asked.items())


class _Entry(NamedTuple):
    record: CallRecord
    holding: Holding
    until: float
    is_stored: bool


class Records:
    """Each belongs to a server and a caller. They take at most a quarter of the memory, and the least used go first.

    Where they are `shared`, another replica may have written one since. A `scope` keeps a session's from the others'.
    """

    def __init__(self, *, shared: bool = False, scope: bytes = b"") -> None:
        self.is_shared, self._scope = shared, scope
        self._entries: dict[Party, OrderedDict[bytes, _Entry]] = {}
        self._sizes: Counter[Party] = Counter()
        self._size = 0
        self._adding: dict[tuple[Party, bytes], str | None] = {}

    async def add(self, session: BesideGate, key: bytes, record: CallRecord, ttl_s: float) -> bool:
        """For a new task. False if its key is that of another definition's, which would then be judged by this one."""
        if self._adding.setdefault(place := (session.account.party, key), record.digest) != record.digest:
            return False
        try:
            with suppress(RefusalError):  # a task can begin while the store is down
                if (known := await self.get(session, key, store=True)) and known.digest != record.digest:
                    return False
            await self.put(session, key, record, ttl_s, store=True)
            return True
        finally:
            self._adding.pop(place, None)

    async def put(self, session: BesideGate, key: bytes, record: CallRecord, ttl_s: float, *, store: bool) -> None:
        account, party = session.account, session.account.party
        is_stored = store and await session.gate.records.keep(
            session.asker(), self._scope + key, record.encode(), ttl_s
        )
        self._forget(party, key)
        while self._sizes[party] and self._sizes[party] + record.size > _MOST_BYTES_EACH:
            self._forget_oldest(party)
        while self._size and self._size + record.size > account.memory.limit // 4:
            self._forget_oldest(max(self._sizes, key=self._sizes.__getitem__))
        if (holding := account.hold(record.size)) is None:
            raise RefusalError(replies.error(replies.INTERNAL_ERROR, f"the server's response was withheld: {NO_ROOM}"))
        self._entries.setdefault(party, OrderedDict())[key] = _Entry(record, holding, monotonic() + ttl_s, is_stored)
        self._sizes[party] += holding.size
        self._size += holding.size

    async def get(self, session: BesideGate, key: bytes, *, store: bool) -> CallRecord | None:
        entries = self._entries.get(session.account.party)
        if entries and (entry := entries.get(key)) and entry.until > monotonic():
            entries.move_to_end(key)
        else:
            entry = None
        if store and (entry is None or (self.is_shared and entry.is_stored)):
            try:
                if found := await session.gate.records.recall(session.asker(), self._scope + key):
                    return CallRecord.decode(found)
            except StateError:
                if entry is None:  # it is not known to be unknown
                    raise RefusalError(_STORE_IS_DOWN) from None
        return entry.record if entry else None

    def lasts(self, party: Party, key: bytes, ttl_s: float) -> bool:
        """Whether it is known to be kept for about this long."""
        entry = self._entries.get(party, OrderedDict()).get(key)
        return entry is not None and entry.until + _SLACK_S > monotonic() + ttl_s

    def has_tasks(self, party: Party) -> bool:
        return any(each.record.tool and each.until > monotonic() for each in self._entries.get(party, {}).values())

    def clear(self) -> None:
        self._entries.clear()
        self._sizes.clear()
        self._size = 0

    def _forget_oldest(self, party: Party) -> None:
        self._forget(party, next(iter(self._entries[party])))

    def _forget(self, party: Party, key: bytes) -> None:
        if party in self._entries and (entry := self._entries[party].pop(key, None)):
            self._sizes[party] -= entry.holding.size
            self._size -= entry.holding.size
            if not self._entries[party]:
                del self._entries[party], self._sizes[party]
