"""What is approved and what awaits review, for every server. It allows nothing that a store has not told it."""

from ..store.approvals import Approvals, Change

_UNRECORDED = Approvals()


class ApprovalBook:
    """It has even the servers that are not listed here, so that they work if they come while the store is down."""

    def __init__(self) -> None:
        self.servers: dict[str, Approvals] = {}
        self.pending: dict[str, list[Change]] = {}
        # Counts the changes to this, and to the settings.
        self.version = 0

    def of(self, server: str) -> Approvals:
        return self.servers.get(server, _UNRECORDED)
