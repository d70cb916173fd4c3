"""A stdio server behind the gateway. It is started at need, and again if it ends, with its session as it was."""

import asyncio
import os
import re
from contextlib import AsyncExitStack

from ..api.errors import ServerError
from ..config.network import Connection
from ..confine.grants import Wanted
from ..protocol.messages import CANCELLED
from ..shares.account import Account
from ..telemetry.log import Log
from .handshake import Handshake
from .server_process import ServerProcess, started
from .upstream import Incoming, Outgoing, Sink

_INHERITED = re.compile(r"PATH|HOME|LANG|LANGUAGE|LC_.*")
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _STEADY_S = 0.1, 5, 10
_GREETING_S = 60


class RestartingProcess:
    status = 0

    def __init__(self, connection: Connection, wanted: Wanted | None, cap: int, account: Account, log: Log) -> None:
        self._name, self._command, self._confinement = account.party.server, connection.command or (), wanted
        self._environment = {k: value for k, value in os.environ.items() if _INHERITED.fullmatch(k)} | connection.env
        self.cap = cap
        self._account, self._log = account, log
        self._handshake = Handshake()
        self._process: ServerProcess | None = None
        self._is_ready = self._is_stopping = False
        self._waiting: list[Outgoing] = []
        self._wanted, self._greeted = asyncio.Event(), asyncio.Event()

    @property
    def backed_up(self) -> bool:
        if self._process and self._is_ready:
            return self._process.backed_up
        return sum(len(each.text) for each in self._waiting) > self.cap

    async def carry(self, request: Outgoing) -> None:
        self.tell(request)

    def tell(self, message: Outgoing) -> None:
        if self._process and self._is_ready:
            self._handshake.note(message)
            self._process.tell(message)
        elif message.method == CANCELLED:
            self._waiting = [each for each in self._waiting if each.id is None or each.id != message.id]
        elif message.method:  # a response was for the process that has gone
            self._waiting.append(message)
            self._wanted.set()

    async def drain(self) -> None:
        if self._process:
            await self._process.drain()

    async def run(self, sink: Sink) -> bool:
        loop, pause = asyncio.get_running_loop(), _FIRST_PAUSE_S
        try:
            while await self._wanted.wait() and not self._is_stopping:
                began = loop.time()
                await self._live_once(sink)
                pause = _FIRST_PAUSE_S if loop.time() - began > _STEADY_S else min(pause * 2, _LONGEST_PAUSE_S)
                await asyncio.sleep(0 if self._is_stopping else pause)
        finally:
            self._waiting = []
            self._handshake.forget()
        return True

    async def stop(self, grace_s: float) -> bool:
        self._is_stopping = True
        self._wanted.set()
        return await self._process.stop(grace_s) if self._process else True

    async def _live_once(self, sink: Sink) -> None:
        async with AsyncExitStack() as stack:
            try:
                self._process = process = await stack.enter_async_context(
                    started(
                        self._command, self._environment, self.cap, self._account, self._confinement, one_of_many=True
                    )
                )
            except ServerError as error:
                self._log("error", "server_not_started", server=self._name, message=str(error))
                return self._fail_waiting(sink, "the server could not be started")
            if self._is_stopping:
                return None
            errors = sink.spawn(process.read_errors(self._account, self._note_output))
            for task in filter(None, (errors, sink.spawn(self._greet(process)))):
                stack.callback(task.cancel)
            await process.run(sink, self._is_for_the_session)
            self._is_ready = False
            self._fail_waiting(sink, "the server ended while it started")
            sink.server_lost("the server has ended")
            await process.stop(_FIRST_PAUSE_S)
            if errors:  # its last words
                await asyncio.wait([errors], timeout=_FIRST_PAUSE_S)
            self._process = None
        if not self._is_stopping:
            self._log(
                "warning", "server_ended", server=self._name, status=process.status, confined=bool(self._confinement)
            )
        return None

    def _is_for_the_session(self, incoming: Incoming) -> bool:
        if is_ours := self._handshake.is_answered_by(incoming.data):
            self._greeted.set()
        return not is_ours

    async def _greet(self, process: ServerProcess) -> None:
        for number, message in enumerate(self._handshake.again()):
            self._greeted.clear()
            process.tell(message)
            if not number:
                try:
                    await asyncio.wait_for(self._greeted.wait(), _GREETING_S)
                except TimeoutError:
                    await process.stop(0)
                    return
        waiting, self._waiting, self._is_ready = self._waiting, [], True
        for message in waiting:
            self.tell(message)

    def _fail_waiting(self, sink: Sink, reason: str) -> None:
        waiting, self._waiting = self._waiting, []
        if not self._is_stopping:
            self._wanted.clear()
        for each in waiting:
            sink.failed(each.id, reason, False)

    def _note_output(self, text: str) -> None:
        self._log("info", "server_output", server=self._name, text=text)
