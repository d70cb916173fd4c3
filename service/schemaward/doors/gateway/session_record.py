"""A session as the store has it. Only whoever has its id, its caller and its server's settings can find or read it."""

import hashlib
import json
import secrets
from contextlib import suppress

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct

from ...api.calls import Party
from ...config.network import Connection
from ...gate.store_records import Records
from ...store.database import StateError

_KIND, _NONCE = "session", 12
# A record's first byte.
_FORMAT = b"\x01"


class OtherFormatError(StateError):
    """Another release wrote it. The session has not ended, and that release's replicas can still serve it."""


class State(Struct, frozen=True):
    # As JSON, since it is the server's text.
    revision: bytes = b'""'
    upstream: dict[str, bytes] = {}
    # See `SharedListing`.
    listing: str = ""
    # The replica that keeps the standing streams.
    listener: str = ""
    # Whether a second replica has ever served it. Until then nobody is told of a change.
    is_joined: bool = False
    # Unix time.
    used_at: float = 0


class SessionRecord:
    """`state` is what was last read or written. Every failure is a StateError."""

    def __init__(self, records: Records, session_id: str, party: Party, connection: Connection) -> None:
        self._records, self._party, self._session_id = records, party, session_id
        self._bind(connection)
        self.state = State()
        self.stored: bytes | None = None

    def _bind(self, connection: Connection) -> None:
        given = json.dumps([self._session_id, self._party, _given(connection)], sort_keys=True)
        secret = hashlib.sha512(given.encode()).digest()
        self.tag, self._cipher = secret[:16], AESGCM(secret[32:])

    async def read(self, or_stored_under: Connection | None = None) -> bool:
        """False if the store has none. Release 0.2.0 stored a session under all of its server's `access`."""
        if (stored := await self._records.get(_KIND, self.tag)) is None:
            if or_stored_under and or_stored_under.access:
                self._bind(or_stored_under)
                return await self.read()
            return False
        if not stored.startswith(_FORMAT):
            raise OtherFormatError("the session is stored in a format that this replica's release cannot read")
        if (text := self.unsealed(stored.removeprefix(_FORMAT))) is None:
            return False
        self.state, self.stored = msgspec.msgpack.decode(text, type=State), stored
        return True

    async def write(self, state: State, ttl_s: float) -> bool:
        """False if it has changed since it was read. So no change is lost, and an ended session never comes back."""
        stored = _FORMAT + self.sealed(msgspec.msgpack.encode(state))
        if self.stored is None:
            await self._records.put(_KIND, self.tag, stored, self._party, ttl_s)
        elif not await self._records.swap(_KIND, self.tag, self.stored, stored, self._party, ttl_s):
            return False
        self.state, self.stored = state, stored
        return True

    async def delete(self) -> bool:
        return await self._records.delete(_KIND, self.tag)

    def sealed(self, text: bytes) -> bytes:
        return (nonce := secrets.token_bytes(_NONCE)) + self._cipher.encrypt(nonce, text, None)

    def unsealed(self, sealed: bytes) -> bytes | None:
        with suppress(InvalidTag, ValueError):
            return self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], None)
        return None


def _given(settings: object) -> object:
    """Without defaults, so that a release which adds a key can share sessions with the one before."""
    if not isinstance(settings, Struct):
        return settings
    defaults = {
        each.name: each.default if each.default_factory is msgspec.NODEFAULT else each.default_factory()
        for each in msgspec.structs.fields(settings)
    }
    return {key: _given(value) for key, value in msgspec.structs.asdict(settings).items() if value != defaults[key]}
