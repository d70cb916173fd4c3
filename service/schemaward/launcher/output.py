"""What a launcher shows its user."""

import os
import select
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..telemetry.labels import Level


def write_error(line: bytes) -> None:
    """It is lost if nobody reads, since that must not hold up the host's messages."""
    with suppress(OSError):
        if select.select([], [2], [], 0)[1]:
            os.write(2, line)


def log(level: "Level", event: str, **facts: object) -> None:
    from ..telemetry.log import log_line

    write_error(log_line(level, event, facts))


def tell_doctor(server: str, reason: str) -> None:
    """Of a start that failed before any service could hear of it."""
    from ..client.shared_service import open_log
    from ..telemetry.log import log_line

    with suppress(OSError), open_log() as shared:
        shared.write(log_line("error", "server_failed", {"server": server, "message": reason}))


def browse(url: str) -> None:
    import threading
    import webbrowser

    write_error(f"Open this URL to authorize the application: {url}\n".encode())
    # Some browsers block until they are closed.
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
