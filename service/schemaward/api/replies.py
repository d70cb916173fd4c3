"""Words each refusal as the `result` or `error` member of a JSON-RPC response."""

from typing import Any

from msgspec import Raw, json

from schemaward_inspect.findings import QUARANTINE_CODES, Finding
from schemaward_worker.protocol.frames import Invalid, Violation

from .answers import Verdict
from .calls import Topic

INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
# MCP has no code for this, and keeps those from -32000 to -32099 for itself.
_NOT_PERMITTED = -31001
_DENIALS: tuple[Verdict, ...] = ("unauthenticated", "forbidden")
_DID_RUN = "The tool did run, but its result was withheld"
_OUR_SIDE: tuple[Verdict, ...] = ("unavailable", "unknown_server", "busy")
_SUBJECTS: dict[Topic, str] = {
    "elicitation": "form",
    "validate": "schema",
    "listing": "listing",
    "prompt": "prompt",
    "prompts": "listing",
    "skill": "skill",
    "skills": "listing",
    "events": "listing",
    "instructions": "handshake",
    "sampling": "tool that the server offers for sampling",
}


def error(code: int, message: str, data: Any = None) -> Raw:
    body = {"code": code, "message": message} | ({} if data is None else {"data": data})
    return Raw(json.encode({"error": body}))


def refusal(topic: Topic, verdict: Verdict, reason: str) -> Raw:
    code = INTERNAL_ERROR if verdict in _OUR_SIDE else _NOT_PERMITTED if verdict in _DENIALS else INVALID_PARAMS
    return error(code, f"{_DID_RUN}: {reason}" if topic == "result" else reason)


def lost(reason: str, ran: bool | None) -> Raw:
    """For a call that gets no response from its server."""
    outcome = {
        True: _DID_RUN,
        False: "The tool did not run",
        None: "The tool may have run, so the call was not repeated",
    }
    return error(INTERNAL_ERROR, f"{outcome[ran]}: {reason}")


def unavailable(topic: Topic, findings: list[Finding]) -> str:
    first = findings[0]
    place = f" at {first.pointer}" if first.pointer else ""
    return f"the {_SUBJECTS.get(topic, 'tool')} is unavailable ({first.code}{place}): {first.message}"


def gone(findings: list[Finding], *, ran: bool) -> Raw:
    """For a model, about a tool that it was offered. With no findings, the server no longer lists it."""
    outcome = f"{_DID_RUN}. Do not repeat a call that has side effects" if ran else "The tool did not run"
    if not findings:
        return error_result(f"{outcome}: its server no longer offers it. Go on without it.")
    code = findings[0].code
    why = "checking a call to it did not finish" if code in QUARANTINE_CODES else "it awaits the user's review"
    return error_result(
        f"{outcome}. Schemaward, which guards this server, has made the tool unavailable for now ({code}): "
        f"{why if code in (*QUARANTINE_CODES, 'not_approved') else 'its new definition was refused'}. "
        "Do not call it again. Go on without it, and tell the user, who can learn more from `schemaward status`."
    )


def invalid(topic: Topic, outcome: Invalid, *, as_error: bool) -> Raw:
    if outcome.server_error:
        return Raw(b'{"result":%b}' % outcome.server_error)
    lines = "".join(map(_line, outcome.violations)) + ("\n- and perhaps more" if outcome.truncated else "")
    if topic == "result":
        why = (
            "it asks for input with a form that was refused" if outcome.findings else "it does not fit the outputSchema"
        )
        return error_result(f"{_DID_RUN}: {why}. Do not repeat a call that has side effects.{lines}")
    if topic == "arguments" and not as_error:
        return error_result(f"The tool did not run: its arguments are invalid. Correct them and call again.{lines}")
    subject = {"arguments": "arguments", "elicitation": "answer"}.get(topic, "value")
    return error(INVALID_PARAMS, f"Invalid {subject}:{lines}", outcome.violations)


def _line(violation: Violation) -> str:
    return f"\n- {violation.path or '(top level)'}: {violation.message}"


def error_result(text: str) -> Raw:
    return text_result(text, is_error=True)


def text_result(text: str, *, is_error: bool = False) -> Raw:
    result = {"resultType": "complete", "isError": is_error, "content": [{"type": "text", "text": text}]}
    return Raw(json.encode({"result": result}))
