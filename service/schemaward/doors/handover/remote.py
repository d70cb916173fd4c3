"""A remote server that the service reaches in a launcher's place, with nothing but what that launcher has."""

import asyncio
import os
import socket
import struct
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...shares.account import Account
from ...telemetry.log import Log
from ...upstream.endpoint import Endpoint
from .channel import Channel
from .opening import HandoverError, Remote

if TYPE_CHECKING:
    from ...upstream.http_client import HttpClient
    from ...upstream.remote import RemoteServer

# Raises SettingsError.
FindEndpoint = Callable[[Remote], Endpoint]


def check_is_beside_us(sock: socket.socket) -> None:
    """Anyone else would gain our network and our files."""
    with suppress(OSError, AttributeError):  # which is where the system cannot tell
        pid, uid, _ = struct.unpack("iII", sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        shares = (Path(f"/proc/{pid}/{part}").samefile(f"/proc/self/{part}") for part in ("ns/net", "ns/mnt", "root"))
        if uid == os.geteuid() and all(shares):
            return
    raise HandoverError("the proxy has another user, network or file system than the service")


@asynccontextmanager
async def reached(
    find: Callable[[], Endpoint], channel: Channel, timeout_s: float, account: Account, log: Log
) -> AsyncIterator["RemoteServer"]:
    async def open_url(url: str) -> None:
        channel.send(b"browse", url=url)

    def load() -> tuple["HttpClient", type["RemoteServer"]]:
        from ...upstream.http_client import HttpClient
        from ...upstream.remote import RemoteServer

        return HttpClient(find(), log, interactive=True, open_url=open_url), RemoteServer

    # Modules and certificates are slow to load, and other sessions must not wait for them.
    client, kind = await asyncio.to_thread(load)
    try:
        yield kind(client, channel.lines.cap, timeout_s, account, log)
    finally:
        await client.close()
