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
    # The revision that `initialize` agreed, and the tools that the host may call.
    agreed: str | None = None
    available: set[str | None] = set()
    remote: RemoteSession | None = None
    # The host has a list, even if all of it is held, and waits to hear of approvals.
    has_listed: bool = False
    held_prompts: list[str] = []

    @classmethod
    def of(cls, session: Session, remote: RemoteSession | None, earlier: "State | None") -> "State":
        agreed = session.revision if session.notices.in_session else None
        has_listed = bool(session.tools.digests or (earlier and earlier.has_listed))
        return cls(agreed, session.tools.available, remote, has_listed, session.held_prompts)

    @classmethod
    def read(cls, text: str) -> "State":
        try:
            return msgspec.json.decode(text, type=cls)
        except (ValueError, RecursionError):
            raise HandoverError("resume is no state that this service can read") from None

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    def restore(self, session: Session) -> None:
        # The server may still answer ids that the last service sent.
        session.host.requests.renumbers = session.server.requests.renumbers = True
        session.tools.available, session.held_prompts = self.available, self.held_prompts
        if self.agreed:
            session.agree(self.agreed)

    async def catch_up(self, session: Session) -> None:
        """The gate is new, and may have other rules. A host that has been shown tools is told if they differ."""
        if self.agreed and self.held_prompts:  # the gate follows only those that have been listed through it
            session.host.tell(notification(_PROMPTS_CHANGED), None, _PROMPTS_CHANGED)
        if self.agreed and self.has_listed:
            with suppress(RefusalError):
                await session.tools.fetch(Asking({}))
            if session.tools.available != self.available:
                session.notices.announce_change()
