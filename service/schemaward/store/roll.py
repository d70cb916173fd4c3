"""Names, outside a SQLite store, the servers that it has recorded, so that deleting the store approves nothing."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..config.locations import roll_file
from ..config.settings import Settings


class Roll:
    """`earlier` has the servers that were on it when it was read."""

    def __init__(self, settings: Settings) -> None:
        self._file = roll_file(Path(settings.state_dir)) if settings.state_dir else None
        self.earlier = frozenset[str]()
        with suppress(FileNotFoundError, NotADirectoryError):
            self.earlier = frozenset(self._file.read_text(errors="replace").split() if self._file else ())
        self._written = set(self.earlier)

    def add(self, servers: Iterable[str]) -> None:
        """Raises OSError."""
        if self._file and (new := set(servers) - self._written):
            self._written |= new
            self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with self._file.open("a") as file:
                file.write("".join(f"{each}\n" for each in sorted(new)))
