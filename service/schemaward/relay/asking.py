"""How the parts of a session ask the gate."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar

from ..api.answers import Decision, Throttled
from ..api.callers import Caller
from ..api.calls import Asker
from ..config.settings import Limits
from ..gate.gate import Gate
from ..shares.account import Account
from ..telemetry.log import Logger
from .requests import RefusalError

P = ParamSpec("P")
T = TypeVar("T")
_BUSY_S, _FIRST_PAUSE_S, _LONGEST_PAUSE_S = 5, 0.05, 1


class BesideGate(Protocol):
    """A session, as its tool list and its records see it."""

    gate: Gate
    account: Account
    limits: Limits
    log: Logger
    # The caller of the host's latest request.
    caller: Caller | None

    def asker(self, caller: Caller | None = None) -> Asker: ...

    def spawn(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[Any] | None: ...


async def patiently(ask: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
    """While the gate is busy it is asked again for a time, unless it says that it will be for longer."""
    pause, left = _FIRST_PAUSE_S, float(_BUSY_S)
    while True:
        answer = await ask(*args, **kwargs)
        is_busy = isinstance(answer, Decision) and answer.verdict == "busy" and (answer.retry_after_s or 0) <= _BUSY_S
        if not is_busy or left <= 0 or type(answer) is Throttled:
            return answer
        await asyncio.sleep(min(pause, left))
        pause, left = min(pause * 2, _LONGEST_PAUSE_S), left - pause


async def required(ask: Callable[P, Awaitable[Any]], *args: P.args, **kwargs: P.kwargs) -> Any:
    """The same for a handler, which ends here if the gate refuses."""
    if isinstance(answer := await patiently(ask, *args, **kwargs), Decision) and not answer.allow:
        raise RefusalError(answer)
    return answer
