"""Finds a server's own code: its program's installation, and its script's package."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from .paths import ancestors, is_within, resolved

SCRIPTS = (".js", ".mjs", ".cjs", ".ts", ".mts", ".py", ".pyz", ".rb", ".php", ".sh", ".jar", ".dll")
_MANIFESTS = ("package.json", "pyproject.toml", "deno.json", "Gemfile", "composer.json")


class Code:
    """What lies in `writable` may be the server's own work."""

    def __init__(self, search_path: list[str], writable: list[str], home: str) -> None:
        self._search_path, self._writable, self._home = search_path, writable, home
        self.paths: list[str] = []

    def which(self, word: str) -> str | None:
        found = [word] if "/" in word else (os.path.join(folder, word) for folder in self._search_path)
        return next((each for each in found if os.path.isfile(each) and os.access(each, os.X_OK)), None)

    def add_program(self, path: str | None) -> None:
        if not path or (real := resolved(path, self._writable)) is None:
            return
        is_known = real in self.paths
        self.paths.append(real)
        for place in (resolved(os.path.dirname(path), self._writable), os.path.dirname(real)):
            self._add_environment(os.path.dirname(place or "/"))
        if is_known:
            return
        self.paths += _tree_of(real)
        if os.path.basename(real) == "uvx":
            self.add_program(os.path.join(os.path.dirname(real), "uv"))
        # pip writes a long path to its interpreter on the second line.
        if found := re.match(
            r"#!\s*(?:/bin/sh\n'''exec' \"?([^\"\n]+?)\"? \"\$0|\S*/env\s+(?:-S\s+)?(\S+)|(\S+))", self._start_of(real)
        ):
            self.add_program(self.which(found[found.lastindex or 0]))

    def add_package(self, real: str) -> None:
        """For a script, or a project's folder."""
        folders = [real, *ancestors(real)]
        below_home = [each for each in folders if not is_within(self._home, [each])]
        own = (each for each in below_home if any(os.path.isfile(f"{each}/{name}") for name in _MANIFESTS))
        package = next(_tree_of(real), None) or next((e for e in own if not self._is_shared(e)), real)
        self.paths.append(package)
        if package == real and not self._is_shared(folder := os.path.dirname(real)):
            self._add_modules(folder, os.path.splitext(real)[1])
        self._add_environment(f"{package}/.venv")
        if real.endswith(SCRIPTS[:5]):  # Node looks for packages in every folder above
            self.paths += filter(None, (resolved(f"{each}/node_modules", self._writable) for each in folders))

    def _add_modules(self, folder: str, suffix: str) -> None:
        """What a script that has no package may import from beside it. The rest of its folder is not its own."""
        for path in (f"{folder}/{name}" for name in _listed(folder) if suffix in SCRIPTS):
            if (path.endswith(suffix) or os.path.isfile(f"{path}/__init__{suffix}")) and not os.path.islink(path):
                self.paths.append(path)

    def _add_environment(self, prefix: str) -> None:
        """A virtual environment, one of conda's, or an installation of Python."""
        if prefix in self.paths or is_within(prefix, ["/usr"]) or prefix == "/":
            return
        libraries = [
            f"{prefix}/lib/{name}" for name in _listed(f"{prefix}/lib") if name.startswith(("python3", "libpython3"))
        ]
        if os.path.isfile(f"{prefix}/pyvenv.cfg") and not self._is_shared(prefix):
            self.paths.append(prefix)
            self.add_program(f"{prefix}/bin/python")
            for folder in (f"{each}/site-packages" for each in libraries):  # packages that are installed as editable
                texts = (self._start_of(f"{folder}/{name}") for name in _listed(folder) if name.endswith(".pth"))
                lines = (line for text in texts for line in text.splitlines() if line.startswith("/"))
                self.paths += filter(None, (resolved(line, self._writable) for line in lines))
        elif os.path.isdir(f"{prefix}/conda-meta") or any(os.path.isfile(f"{each}/os.py") for each in libraries):
            self.paths += libraries if self._is_shared(prefix) else [prefix]

    def _is_shared(self, prefix: str) -> bool:
        return is_within(self._home, [prefix]) or prefix in (
            f"{self._home}/{each}" for each in (".local", ".cargo", ".config")
        )

    def _start_of(self, file: str) -> str:
        with suppress(OSError):
            if not is_within(file, self._writable) and os.path.isfile(file):
                with open(file, errors="replace") as text:
                    return text.read(4096)
        return ""


def _tree_of(real: str) -> Iterator[str]:
    if "/node_modules/" in real:
        yield real.partition("/node_modules/")[0] + "/node_modules"


def _listed(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []
