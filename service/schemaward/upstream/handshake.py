"""Remembers what set a session up, so that a server that has lost it can be given it again. No I/O."""

import secrets

from schemaward_worker.jsontext.outline import edited, outline, source

from ..mcp.actions import ToServer
from ..mcp.messages import SMALL_BYTES, encoded

_MOST_REMEMBERED = 256


class Handshake:
    def __init__(self) -> None:
        # The responses to what is sent again have this in their ids, and go no further. No other message holds it.
        self.marker = f"schemaward-{secrets.token_hex(8)}".encode()
        self._sent: dict[tuple[str, str | None], ToServer] = {}

    def note(self, message: ToServer) -> None:
        method, name = message.method, message.about and message.about.name
        if method == "initialize":
            self._sent = {(method, None): message}
        elif method == "resources/unsubscribe":
            self._sent.pop(("resources/subscribe", name), None)
        elif method in ("notifications/initialized", "logging/setLevel", "resources/subscribe"):
            is_kept = self._sent and len(self._sent) < _MOST_REMEMBERED and len(message.text) < SMALL_BYTES
            self._sent |= {(method, name): message} if is_kept else {}

    def again(self) -> list[ToServer]:
        """`initialize` first, if there was one."""
        return [
            ToServer(
                text=_renumbered(each.text, f"{self.marker.decode()}-{number}") if each.about else each.text,
                method=each.method,
                revision=each.revision,
            )
            for number, each in enumerate(self._sent.values())
        ]


def _renumbered(text: bytes, new_id: str) -> bytes:
    members = outline(text, {})
    assert isinstance(members, dict)
    return source(edited(members, ("id",), encoded(new_id)))
