"""A remote server whose session other replicas use too."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping

from ..api.errors import NotRunError
from .remote import RemoteServer
from .upstream import RemoteSession

_ID, _SENT, _COOKIE = "session id", "sent ", "cookie "


def is_cookie(key: str) -> bool:
    return key.startswith(_COOKIE)


class SharedRemote(RemoteServer):
    """`catch_up` takes in what the others have done to the session."""

    catch_up: Callable[[], Awaitable[object]]
    _may_listen = False

    def state(self) -> dict[str, bytes]:
        """What another replica needs, in parts that change apart."""
        saved = self.saved()
        sent = {_SENT + json.dumps([method, name]): text for method, name, text in saved.handshake}
        cookies = {_COOKIE + each.partition("=")[0]: each.encode() for each in saved.cookies}
        return {_ID: (saved.id or "").encode(), **sent, **cookies}

    def restore(self, state: Mapping[str, bytes], revision: str) -> None:
        assert self._cookies
        had_begun, before = self._handshake.has_greeting, self._session
        names = {key: json.loads(key.removeprefix(_SENT)) for key in state if key.startswith(_SENT)}
        sent = [(method, name, state[key]) for key, (method, name) in names.items()]
        cookies = [text.decode() for key, text in state.items() if is_cookie(key)]
        self._cookies.clear()
        self.resume(RemoteSession(state[_ID].decode(), revision, sent, cookies))
        if had_begun and self._session != before:
            self._renewals += 1
            self._sink.server_renewed()
            self._listen_afresh()

    @property
    def is_initialized(self) -> bool:
        return self._handshake.is_complete

    def listen(self, *, wanted: bool) -> None:
        """Servers allow a session one standing stream, so one replica keeps it."""
        self._may_listen = wanted
        if wanted and not self._listening:
            self._listen_afresh()
        elif not wanted and self._listening:
            self._listening.cancel()
            self._listening = None

    async def sent(self, timeout_s: float) -> None:
        """Wait until the server has taken the notifications so far."""
        if self._notices:
            await asyncio.wait(list(self._notices), timeout=timeout_s)

    def _listen_afresh(self) -> None:
        if self._may_listen and self.is_initialized:
            super()._listen_afresh()

    async def _renew(self, renewals: int) -> None:
        await self.catch_up()  # another may have renewed it, or ended it
        if self.keep_session_on_stop:
            raise NotRunError("the session has ended")
        await super()._renew(renewals)
