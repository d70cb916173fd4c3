"""The OpenAPI document, derived from the route table and the types that answers are encoded from."""

from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec

from ...api.answers import STATUS, Decision, Health, Report, Servers, Verdict
from ...api.names import LABEL
from ...api.routes import ROUTES, RouteName
from ...gate.readiness import Ready

_REF = "#/components/schemas/{name}"
_ANY_CALL: tuple[Verdict, ...] = ("malformed", "too_large", "busy")
_LOOKS_UP: tuple[Verdict, ...] = ("unknown_server", "unknown_tool")
_JUDGES: tuple[Verdict, ...] = ("invalid", "unavailable")
_TOOLS = {"type": "object", "required": ["tools"], "properties": {"tools": {"type": "array"}}}
_PAGE = {"anyOf": [_TOOLS, {"type": "object", "required": ["result"], "properties": {"result": _TOOLS}}]}


def _exactly(*required: str, **others: Any) -> dict[str, Any]:
    properties: dict[str, Any] = {key: {} for key in required} | others
    return {"type": "object", "required": required, "properties": properties, "additionalProperties": False}


_TEXT = {"type": "string"}
_RULING = _exactly("seen", tools={"type": "array", "items": _TEXT, "minItems": 1}, by=_TEXT)
_RULES_ON: tuple[Verdict, ...] = ("unknown_server", "unavailable")


class _Operation(NamedTuple):
    summary: str
    answer: type | None
    refusals: tuple[Verdict, ...] = ()
    body: dict[str, Any] | None = None


_OPERATIONS: dict[RouteName, _Operation] = {
    "listing": _Operation(
        "Replace a server's tools with a tools/list result, its JSON-RPC response, or an array of such pages",
        Report,
        ("unavailable",),
        {"anyOf": [_PAGE, {"type": "array", "items": _PAGE}]},
    ),
    "tools": _Operation("Report on a server's tools as they are now", Report, ("unknown_server",)),
    "arguments": _Operation(
        "Check a call's arguments",
        Decision,
        (*_LOOKS_UP, *_JUDGES, "unauthenticated", "forbidden", "denied", "unconfirmed"),
        {"type": ["object", "null"]},
    ),
    "result": _Operation("Check a call's result", Decision, _LOOKS_UP + _JUDGES, {"type": "object"}),
    "elicitation": _Operation(
        "Vet a form, and check its answer if there is one",
        Decision,
        _JUDGES,
        _exactly("requestedSchema", message={"type": "string"}, answer={"type": "object"}),
    ),
    "validate": _Operation("Check any value against any schema", Decision, _JUDGES, _exactly("schema", "instance")),
    "release": _Operation("Lift a tool's quarantine and its server's back-off", Report, _LOOKS_UP),
    "servers": _Operation("Count each server's tools", Servers),
    "forget": _Operation("Forget a server's tools, but not its quarantines", Report, ("unknown_server",)),
    "review": _Operation("On the admin socket: a server's changes", dict, ("unknown_server",)),
    "approve": _Operation("On the admin socket: approve what a review showed", dict, _RULES_ON, _RULING),
    "reject": _Operation("On the admin socket: reject what a review showed", dict, _RULES_ON, _RULING),
    "forget_approvals": _Operation(
        "On the admin socket: forget all of a server but its history", dict, ("unknown_server",), _exactly(by=_TEXT)
    ),
    "health": _Operation("Say whether the service can decide", Health),
    "ready": _Operation("Say whether the service should be sent new work", Ready),
    "metrics": _Operation("Metrics in Prometheus's text format", None),
    "openapi": _Operation("This document", dict),
}


def document() -> bytes:
    _, schemas = msgspec.json.schema_components([Decision, Report, Servers, Health, Ready], ref_template=_REF)
    paths: dict[str, dict[str, Any]] = {}
    for name, route in ROUTES.items():
        paths.setdefault(route.path, {})[route.method.lower()] = _described(name)
    info = {"title": "Schemaward", "version": version("schemaward")}
    return msgspec.json.encode({"openapi": "3.1.0", "info": info, "paths": paths, "components": {"schemas": schemas}})


def _described(name: RouteName) -> dict[str, Any]:
    route, operation = ROUTES[name], _OPERATIONS[name]
    parameters = [
        {"name": key, "in": "query", "required": key == "tool", "schema": {"type": "string"}} for key in route.query
    ]
    if "{server}" in route.path:
        label = {"type": "string", "pattern": f"^{LABEL}$"}
        parameters.insert(0, {"name": "server", "in": "path", "required": True, "schema": label})
    responses = {"200": _response("OK", operation.answer)}
    refusals = _ANY_CALL + operation.refusals + (("unknown_route",) if "{server}" in route.path else ())
    for status in sorted({STATUS[verdict] for verdict in refusals}):
        responses[str(status)] = _response(" or ".join(each for each in refusals if STATUS[each] == status), Decision)
    if name == "health":
        responses["503"] = _response("no worker is running", Health)
    if name == "ready":
        responses["503"] = _response("it is draining, or has yet to reach its store or an issuer", Ready)
    described = {"operationId": name, "summary": operation.summary, "parameters": parameters, "responses": responses}
    if operation.body:
        content = {"application/json": {"schema": operation.body}}
        described["requestBody"] = {"required": name not in ("arguments", "forget_approvals"), "content": content}
    return described


def _response(description: str, kind: type | None) -> dict[str, Any]:
    if kind is None:
        return {"description": description, "content": {"text/plain": {"schema": {"type": "string"}}}}
    schema = {"type": "object"} if kind is dict else {"$ref": _REF.format(name=kind.__name__)}
    return {"description": description, "content": {"application/json": {"schema": schema}}}
