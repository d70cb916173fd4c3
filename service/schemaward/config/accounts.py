"""Names the accounts of this machine, for the history of approvals and releases."""

import os
import pwd
import socket
import struct
import sys
from contextlib import suppress

from schemaward_inspect.text import shown


def account_of(uid: int) -> str:
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:  # as in a container
        user = str(uid)
    return shown(f"{user}@{socket.gethostname()}", 200)


def own_account() -> str:
    """Operators often share the service's account through sudo, and each has reviews of their own."""
    through = os.environ.get("SUDO_USER")
    return account_of(os.getuid()) + (f" (sudo by {shown(through)})" if through else "")


def peer_account(connection: socket.socket) -> str | None:
    """Who is at the other end of a Unix socket, where the system says."""
    if sys.platform == "linux":
        with suppress(OSError):
            _, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            return account_of(uid)
    return None
