"""Whether a balancer should send this service new work."""

from msgspec import Struct

from .gate import Gate


class Ready(Struct, frozen=True):
    """`reasons` says why it is not ready: `draining`, `store_not_reached` or `issuer_not_reached`."""

    ready: bool
    reasons: list[str]

    @property
    def status(self) -> int:
        return 200 if self.ready else 503


class Readiness:
    """A store or an issuer that fails later does not count: it would take every replica out of service at once."""

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self.is_draining = False

    def now(self) -> Ready:
        store = self._gate.store_sync
        lacks = {
            "draining": self.is_draining,
            "store_not_reached": store is not None and not store.was_reached,
            "issuer_not_reached": not self._gate.access.were_issuers_reached(),
        }
        reasons = [reason for reason, holds in lacks.items() if holds]
        return Ready(not reasons, reasons)
