"""This replica among the others: which shared sessions it has, and which replicas are alive."""

import asyncio
from time import monotonic
from typing import Protocol

from ...gate.store_records import Records
from ...store.database import StateError
from .mail import Letter, Mail
from .session_record import SessionRecord

_SWEEP_S, _ROLL_CALL_S, _ALIVE_S = 0.5, 5, 15


class Member(Protocol):
    """This replica's copy of a shared session."""

    used_at: float

    @property
    def listener(self) -> str: ...

    def receive(self, letter: Letter) -> None: ...

    def tend(self, *, may_have_missed: bool) -> None: ...


class Fleet:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.replica = records.replica
        self.mail = Mail(self.records, self._receive)
        self.sessions: dict[bytes, Member] = {}
        # Those that have ended here, while the store has yet to hear of it.
        self.ending: dict[bytes, SessionRecord] = {}
        # Replicas that kept a session's standing streams, and have gone without handing them over.
        self.gone: set[str] = set()
        self._was_missing: set[str] = set()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for work in (self.mail.run(), self._sweep(), self._call_the_roll()):
                    group.create_task(work)
        finally:
            await self.mail.flush()

    async def end(self, record: SessionRecord) -> bool:
        """False if another replica has ended it first."""
        self.ending[record.tag] = record
        try:
            is_first = await record.delete()
        except StateError:
            return True
        self.ending.pop(record.tag, None)
        self.mail.tell_of_change(record.tag)
        return is_first or record.stored is None

    def _receive(self, letter: Letter) -> None:
        if session := self.sessions.get(letter.tag):
            session.receive(letter)

    async def _sweep(self) -> None:
        heard_at = monotonic()
        while True:
            await asyncio.sleep(_SWEEP_S)
            if self.records.is_down:
                continue
            # One that was cut off or frozen may have missed some mail.
            may_have_missed, heard_at = monotonic() - heard_at > _ALIVE_S, monotonic()
            for session in list(self.sessions.values()):
                session.tend(may_have_missed=may_have_missed)
            await asyncio.gather(*map(self.end, list(self.ending.values())))

    async def _call_the_roll(self) -> None:
        while True:
            since = monotonic()
            await asyncio.sleep(_ROLL_CALL_S)
            others = {each.listener for each in self.sessions.values() if each.used_at > since} - {"", self.replica}
            try:
                missing = others and others - await self.records.replicas_heard_within(_ALIVE_S)
            except StateError:
                missing = set()
            # After an outage, one that is alive may have yet to say so.
            self.gone, self._was_missing = missing & self._was_missing, missing
