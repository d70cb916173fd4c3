"""Every label's catalogue, within the registry's limits. No I/O: the caller passes the time."""

from ..api.calls import server_of
from ..config.settings import Limits
from .catalogue import Catalogue

VIEW_IDLE_S = 3600


class Server:
    """What one NAME has, over all its views."""

    def __init__(self) -> None:
        self.catalogues: dict[str, Catalogue] = {}
        self.size = 0
        self.refusals = 0


class Registry:
    def __init__(self) -> None:
        self.labels: dict[str, Catalogue] = {}
        self.servers: dict[str, Server] = {}
        self.size = 0
        self._swept_at = 0.0

    def room(self, label: str, limits: Limits, now: float) -> tuple[int, str]:
        """The bytes that a new listing for `label` may take, and why no more. Only idle views ever make way."""
        self._drop_idle_views(now)
        if label not in self.labels and len(self.labels) >= limits.servers:
            return -1, f"the registry has its limit of {limits.servers} servers and views (limits.servers)"
        own = _footprint(self.labels[label]) if label in self.labels else 0
        server = self.servers.get(server_of(label))
        room, setting = min(
            (limits.registry_bytes - self.size, "registry_bytes"),
            (limits.registry_bytes_per_server - (server.size if server else 0), "registry_bytes_per_server"),
        )
        room = max(room + own, 0)
        return (
            room,
            f"the listing needs more than the {room} bytes left of {getattr(limits, setting)} (limits.{setting})",
        )

    def store(self, label: str, catalogue: Catalogue, limits: Limits, now: float) -> str | None:
        """Replace the label's tools, or say why there is no room and change nothing."""
        room, shortage = self.room(label, limits, now)
        if catalogue.size > room:
            return shortage
        server = self.servers.setdefault(server_of(label), Server())
        growth = 0
        if previous := self.labels.get(label):
            catalogue.succeed(previous, min(room - catalogue.size, limits.registry_bytes_per_server // 4), now)
            growth -= _footprint(previous)
        catalogue.used_at = now
        self.labels[label] = server.catalogues[label] = catalogue
        self._grow(server, growth + _footprint(catalogue))
        return None

    def forget(self, label: str) -> bool:
        if (catalogue := self.labels.pop(label, None)) is None:
            return False
        server = self.servers[server_of(label)]
        del server.catalogues[label]
        self._grow(server, -_footprint(catalogue))
        if not server.catalogues:
            del self.servers[server_of(label)]
        return True

    def _grow(self, server: Server, growth: int) -> None:
        server.size += growth
        self.size += growth

    def _drop_idle_views(self, now: float) -> None:
        if now - self._swept_at > VIEW_IDLE_S / 60:
            self._swept_at = now
            for label, catalogue in list(self.labels.items()):
                if ":" in label and now - catalogue.used_at > VIEW_IDLE_S:
                    self.forget(label)


def _footprint(catalogue: Catalogue) -> int:
    return catalogue.size + catalogue.replaced_size
