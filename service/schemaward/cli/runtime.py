"""What the commands that start workers have in common."""

import asyncio
import hashlib
import os
import re
import signal
from argparse import Namespace
from collections.abc import Callable, Coroutine
from contextlib import closing
from pathlib import Path
from typing import Any, TextIO

import uvloop

from ..config.settings import Settings, SettingsError, load_settings
from ..gate.gate import Gate
from ..telemetry.log import Log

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
        self.first = load()

    async def apply_to(self, gate: Gate, then: Callable[[Settings], None] | None = None) -> None:
        while await self._asked.wait():
            self._asked.clear()
            try:
                settings = self._load()
                await gate.configure(settings)
            except Exception as error:  # or every later reload would be ignored
                why = error if isinstance(error, SettingsError) else type(error).__name__
                gate.metrics.reloads["failed"].inc()
                gate.log("error", "reload_failed", message=f"{why}; the running settings stay in force")
                continue
            gate.metrics.reloads["ok"].inc()
            unapplied = [key for key in _START_ONLY if getattr(settings, key) != getattr(self.first, key)]
            gate.log("warning" if unapplied else "info", "reloaded", needs_restart=unapplied)
            if then:
                then(settings)


def name_from(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+", "-", text)[:100] or "server"


def settings_for_command(options: Namespace) -> Settings:
    """A default name changes with the command's spelling, and a block or pin must not lapse over that in silence."""
    settings, name = load_settings(options.config), name_of_command(options.server_command)
    if settings.servers and not options.name and name not in settings.servers:
        raise SettingsError(f"the settings have [servers] tables, but none for {name}; choose one with --name")
    return settings


def name_of_command(command: list[str]) -> str:
    """The hash keeps two servers run by `npx` from sharing a quarantine."""
    return f"{name_from(Path(command[0]).name)}-{hashlib.sha256(os.fsencode(chr(0).join(command))).hexdigest()[:8]}"
