"""Who asks the gate, for which server, and about what."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from .callers import Caller

# What a decision is about. Logs and metrics show it as `route`.
Topic = Literal[
    "listing",
    "tools",
    "arguments",
    "result",
    "elicitation",
    "validate",
    "sampling",
    "instructions",
    "prompts",
    "prompt",
    "skills",
    "skill",
    "events",
    "approval",
    "release",
    "forget",
    "other",
]
Consent = Literal["yes", "no", "timeout", "no_forms"]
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


class Asker(NamedTuple):
    """Those with no label share the empty one, and so one set of quotas."""

    label: str = ""
    # A token that the gate must check, or the caller of one that a door has had checked already.
    token: str | None = None
    caller: Caller | None = None
    # Only a relay has this: the MCP revision of its host.
    revision: str | None = None
    # The label that a client chose. A relay's may be made up, or have a suffix that keeps two sessions apart.
    named_view: str | None = None
    # The confirmation that came with a form, and what a person answered.
    confirmed: str | None = None
    answer: Consent = "yes"


class Call:
    """One question to the gate, as its decision is counted, logged and worded."""

    __slots__ = ("asker", "caller", "digest", "label", "revision", "server", "tool", "topic")

    def __init__(self, topic: Topic, asker: Asker, tool: str | None = None, digest: str | None = None) -> None:
        self.topic, self.asker, self.tool, self.digest = topic, asker, tool, digest
        self.label, self.caller, self.revision = asker.label, asker.caller, asker.revision
        self.server = server_of(asker.label)

    def by(self, caller: Caller) -> "Call":
        """The same, once its token has been checked."""
        return Call(self.topic, self.asker._replace(caller=caller), self.tool, self.digest)


def bearer_token(authorization: bytes) -> str | None:
    scheme, _, token = authorization.decode("latin-1").strip().partition(" ")
    return token.strip() or None if scheme.lower() == "bearer" else None
