"""What the commands that start workers have in common."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from contextlib import closing
from typing import TYPE_CHECKING, Any, TextIO

import uvloop

from ..config.kinds import SettingsError
from ..config.settings import Settings
from ..telemetry.log import Log

if TYPE_CHECKING:
    from ..gate.gate import Gate

_START_ONLY = ("workers", "sandbox", "socket_mode")


def run_with_workers(main: Callable[[Log], Coroutine[Any, Any, int]], log_to: TextIO | None) -> int:
    async def logged(log: Log) -> int:
        def unexpected(_: object, context: dict[str, Any]) -> None:
            log("error", "internal_error", message=context["message"], error=type(context.get("exception")).__name__)

        if log_to:
            asyncio.get_running_loop().set_exception_handler(unexpected)
        return await main(log)

    with closing(Log(log_to)) as log:
        return uvloop.run(logged(log))


def interruption() -> asyncio.Event:
    interrupted = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, interrupted.set)
    return interrupted


class Reloads:
    """Reads the settings again on SIGHUP. Make it first, so that an early signal waits and does not kill."""

    def __init__(self, load: Callable[[], Settings]) -> None:
        self._load = load
        self._asked = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._asked.set)
        self.first = self.latest = load()

    def ask(self) -> None:
        self._asked.set()

    async def apply_to(self, gate: "Gate", prepare: Callable[[Settings], Callable[[], None]] | None = None) -> None:
        """`prepare` may refuse the settings, and returns what to do once the gate has taken them."""
        while await self._asked.wait():
            self._asked.clear()
            try:
                settings = self._load()
                then = prepare and prepare(settings)
                await gate.configure(settings)
            except Exception as error:  # or every later reload would be ignored
                why = error if isinstance(error, SettingsError) else type(error).__name__
                gate.metrics.reloads["failed"].inc()
                gate.log("error", "reload_failed", message=f"{why}; the running settings stay in force")
                continue
            self.latest = settings
            if then:
                then()
            gate.metrics.reloads["ok"].inc()
            unapplied = [key for key in _START_ONLY if getattr(settings, key) != getattr(self.first, key)]
            unapplied += ["listen.cert_file"] * (bool(settings.listen.cert_file) != bool(self.first.listen.cert_file))
            gate.log("warning" if unapplied else "info", "reloaded", needs_restart=unapplied)
