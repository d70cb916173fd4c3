"""What another service needs in order to go on with a session. Whoever handed over keeps it, and does not read it."""

from contextlib import suppress

import msgspec

from ...protocol.messages import notification
from ...relay.pages import Asking
from ...relay.requests import RefusalError
from ...relay.session import Session
from ...upstream.upstream import RemoteSession
from .opening import HandoverError

_PROMPTS_CHANGED = "notifications/prompts/list_changed"


class State(msgspec.Struct, omit_defaults=True):
    """It holds no name of the server's, so its size does not grow with a list."""

    # The revision that `initialize` agreed.
    agreed: str | None = None
    # Stands for the list that the host has. It is empty until there is one.
    listing: str = ""
    holds_prompts: bool = False
    run: str = ""
    remote: RemoteSession | None = None

    @classmethod
    def of(cls, session: Session, remote: RemoteSession | None, earlier: "State | None") -> "State":
        earlier = earlier or cls()
        agreed = session.revision if session.notices.in_session else None
        holds_prompts = earlier.holds_prompts or bool(session.held_prompts)
        return cls(agreed, session.tools.fingerprint or earlier.listing, holds_prompts, session.run, remote)

    @classmethod
    def read(cls, text: str) -> "State":
        try:
            return msgspec.json.decode(text, type=cls)
        except (ValueError, RecursionError):
            raise HandoverError("resume is no state that this service can read") from None

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    async def catch_up(self, session: Session) -> None:
        """The gate is new, and may have other rules. A host that has been shown tools is told if they differ."""
        if self.agreed and self.holds_prompts:  # the gate follows only those that have been listed through it
            session.host.tell(notification(_PROMPTS_CHANGED), None, _PROMPTS_CHANGED)
        if self.agreed and self.listing:
            with suppress(RefusalError):
                await session.tools.fetch(Asking({}))
            if session.tools.fingerprint != self.listing:
                session.notices.announce_change()
