"""The least that a call through two processes can cost: a server on uvloop that has a worker echo each request."""

import asyncio
import os
import socket
import sys

import uvloop

RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"


class Side(asyncio.Protocol):
    """What one side receives goes to the other."""

    def __init__(self, transports, own, other):
        self._transports, self._own, self._other = transports, own, other

    def connection_made(self, transport):
        self._transports[self._own] = transport

    def data_received(self, data):
        self._transports[self._other].write(data)


async def serve(path, channel):
    loop, transports = asyncio.get_running_loop(), {}
    await loop.create_unix_connection(lambda: Side(transports, "worker", "client"), sock=channel)
    server = await loop.create_unix_server(lambda: Side(transports, "client", "worker"), path)
    await server.serve_forever()


if __name__ == "__main__":
    ours, theirs = socket.socketpair()
    if os.fork():
        theirs.close()
        uvloop.run(serve(sys.argv[1], ours))
    ours.close()
    while theirs.recv(1 << 16):
        theirs.sendall(RESPONSE)
