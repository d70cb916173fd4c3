"""Where the service's socket is."""

import os
from pathlib import Path


def socket_path(given: str | os.PathLike[str] | None = None) -> Path:
    if chosen := given or os.environ.get("SCHEMAWARD_SOCKET"):
        return Path(chosen).expanduser().absolute()
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return (Path(runtime, "schemaward") if runtime else Path.home() / ".schemaward") / "schemaward.sock"
