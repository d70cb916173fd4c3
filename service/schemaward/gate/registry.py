"""Every label's catalogue, within the registry's limits. No I/O: the caller passes the time."""

from collections import Counter
from collections.abc import Callable

from ..api.calls import Label, server_of
from ..config.settings import Limits
from .catalogue import Catalogue, Definition

VIEW_IDLE_S = 3600


class Server:
    """What one NAME has, over all its views. A definition that several of them hold counts once."""

    def __init__(self) -> None:
        self.catalogues: dict[str, Catalogue] = {}
        self.size = 0
        self.refusals = 0
        self._holders: Counter[Definition] = Counter()
        self._counted: dict[Definition, int] = {}

    def freed_by(self, label: str) -> int:
        """The bytes that only this label holds."""
        if (catalogue := self.catalogues.get(label)) is None:
            return 0
        alone = (tool for tool in catalogue.definitions() if self._holders[tool] == 1)
        return catalogue.own_size + sum(self._counted[tool] for tool in alone)

    def needed_by(self, label: str, catalogue: Catalogue) -> int:
        """The bytes that only this label would hold, with `catalogue` in place of its present one."""
        present = self.catalogues[label].definitions() if label in self.catalogues else ()
        alone = (tool for tool in catalogue.definitions() if self._holders[tool] == (tool in present))
        return catalogue.own_size + sum(tool.size for tool in alone)

    def add(self, label: str, catalogue: Catalogue) -> None:
        self.catalogues[label] = catalogue
        self.size += catalogue.own_size
        for tool in catalogue.definitions():
            self._holders[tool] += 1
            # A reload may have changed its size since it was counted.
            self.size += tool.size - self._counted.get(tool, 0)
            self._counted[tool] = tool.size

    def remove(self, label: str) -> None:
        catalogue = self.catalogues.pop(label)
        self.size -= catalogue.own_size
        for tool in catalogue.definitions():
            self._holders[tool] -= 1
            if not self._holders[tool]:
                del self._holders[tool]
                self.size -= self._counted.pop(tool)


class Registry:
    def __init__(self) -> None:
        self.labels: dict[str, Catalogue] = {}
        self.servers: dict[str, Server] = {}
        self.size = 0
        # The labels that a session depends on.
        self.watched: Counter[str] = Counter()
        self.on_forget: Callable[[str], None] = lambda label: None
        self._swept_at = 0.0

    def room(self, label: str, limits: Limits, now: float) -> tuple[int, str]:
        """The bytes that a new listing for `label` may take, and why no more. Only idle views ever make way."""
        self._drop_idle_views(now)
        if label not in self.labels and len(self.labels) >= limits.servers:
            return -1, f"the registry has its limit of {limits.servers} servers and views (limits.servers)"
        server = self.servers.get(server_of(label))
        room, setting = min(
            (limits.registry_bytes - self.size, "registry_bytes"),
            (limits.registry_bytes_per_server - (server.size if server else 0), "registry_bytes_per_server"),
        )
        room = max(room + (server.freed_by(label) if server else 0), 0)
        return (
            room,
            f"the listing needs more than the {room} bytes left of {getattr(limits, setting)} (limits.{setting})",
        )

    def store(self, label: str, catalogue: Catalogue, limits: Limits, now: float) -> str | None:
        """Replace the label's tools, or say why there is no room and change nothing."""
        room, shortage = self.room(label, limits, now)
        server = self.servers.get(server_of(label)) or Server()
        if (room := room - server.needed_by(label, catalogue)) < 0:
            return shortage
        self.size -= server.size
        if previous := self.labels.get(label):
            catalogue.succeed(previous, min(room, limits.registry_bytes_per_server // 4), now)
            server.remove(label)
        server.add(label, catalogue)
        self.size += server.size
        catalogue.used_at = now
        self.labels[label], self.servers[server_of(label)] = catalogue, server
        return None

    def forget(self, label: str) -> bool:
        self.on_forget(label)
        if self.labels.pop(label, None) is None:
            return False
        server = self.servers[server_of(label)]
        self.size -= server.size
        server.remove(label)
        self.size += server.size
        if not server.catalogues:
            del self.servers[server_of(label)]
        return True

    def _drop_idle_views(self, now: float) -> None:
        if now - self._swept_at > VIEW_IDLE_S / 60:
            self._swept_at = now
            for label, catalogue in list(self.labels.items()):
                if Label.of(label).view and label not in self.watched and now - catalogue.used_at > VIEW_IDLE_S:
                    self.forget(label)
