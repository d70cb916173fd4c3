"""The socket's routes, for its door and its clients."""

from typing import Literal, NamedTuple

from .calls import Topic

RouteName = Literal[
    "listing",
    "tools",
    "arguments",
    "result",
    "elicitation",
    "validate",
    "release",
    "servers",
    "forget",
    "review",
    "approve",
    "reject",
    "forget_approvals",
    "health",
    "ready",
    "metrics",
    "openapi",
]


class Route(NamedTuple):
    """The first key of `query` is required."""

    method: str
    path: str
    topic: Topic = "other"
    query: tuple[str, ...] = ()


ROUTES: dict[RouteName, Route] = {
    "listing": Route("PUT", "/v1/servers/{server}/tools", "listing"),
    "tools": Route("GET", "/v1/servers/{server}/tools", "tools"),
    "arguments": Route("POST", "/v1/servers/{server}/arguments", "arguments", ("tool", "digest", "confirmed")),
    "result": Route("POST", "/v1/servers/{server}/result", "result", ("tool", "digest")),
    "elicitation": Route("POST", "/v1/servers/{server}/elicitation", "elicitation"),
    "validate": Route("POST", "/v1/validate", "validate"),
    "release": Route("POST", "/v1/servers/{server}/release", "release", ("tool",)),
    "servers": Route("GET", "/v1/servers"),
    "forget": Route("DELETE", "/v1/servers/{server}", "forget"),
    "review": Route("GET", "/v1/servers/{server}/review", "approval"),
    "approve": Route("POST", "/v1/servers/{server}/approve", "approval"),
    "reject": Route("POST", "/v1/servers/{server}/reject", "approval"),
    "forget_approvals": Route("POST", "/v1/servers/{server}/forget", "approval"),
    "health": Route("GET", "/healthz"),
    "ready": Route("GET", "/readyz"),
    "metrics": Route("GET", "/metrics"),
    "openapi": Route("GET", "/openapi.json"),
}


class Target(NamedTuple):
    """What the head of one request says."""

    route: RouteName
    label: str = ""
    tool: str | None = None
    digest: str | None = None
    token: str | None = None
    confirmed: str | None = None
