"""The `Mcp-*` headers, which from 2026-07-28 mirror parts of a request's body."""

import re
from collections.abc import Mapping

from schemaward_worker.protocol.header_values import header_value, text_of_header

from .messages import Message, short_string

VERSION, SESSION, PARAM = "mcp-protocol-version", "mcp-session-id", "mcp-param-"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"} | dict.fromkeys(
    ("tasks/get", "tasks/update", "tasks/cancel"), "taskId"
)
_LONGEST_NAME = 1 << 16
is_header_word = re.compile(r"[!-~]{1,4096}").fullmatch


def name_in(request: Message) -> str | None:
    """The tool, prompt, resource or task that it is about."""
    key = _NAMED_BY.get(request.method) or ("uri" if request.method.startswith("resources/") else "name")
    return short_string(request.params.get(key), _LONGEST_NAME)


def mirroring(method: str, name: str | None) -> dict[str, str]:
    named = {"mcp-name": header_value(name)} if name is not None and method in _NAMED_BY else {}
    return {"mcp-method": header_value(method), **named}


def name_to_pass_on(method: str, given: Mapping[str, str]) -> dict[str, str]:
    """Only an extension knows which member its method's `Mcp-Name` mirrors, so the host's is passed on."""
    is_foreign = method not in _NAMED_BY and "mcp-name" in given and text_of_header(given["mcp-name"]) is not None
    return {"mcp-name": given["mcp-name"]} if is_foreign else {}


def version_header(revision: str | None) -> dict[str, str]:
    return {VERSION: revision} if revision and is_header_word(revision) else {}


def stateless_headers(
    revision: str | None, method: str, name: str | None, others: Mapping[str, str] | None
) -> dict[str, str]:
    """`method` is empty for a response."""
    return {**version_header(revision), **(mirroring(method, name) if method else {}), **(others or {})}


def first_mismatch(request: Message, revision: str, headers: Mapping[str, str]) -> str | None:
    """The name of a standard header that is missing, or differs from the body."""
    if headers.get(VERSION) != revision:
        return "MCP-Protocol-Version"
    if headers.get("mcp-method") != request.method:
        return "Mcp-Method"
    name = name_in(request) if request.method in _NAMED_BY else None
    return (
        "Mcp-Name"
        if name is not None and ("mcp-name" not in headers or text_of_header(headers["mcp-name"]) != name)
        else None
    )


def first_param_mismatch(mirrored: Mapping[str, str | None], headers: Mapping[str, str]) -> str | None:
    """The same for the headers that mirror a call's arguments."""
    for name, expected in mirrored.items():
        given = headers.get(PARAM + name.lower())
        if given is None or expected is None:
            agrees = given is expected
        else:
            # 42.0 is 42, as the specification compares integers by value.
            wanted, text = text_of_header(expected), text_of_header(given)
            agrees = text == wanted or (expected.lstrip("-").isdigit() and (text or "").rstrip("0") == f"{wanted}.")
        if not agrees:
            return f"Mcp-Param-{name}"
    return None


def params_to_send(mirrored: Mapping[str, str | None], given: Mapping[str, str]) -> dict[str, str]:
    """Those that the tool declares, and any others that the host sent, which an intermediary must pass on."""
    passed = {
        name: value for name, value in given.items() if name.startswith(PARAM) and text_of_header(value) is not None
    }
    return passed | {PARAM + name.lower(): value for name, value in mirrored.items() if value is not None}


def mismatch_message(header: str) -> str:
    return f"the {header} header is missing, or does not match the body"
