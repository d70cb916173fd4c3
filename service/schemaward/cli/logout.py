"""`schemaward logout`."""

import asyncio
from argparse import Namespace

from ..upstream.login_loader import has_login
from .login import client_for


def run(options: Namespace) -> int:
    return asyncio.run(_log_out(options))


async def _log_out(options: Namespace) -> int:
    async with client_for(options) as client:
        owners, endpoint = await client.login().log_out(), client.endpoint
    for owner in sorted(owners, key=lambda owner: owner or ""):
        print(f"logged out of {endpoint.origin} for {owner}" if owner else f"logged out of {endpoint.origin}")
    if not owners:
        print(f"there was no login to {endpoint.origin}")
    if endpoint.name and has_login(endpoint):
        print(f"{endpoint.name} now uses the login that has no NAME; log out again to forget that too")
    return 0
