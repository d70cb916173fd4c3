"""A request to the gate, whichever door it came through, and how each is spelt in HTTP."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from .callers import Caller

RouteName = Literal[
    "listing",
    "tools",
    "arguments",
    "result",
    "elicitation",
    "validate",
    "instructions",
    "prompts",
    "prompt",
    "release",
    "servers",
    "forget",
    "health",
    "ready",
    "metrics",
    "openapi",
    "other",
    "changes",
    "sampling",
    "definition",
    "task_result",
    "keep",
    "recall",
]
# The first revision of MCP without sessions. Revisions are dates, so they compare as text.
STATELESS = "2026-07-28"


def server_of(label: str) -> str:
    """The label without its view."""
    return label.partition(":")[0]


def servers_meant(given: str, known: Collection[str]) -> list[str]:
    """`protect` adds a hash to the name that a host's file has, and people may leave that out."""
    return [given] if given in known else sorted(each for each in known if each.rpartition("-")[0] == given)


class Label(NamedTuple):
    """`NAME` or `NAME:VIEW`."""

    server: str
    view: str = ""

    @classmethod
    def of(cls, text: str) -> "Label":
        return cls(*text.split(":", 1))

    @classmethod
    def for_gateway(cls, server: str, number: int) -> "Label":
        """The socket takes no label with an @, so it cannot replace one of these."""
        return cls(server, f"@{number}")

    @property
    def is_gateways(self) -> bool:
        return self.view.startswith("@")

    def __str__(self) -> str:
        return f"{self.server}:{self.view}" if self.view else self.server


def public_label(text: str) -> str:
    """The gateway's views of one NAME are shown as one."""
    return f"{label.server}:@listener" if (label := Label.of(text)).is_gateways else text


class Party(NamedTuple):
    """Whom a call counts against: its turn, memory, back-off and quarantine. `caller` is a `Caller.key`, if any."""

    server: str
    caller: str | None = None


def party_of(server: str, caller: Caller | None) -> Party:
    return Party(server, caller.key if caller else None)


class Route(NamedTuple):
    method: str
    path: str
    query: tuple[str, ...] = ()
    # Query keys for the proxy's own use. Unlike with `query`, other keys are ignored.
    hints: tuple[str, ...] = ()


ROUTES: dict[RouteName, Route] = {
    "listing": Route("PUT", "/v1/servers/{server}/tools", hints=("host",)),
    "tools": Route("GET", "/v1/servers/{server}/tools"),
    "arguments": Route("POST", "/v1/servers/{server}/arguments", ("tool", "digest"), ("host",)),
    "result": Route("POST", "/v1/servers/{server}/result", ("tool", "digest")),
    "elicitation": Route("POST", "/v1/servers/{server}/elicitation"),
    "validate": Route("POST", "/v1/validate"),
    "release": Route("POST", "/v1/servers/{server}/release", ("tool",)),
    "servers": Route("GET", "/v1/servers"),
    "forget": Route("DELETE", "/v1/servers/{server}"),
    "health": Route("GET", "/healthz"),
    "ready": Route("GET", "/readyz"),
    "metrics": Route("GET", "/metrics"),
    "openapi": Route("GET", "/openapi.json"),
}
# What a proxy asks of a service of its own release. These are no part of the stable API.
RELAY_ROUTES: dict[RouteName, Route] = {
    "changes": Route("GET", "/relay/{server}/changes", hints=("digest",)),
    "sampling": Route("POST", "/relay/{server}/sampling", hints=("host",)),
    "definition": Route("GET", "/relay/{server}/definition", ("tool", "digest")),
    "task_result": Route("POST", "/relay/{server}/task-result", ("tool", "digest")),
    "keep": Route("PUT", "/relay/{server}/record", ("tool",)),
    "recall": Route("GET", "/relay/{server}/record", ("tool",)),
    "instructions": Route("PUT", "/relay/{server}/instructions", hints=("host",)),
    "prompts": Route("PUT", "/relay/{server}/prompts", hints=("host",)),
    "prompt": Route("GET", "/relay/{server}/prompts", ("tool",)),
}
ALL_ROUTES = ROUTES | RELAY_ROUTES


class Call:
    """Calls with no label share the empty one, and so one set of quotas.

    A proxy gives as `host` the MCP revision of the host that it will show a listing to. `caller` is set
    by a door that has had the token checked already.
    """

    __slots__ = ("account", "caller", "digest", "host", "label", "route", "server", "token", "tool")

    def __init__(
        self,
        route: RouteName,
        label: str = "",
        tool: str | None = None,
        digest: str | None = None,
        host: str | None = None,
        token: str | None = None,
        caller: Caller | None = None,
    ) -> None:
        self.route = route
        self.label = label
        self.server = server_of(label)
        self.tool = tool
        self.digest = digest
        self.host = host
        self.token = token
        self.caller = caller
        # For a release, the account at the other end of the socket.
        self.account: str | None = None

    def by(self, token: str | None, caller: Caller | None = None) -> "Call":
        return Call(self.route, self.label, self.tool, self.digest, self.host, token, caller)


def bearer_token(authorization: bytes) -> str | None:
    scheme, _, token = authorization.decode("latin-1").strip().partition(" ")
    return token.strip() or None if scheme.lower() == "bearer" else None
