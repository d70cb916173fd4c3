"""`schemaward logout`."""

import asyncio
from argparse import Namespace

from .login import client_for


def run(options: Namespace) -> int:
    return asyncio.run(_log_out(options))


async def _log_out(options: Namespace) -> int:
    async with client_for(options) as client:
        had_login = await client.login().log_out()
        print(
            f"logged out of {client.endpoint.origin}"
            if had_login
            else f"there was no login to {client.endpoint.origin}"
        )
    return 0
