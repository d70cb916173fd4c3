"""Gives every replica the listing that a session has, so that each holds a call to what the host was shown."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic

from ...gate.store_records import Records
from ...relay.pages import Pages
from ...shares.account import Account
from ...store.database import StateError

_KIND, _CHANGED = "listing", "changed "
# How long word of a change takes to reach the other replicas.
_SPREAD_S = 1


class SharedListing:
    """`name` is the hash of the session's listing, or empty before the first, or a unique mark that it has changed.

    The text is kept by its hash, once for all of a caller's sessions.
    """

    def __init__(
        self,
        records: Records,
        account: Account,
        sync: Callable[..., Awaitable[object]],
        expire: Callable[[], None],
        announce: Callable[[], None],
    ) -> None:
        self._records, self._account, self._sync = records, account, sync
        self._expire, self._announce = expire, announce
        self.name = self._saved = ""
        self.ttl_s = 0.0
        self.is_joined = False
        self._spread_at = 0.0

    @property
    def is_known(self) -> bool:
        return bool(self.name) and not self.name.startswith(_CHANGED)

    async def recall(self, *, for_host: bool) -> Pages | None:
        await self._sync(read=True)
        if self.is_known and not for_host:
            with suppress(StateError):
                text = await self._records.get(_KIND, self._key(name := self.name))
                if text and name == self.name == _name_of(text):
                    return Pages(text, None, [self._account.hold(len(text))])
        return None

    async def remember(self, pages: Pages, *, for_host: bool) -> None:
        """A listing that says when it expires is each replica's own to fetch."""
        name = _name_of(pages.text)
        if self.is_known and name != self.name and not for_host:  # the one that was shown could not be had
            self._announce()
        if pages.ttl_s is None:
            self._become(name)
            with suppress(StateError):
                if not await self._records.prolong(_KIND, self._key(name), self.ttl_s):
                    # They have a quota of their own, so that they never crowd out the sessions.
                    party = self._account.party
                    owner = party._replace(caller=f"listings {party.caller or ''}")
                    await self._records.put(_KIND, self._key(name), pages.text, owner, self.ttl_s)
        elif self.is_known:
            self.forget()
        await self._sync()
        if for_host and self.is_joined:  # or its next call might be held to the listing before
            await asyncio.sleep(max(self._spread_at - monotonic(), 0))

    def forget(self) -> None:
        self._become(_CHANGED + secrets.token_hex(8))

    async def prolong(self) -> None:
        if self.is_known:
            await self._records.prolong(_KIND, self._key(self.name), self.ttl_s)

    def saved(self, name: str) -> None:
        self._saved = name

    def merge(self, theirs: str) -> None:
        """Of two changes that crossed, nobody can tell which is the later. Then the server is asked again."""
        if theirs not in (self._saved, self.name):
            if self.name == self._saved:
                self._become(theirs)
            else:
                self.forget()
            self._expire()
        self._saved = theirs

    def _become(self, name: str) -> None:
        if self.name not in ("", name) and (self.is_known or self._saved != self.name):
            self._spread_at = monotonic() + _SPREAD_S
        self.name = name

    def _key(self, name: str) -> bytes:
        return ascii((*self._account.party, name)).encode()


def _name_of(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()
