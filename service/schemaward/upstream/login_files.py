"""Says which logins a user has, from small files beside the SDK's store. It needs neither the SDK nor the network."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class LoginFiles:
    """Those of one URL. A name of None is the login without a NAME, which serves each NAME that has none of its own."""

    def __init__(self, folder: str | Path, url: str) -> None:
        self._folder, self._stem = Path(folder), _hashed(url)

    def has_own(self, name: str | None) -> bool:
        return self._file(name, "issuer").exists()

    def has_login(self, name: str | None) -> bool:
        return self.has_own(name) or self.has_own(None)

    def owner_for(self, name: str | None) -> str | None:
        """Whose login serves this NAME, or will once there is one."""
        return None if self.has_own(None) and not self.has_own(name) else name

    def sharing(self, names: Iterable[str]) -> list[str]:
        """Those of the names that act as one account, if there are two or more."""
        served = sorted({name for name in names if self.owner_for(name) is None})
        return served if len(served) > 1 else []

    def is_needed(self, name: str | None) -> bool:
        """Whether the server has asked for a login, and none has been made since."""
        return _written_at(self._file(name, "needed")) > _written_at(self._file(self.owner_for(name), "issuer"))

    def issuers(self) -> dict[str | None, str]:
        """The issuer that each login was made at, by its NAME."""
        records = (json.loads(file.read_bytes()) for file in self._folder.glob(f"{self._stem}*.issuer"))
        return dict((None, each) if isinstance(each, str) else (each["name"], each["issuer"]) for each in records)

    def record_login(self, name: str | None, issuer: str) -> None:
        self._file(name, "new").write_text(json.dumps({"name": name, "issuer": issuer} if name else issuer))
        self._file(name, "new").replace(self._file(name, "issuer"))
        self.record_need(name, is_needed=False)

    def record_need(self, name: str | None, *, is_needed: bool = True) -> None:
        # This is only for `doctor`, and a gateway's disk may be read-only.
        with suppress(OSError):
            if is_needed:
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                self._file(name, "needed").touch()
            else:
                self._file(name, "needed").unlink()

    def forget(self, name: str | None) -> None:
        self._file(name, "issuer").unlink(missing_ok=True)
        self.record_need(name, is_needed=False)

    def forget_needs(self) -> None:
        for file in self._folder.glob(f"{self._stem}*.needed"):
            file.unlink(missing_ok=True)

    def lock_file(self) -> Path:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        return self._file(None, "lock")

    def _file(self, name: str | None, suffix: str) -> Path:
        return self._folder / (f"{self._stem}-{_hashed(name)}.{suffix}" if name else f"{self._stem}.{suffix}")


def _written_at(file: Path) -> int:
    try:
        return file.stat().st_mtime_ns
    except OSError:
        return 0
