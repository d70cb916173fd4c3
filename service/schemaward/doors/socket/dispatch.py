"""Which of the gate's methods each route calls."""

import socket
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from ...api.answers import Answer
from ...api.calls import Asker
from ...api.routes import RouteName
from ...config.accounts import peer_account
from ...gate.gate import Gate
from .responses import Document


class Asked(NamedTuple):
    """One whole request. `tool` is empty on a route that takes none."""

    asker: Asker
    tool: str
    digest: str | None
    body: bytes
    connection: socket.socket


Handlers = dict[RouteName, Callable[[Asked], Awaitable[Answer | Document]]]


def deciding(gate: Gate) -> Handlers:
    return {
        "listing": lambda asked: gate.put_tools(asked.asker, asked.body),
        "tools": lambda asked: gate.get_tools(asked.asker),
        "arguments": lambda asked: gate.check_arguments(asked.asker, asked.tool, asked.body, asked.digest),
        "result": lambda asked: gate.check_result(asked.asker, asked.tool, asked.body, asked.digest),
        "elicitation": lambda asked: gate.check_form(asked.asker, asked.body),
        "validate": lambda asked: gate.validate(asked.body),
        "release": lambda asked: gate.release(asked.asker, asked.tool, peer_account(asked.connection)),
        "servers": lambda _: gate.servers(),
        "forget": lambda asked: gate.forget(asked.asker),
    }


def on_request(make: Callable[[], Answer | Document]) -> Callable[[Asked], Awaitable[Answer | Document]]:
    async def made(_: Asked) -> Answer | Document:
        return make()

    return made
