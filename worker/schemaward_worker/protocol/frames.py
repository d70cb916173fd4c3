"""What the service and a worker say to each other: typed MessagePack behind a fixed header. No I/O.

Text from outside travels as bytes, because MessagePack strings cannot hold a lone surrogate.
"""

import struct
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from schemaward_inspect.findings import Finding
from schemaward_inspect.likeness import Likeness
from schemaward_inspect.limits import SchemaLimits
from schemaward_inspect.schema import Reading

from .budget import Budget

# The payload's length, the job's serial number, and whether the worker asks to be replaced after this reply.
HEADER = struct.Struct("<IH?")
MOST_VIOLATIONS = 20

Tier = Literal["fast", "native", "reference"]
Sandbox = Literal["seccomp", "process"]
Protection = Literal["cpu_timer", "memory_limit", "no_core_dumps", "no_new_privileges", "seccomp"]


class Violation(Struct, frozen=True):
    """One way in which a value fails its schema. It may name a key, and never holds a value."""

    path: str
    keyword: str
    message: str


class ArgumentRule(Struct, frozen=True, array_like=True):
    """One of the operator's. `name` is its place in the settings, and `words` say what it allows."""

    name: str
    words: str
    argument: str
    kind: Literal["under", "hosts", "schema"]
    allowed: list[str]
    plan: bytes
    optional: bool
    asks: bool
    # It is for a whole server, or for all, so a tool that does not declare its argument may do without it.
    is_wide: bool


class Ruled(Struct, frozen=True, array_like=True):
    """The rules that a call breaks, by their index. If a person may allow it, `display` is its arguments."""

    broken: list[int]
    display: str | None


class Rules(Struct, frozen=True, array_like=True):
    """Everything besides its own text that decides what becomes of a schema."""

    limits: SchemaLimits
    reading: Reading = Reading(admits_nullable=True)
    close_arguments: bool = False
    shown: Literal["original", "safe", "portable"] = "safe"
    # The operator's own inputSchema and outputSchema, where they replace the server's.
    operator_schemas: dict[str, bytes] = {}
    argument_rules: list[ArgumentRule] = []
    # Only a store needs a definition's likeness.
    is_stored: bool = False


class Shown(Struct, frozen=True, array_like=True):
    """What a host is shown of a tool, where that differs: from 2026-07-28, and further in the revisions before."""

    stateless: bytes | None = None
    in_session: bytes | None = None
    # Why a proxy leaves it out.
    hidden: Finding | None = None
    # How far its input schema outgrows its share when inlined, and the same two forms for a list with no room for that.
    excess: int = 0
    lean: tuple[bytes, bytes | None] | None = None


class Clues(Struct, frozen=True, array_like=True):
    """For diagnosis: where a plan's parts came from, and the place and description of its costliest rule."""

    origins: dict[str, str] = {}
    suspect_at: str = ""
    suspect: str = ""


class Frame(Struct, tag=True, array_like=True):
    pass


class Job(Frame):
    body: bytes
    budget: Budget


class SplitListing(Job):
    most_tools: int


class DigestList(SplitListing):
    member: Literal["prompts", "skills"]


class ShowEvents(SplitListing):
    rules: Rules


class CheckSkillFile(Job):
    """The body is the result of `resources/read`."""

    digest: str | None


class CompareTools(Job):
    """The body is the new definition."""

    old: bytes
    rules: Rules
    both_ways: bool


class FreezeTool(Job):
    approved: bytes
    with_note: bool


class DigestInstructions(Job):
    pass


class InspectTool(Job):
    rules: Rules


class InspectOperatorSchema(Job):
    """For a rule's schema, `member` is empty."""

    rules: Rules
    member: str


class CheckArguments(Job):
    depth: int
    plan: bytes
    refuse_controls: bool
    # Both are JSON, or empty: pairs of a header's name and its argument's path, and of a pointer and its claim.
    mirrored: bytes = b""
    bound: bytes = b""
    repairs: bool = False
    # For a frozen tool: the bridge to its new definition, and that one's plan, of which nothing may be quoted.
    frozen: tuple[bytes, bytes] | None = None
    # With the indexes of those whose argument the tool does not declare, and whether every call needs a yes.
    rules: tuple[list[ArgumentRule], list[int], bool] | None = None


class CheckResult(Job):
    depth: int
    plan: bytes | None
    # Encoded Rules: only the rare result that holds a form pays for decoding them.
    rules: bytes


class CheckElicitation(Job):
    depth: int
    rules: Rules


class CheckValue(Job):
    depth: int
    rules: Rules


class CheckBatch(Job):
    """Small checks that were waiting together. Most of what one costs is waking a worker, and these share that."""

    jobs: list[CheckArguments | CheckResult]


class Ready(Frame):
    protections: list[Protection]


class Unconfined(Frame):
    reason: str


class Compiling(Frame):
    """The worker has gone over to the compile budget, and `Validating` says when it is back."""


class Validating(Frame):
    pass


class Raised(Frame):
    error: str


class Unreadable(Frame):
    """The body was refused before any schema applied, so no tool is to blame."""

    verdict: Literal["malformed", "too_large"]
    reason: str
    is_error_response: bool = False


class Listing(Frame):
    tools: list[tuple[bytes | None, bytes]]
    # The page's other members, as JSON text with a comma after each.
    extras: bytes


class Text(Struct, array_like=True):
    """What a server declares besides tools. It has a name and a digest where they can be read, and `shown` where
    that differs. A skill has the digest of each of its `files`, by its address."""

    name: bytes | None
    text: bytes
    digest: str | None
    findings: list[Finding]
    shown: bytes | None = None
    likeness: Likeness = Likeness("", "")
    files: dict[str, str] = {}


class Inclusion(Struct, frozen=True, array_like=True):
    """Whether one schema takes all that another does. If not, `example` is JSON that it refuses, at `pointer`."""

    verdict: Literal["compatible", "breaking", "unknown"]
    pointer: str = ""
    message: str = ""
    example: bytes | None = None


class Compared(Frame):
    """For old calls under the new schema, new results under the old one, and new calls under the old one."""

    calls: Inclusion
    results: Inclusion
    new_calls: Inclusion | None


class Frozen(Frame):
    """The definition to show in a changed tool's place, or else why it must be held."""

    stand_in: bytes
    bridge: bytes
    why_held: str = ""


class Digested(Frame):
    """`extras` is as a listing's."""

    texts: list[Text]
    extras: bytes
    # Which of prompts and skills a greeting offers.
    offers: list[str] = []


class Inspected(Frame):
    findings: list[Finding]
    warnings: list[Finding] = []
    digest: str | None = None
    input_plan: bytes | None = None
    output_plan: bytes | None = None
    # A hash of the plans before any closing of arguments: what a quarantine holds on to.
    constraints: bytes = b""
    rewritten: bytes | None = None
    timeout_s: float | None = None
    advice: list[Finding] = []
    shown: Shown = Shown()
    mirrored: bytes = b""
    # By the member that holds the schema.
    clues: dict[str, Clues] = {}
    undeclared: list[int] = []
    is_read_only: bool = False
    likeness: Likeness = Likeness("", "")


Headers = dict[
    Annotated[str, Meta(pattern=r"^[!#$%&'*+.^_`|~0-9A-Za-z-]+\Z")], Annotated[str, Meta(pattern=r"^[ -~]*\Z")] | None
]


class Valid(Frame):
    tier: Tier | None
    headers: Headers | None = None
    # What to pass on in place of what came: repaired arguments, or a form as a host is shown it.
    replacement: bytes | None = None
    ruled: Ruled | None = None


class Passed(Frame):
    """For each job of a batch, in order: that its value is valid, or None if it must be asked for by itself."""

    verdicts: list[Valid | None]


class OtherTenant(Frame):
    """The argument at this one of the job's bound pointers is absent, ambiguous or not the caller's."""

    index: int


class Invalid(Frame):
    tier: Tier | None
    violations: list[Violation]
    truncated: bool = False
    findings: list[Finding] = []
    server_error: bytes | None = None
    # A fuller account follows, unless explaining overruns: then this one stands.
    provisional: bool = False
    headers: Headers | None = None
    # The rules that were broken: in a tool's plan, or in a schema that came with the value.
    places: list[str] = []
    ruled: Ruled | None = None


class SchemaRefused(Frame):
    findings: list[Finding]


AnyJob = (
    SplitListing
    | DigestList
    | ShowEvents
    | CheckSkillFile
    | FreezeTool
    | CompareTools
    | DigestInstructions
    | InspectTool
    | InspectOperatorSchema
    | CheckArguments
    | CheckResult
    | CheckElicitation
    | CheckValue
    | CheckBatch
)
Checked = Valid | Invalid | OtherTenant | SchemaRefused | Unreadable
Reply = (
    Ready
    | Unconfined
    | Compiling
    | Validating
    | Raised
    | Listing
    | Digested
    | Inspected
    | Frozen
    | Compared
    | Checked
    | Passed
)

encode = msgspec.msgpack.Encoder().encode
decode_job = msgspec.msgpack.Decoder[AnyJob](AnyJob).decode
decode_rules = msgspec.msgpack.Decoder(Rules).decode
_decode_reply = msgspec.msgpack.Decoder[Reply](Reply).decode


def pack(frame: Frame, serial: int, retire: bool = False) -> bytes:
    payload = encode(frame)
    return HEADER.pack(len(payload), serial, retire) + payload


# The commonest replies are known by sight.
_VALID_BY_BYTES = {encode(Valid(tier)): Valid(tier) for tier in (*get_args(Tier), None)}


class FrameError(Exception):
    """A worker sent something that an honest one would not."""


class ReplyReader:
    """Cuts a worker's bytes into replies, trusting none of them."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self.retiring = False
        self.expect(0, 1 << 16)

    def expect(self, serial: int, most_bytes: int) -> None:
        self._serial, self._most_bytes = serial, most_bytes

    @property
    def mid_frame(self) -> bool:
        return bool(self._buffer)

    def passed(self, data: bytes) -> Valid | None:
        """The reply, if `data` is exactly one that lets this job's value through."""
        reply = None if self._buffer else _VALID_BY_BYTES.get(data[HEADER.size :])
        return reply if reply and data.startswith(HEADER.pack(len(data) - HEADER.size, self._serial, False)) else None

    def feed(self, data: bytes) -> list[Reply]:
        buffer = self._buffer
        buffer += data
        replies = []
        while len(buffer) >= HEADER.size:
            length, serial, self.retiring = HEADER.unpack_from(buffer)
            if serial != self._serial or length > self._most_bytes:
                raise FrameError("a header that fits no job")
            end = HEADER.size + length
            if len(buffer) < end:
                break
            try:
                replies.append(_decode_reply(buffer[HEADER.size : end]))
            except (ValueError, RecursionError) as error:
                raise FrameError("a reply that cannot be decoded") from error
            del buffer[:end]
        return replies
