"""The errors that callers of the client can catch."""

TYPE_CHECKING = False  # a launcher loads this module, and neither `typing` nor the answers
if TYPE_CHECKING:
    from .answers import Decision


class SchemawardError(Exception):
    """The base of every error that Schemaward raises on purpose. Its text names the cause, and is safe to print."""


class UnreachableError(SchemawardError):
    """The service gave no answer, so nothing was decided."""


class RefusedError(SchemawardError):
    """A request that is answered with a report was refused. `decision` says why, and has a `reply`."""

    def __init__(self, decision: "Decision") -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        from .answers import reason_of

        return f"{self.decision.verdict}: {reason_of(self.decision)}"


class ServerError(SchemawardError):
    """An MCP server did not do what the protocol asks of it."""


class NotRunError(ServerError):
    """The server cannot have acted on the request."""
