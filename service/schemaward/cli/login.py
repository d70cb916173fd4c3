"""`schemaward login`."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..config.settings import load_settings, shared_settings
from ..telemetry.log import Log
from ..upstream.http_client import HttpClient
from .targets import endpoint_for


@asynccontextmanager
async def client_for(options: Namespace) -> AsyncIterator[HttpClient]:
    # A login must be made with the settings that the proxies of `protect` will use it with.
    settings = shared_settings() if options.name and not options.config else load_settings(options.config)
    client = HttpClient(endpoint_for(options, settings), Log(None), interactive=True)
    try:
        yield client
    finally:
        await client.close()


def run(options: Namespace) -> int:
    return asyncio.run(_log_in(options))


async def _log_in(options: Namespace) -> int:
    async with client_for(options) as client:
        await client.login().log_in(await client.first_rejection())
        origin, name = client.endpoint.origin, client.endpoint.name
        print(f"logged in to {origin} for {name}" if name else f"logged in to {origin}")
    return 0
