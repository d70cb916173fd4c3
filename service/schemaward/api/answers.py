"""What the gate answers, through any door."""

from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from schemaward_inspect.canonical import compact
from schemaward_inspect.findings import Finding
from schemaward_inspect.text import shown
from schemaward_worker.protocol.frames import Violation

Verdict = Literal[
    "valid",
    "reported",
    "invalid",
    "unavailable",
    "unknown_tool",
    "unknown_server",
    "malformed",
    "too_large",
    "busy",
    "unauthenticated",
    "forbidden",
    "denied",
    "unconfirmed",
    "unknown_route",
    "wrong_method",
]
STATUS: dict[str, int] = {
    "valid": 200,
    "reported": 200,
    "invalid": 422,
    "unavailable": 409,
    "unknown_tool": 404,
    "unknown_server": 404,
    "malformed": 400,
    "too_large": 413,
    "busy": 503,
    "unauthenticated": 401,
    "forbidden": 403,
    "denied": 403,
    "unconfirmed": 428,
    "unknown_route": 404,
    "wrong_method": 405,
}


class Decision(Struct, frozen=True, omit_defaults=True):
    """Whether a value may pass. `reply` is the `result` or `error` member to send on in its place if not."""

    allow: bool
    verdict: str  # a later service may send verdicts that this version does not know
    id: str
    digest: str | None
    violations: list[Violation]
    findings: list[Finding]
    truncated: bool = False
    reply: Any = None
    timeout_s: float | None = None
    retry_after_s: int | None = None
    # The WWW-Authenticate header of a refusal, and the Mcp-Param headers of an allowed call, null where one is absent.
    challenge: str | None = None
    headers: dict[str, str | None] | None = None
    # What to pass on in place of what was checked: a form as it is safe to show or, in a relay, repaired arguments.
    replacement: Any = None
    # For `unconfirmed`: the params of a form to show a person, and what to repeat the call with after a yes.
    form: dict[str, Any] | None = None
    confirmation: str | None = None

    def __bool__(self) -> bool:
        return self.allow


class Throttled(Decision, frozen=True):
    """It is `busy` because of its caller's own rate, which the gateway tells by HTTP 429."""


class ToolReport(Struct, frozen=True):
    """One tool of a listing. `name` and `digest` are null where they cannot be read."""

    name: str | None
    available: bool
    digest: str | None
    findings: list[Finding]
    warnings: list[Finding]
    advice: list[Finding] = []
    # It has changed, and the host is shown the approved definition.
    frozen: bool = False


class Report(Struct, frozen=True, omit_defaults=True):
    """A server's tools in listing order. After a listing, `result` is that listing less the unavailable tools."""

    server: str
    tools: list[ToolReport]
    result: Any = None
    unmatched_name: bool = False
    # What the tool of `notice = "tool"` says, while there is one.
    notice: str | None = None


class UnavailableTool(Struct, frozen=True):
    """A tool, and the first finding against it."""

    tool: str
    code: str
    pointer: str
    message: str


class Reported(Struct, frozen=True):
    """The values that report mode has let through for one tool, in all and by the rule that they broke."""

    server: str
    tool: str
    route: str
    values: int
    places: dict[str, int]


class ServerCounts(Struct, frozen=True, omit_defaults=True):
    """`unavailable` includes the listed tools that `quarantined` names. A server may have a quarantine and no list."""

    server: str
    tools: int
    available: int
    unavailable: int
    quarantined: list[str]
    backed_off: bool
    reasons: list[UnavailableTool] = []
    # The changes that await review, which belong to the NAME and so are the same for each of its views.
    pending: int = 0


class Servers(Struct, frozen=True, omit_defaults=True):
    servers: list[ServerCounts]
    reported: list[Reported] = []
    store_failure: str | None = None


class Health(Struct, frozen=True):
    """`report_modes` names each setting that lets invalid values through."""

    ok: bool
    workers: int
    workers_wanted: int
    protections: list[str]
    report_modes: list[str]


# The admin socket's are plain JSON objects.
Answer = Decision | Report | Servers | Health | dict[str, Any]
_encode = msgspec.json.Encoder().encode


def to_json(answer: Answer) -> bytes:
    """A `result`, `reply` or `replacement` is JSON text already, and is added as it is."""
    if isinstance(answer, Servers | dict):  # msgspec cannot write the lone surrogate that a name may hold
        return compact(msgspec.to_builtins(answer))
    if isinstance(answer, Report):
        key, member = b"result", answer.result
        answer = replace(answer, tools=[_with_escaped_name(tool) for tool in answer.tools], result=None)
    elif isinstance(answer, Decision) and answer.reply is not None:
        key, member, answer = b"reply", answer.reply, replace(answer, reply=None)
    elif isinstance(answer, Decision) and answer.replacement is not None:
        key, member, answer = b"replacement", answer.replacement, replace(answer, replacement=None)
    else:
        member = None
    text = _encode(answer)
    return text if member is None else b'%b,"%b":%b}' % (text[:-1], key, member_json(member))


def member_json(member: Any) -> bytes:
    """A `reply` or `result`, which is still JSON text in the gate's own process and is decoded in a client."""
    return bytes(member) if isinstance(member, Raw | bytes) else compact(member)


def reason_of(refusal: Decision) -> str:
    """The message of a refusal whose reply is an error."""
    return shown(msgspec.json.decode(member_json(refusal.reply))["error"]["message"], 2000)


def _with_escaped_name(tool: ToolReport) -> ToolReport:
    """msgspec cannot write the lone surrogate that a name may hold."""
    return tool if tool.name is None or tool.name.isascii() else replace(tool, name=Raw(compact(tool.name)))
