"""`schemaward login`."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..config.settings import load_settings
from ..telemetry.log import Log
from ..upstream.http_client import HttpClient
from .targets import endpoint_for


@asynccontextmanager
async def client_for(options: Namespace) -> AsyncIterator[HttpClient]:
    client = HttpClient(endpoint_for(options, load_settings(options.config)), Log(None), interactive=True)
    try:
        yield client
    finally:
        await client.close()


def run(options: Namespace) -> int:
    return asyncio.run(_log_in(options))


async def _log_in(options: Namespace) -> int:
    async with client_for(options) as client:
        await client.login().log_in(await client.first_rejection())
        print(f"logged in to {client.endpoint.origin}")
    return 0
