"""Remembers what set a session up, so that a server that has lost it can be given it again. No I/O."""

import secrets

from schemaward_worker.jsontext.outline import edited, outline, source

from ..protocol.messages import END_BYTES, INITIALIZED, SMALL_BYTES, encoded
from .upstream import Outgoing

_MOST_REMEMBERED = 256


class Handshake:
    def __init__(self) -> None:
        # The responses to what is sent again have this in their ids, and go no further. No other message holds it.
        self.marker = f"schemaward-{secrets.token_hex(8)}".encode()
        self._sent: dict[tuple[str, str | None], Outgoing] = {}

    @property
    def has_greeting(self) -> bool:
        return bool(self._sent)

    @property
    def is_complete(self) -> bool:
        return (INITIALIZED, None) in self._sent

    def note(self, message: Outgoing) -> None:
        method, name = message.method, message.name
        if method == "initialize":
            self._sent = {(method, None): _kept(message)}
        elif method == "resources/unsubscribe":
            self._sent.pop(("resources/subscribe", name), None)
        elif method in (INITIALIZED, "logging/setLevel", "resources/subscribe"):
            is_kept = self._sent and len(self._sent) < _MOST_REMEMBERED and len(message.text) < SMALL_BYTES
            self._sent |= {(method, name): _kept(message)} if is_kept else {}

    def again(self) -> list[Outgoing]:
        """`initialize` first, if there was one."""
        return [
            Outgoing(
                text=each.text if each.method == INITIALIZED else _renumbered(each.text, self.marker, number),
                method=each.method,
                revision=each.revision,
            )
            for number, each in enumerate(self._sent.values())
        ]

    def saved(self) -> list[tuple[str, str | None, bytes]]:
        return [(*key, each.text) for key, each in self._sent.items() if len(each.text) < SMALL_BYTES]

    def resume(self, saved: list[tuple[str, str | None, bytes]], revision: str | None) -> None:
        for method, name, text in saved:
            self.note(Outgoing(text=text, method=method, name=name, revision=revision))

    def is_answered_by(self, data: bytes) -> bool:
        return self.marker in data[:END_BYTES] or self.marker in data[-END_BYTES:]

    def forget(self) -> None:
        self._sent = {}


def _kept(message: Outgoing) -> Outgoing:
    """Without its response, which is charged too."""
    return Outgoing(
        text=message.text,
        method=message.method,
        revision=message.revision,
        holding=message.holding,
    )


def _renumbered(text: bytes, marker: bytes, number: int) -> bytes:
    members = outline(text, {})
    assert isinstance(members, dict)
    return source(edited(members, ("id",), encoded(f"{marker.decode()}-{number}")))
