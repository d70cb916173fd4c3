"""The obvious way to contain a validator: pebble's ProcessPool and cached stock jsonschema, with a timeout.

Run as a module, it serves that pool behind Schemaward's own HTTP server.
"""

import asyncio
import json
import multiprocessing
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import uvloop
from jsonschema import Draft202012Validator
from pebble import ProcessPool

from schemaward.api.answers import Decision
from schemaward.cli.runtime import interruption
from schemaward.config.settings import Limits, default_workers
from schemaward.doors.socket.connection import Site
from schemaward.doors.socket.listener import Listener
from schemaward.doors.socket.sockets import unix_listener
from schemaward.shares.memory import Memory

from .workloads import SMALL_SCHEMA

SCHEMA_TEXT = json.dumps(SMALL_SCHEMA)


@cache
def _validator(schema_text):
    return Draft202012Validator(json.loads(schema_text))


def check(schema_text, body):
    return _validator(schema_text).is_valid(json.loads(body))


def new_pool():
    return ProcessPool(default_workers(), context=multiprocessing.get_context("forkserver"))


def schedule(pool, body):
    return pool.schedule(check, (SCHEMA_TEXT, body), timeout=10)


async def serve(path):
    async def ask(asked):
        valid = await asyncio.wrap_future(schedule(pool, asked.body))
        return Decision(valid, "valid" if valid else "invalid", "0", None, [], [])

    gate = SimpleNamespace(
        check_now=lambda *_: False, body_limit=lambda call: (1 << 20, ""), pool=SimpleNamespace(limits=Limits())
    )
    with new_pool() as pool, unix_listener(path, 0o600) as sock:
        listener = Listener(Site(gate, Memory(Limits().inflight_bytes), {"arguments": ask}), sock, 100)
        await listener.start()
        await interruption().wait()
        await listener.stop()


if __name__ == "__main__":
    uvloop.run(serve(Path(sys.argv[1])))
