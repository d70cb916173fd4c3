"""Drives a session with no process, socket or real clock. A stand-in gate allows all that lacks the word BAD."""

import asyncio
import contextlib
import json
import re
from types import SimpleNamespace

from schemaward.api import replies
from schemaward.api.answers import Decision, Report, ToolReport
from schemaward.api.calls import Party
from schemaward.config.settings import Limits
from schemaward.gate.call_records import CallRecords
from schemaward.protocol.messages import reading
from schemaward.relay.context import Door
from schemaward.relay.session import Session
from schemaward.shares.account import Account
from schemaward.shares.memory import Memory
from schemaward.shares.turns import Turns
from schemaward.telemetry.metrics import Metrics
from schemaward.upstream.upstream import Incoming
from schemaward_worker.jsontext.scanning import finish


class Stream(str):
    caller, headers = None, {}


class _Loop(asyncio.SelectorEventLoop):
    now = 0.0

    def time(self):
        return self.now


class Bench:
    """It is the session's gate and its server too."""

    cap, metrics, records = 1 << 20, Metrics(), CallRecords(None)
    pool, access = SimpleNamespace(limits=Limits()), SimpleNamespace(guards={})

    def __init__(self, **options):
        self.to_host, self.to_server, self.streams, self.events = [], [], [], []
        self._loop = _Loop()
        self._task = self._loop.create_task(self._live(options))
        self.do(lambda: None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.do(self._task.cancel)
        self._loop.close()

    def do(self, action, *arguments):
        """Then let every task go as far as it can."""
        self._loop.call_soon(action, *arguments)
        while self._loop._ready:
            self._loop.stop()
            self._loop.run_forever()

    def host(self, stream=None, **message):
        self.do(self.session.take, finish(reading(_line(message), from_server=False)), stream and Stream(stream))

    def server(self, **message):
        self.server_line(_line(message))

    def server_line(self, line):
        self.do(self.session.spawn, self.session.from_server(Incoming(line, None)))

    def disconnect(self, stream):
        self.do(self.session.abandon, self.session.host.requests.open[stream])

    def list_tools(self, **more):
        """Answer the listing that the session has just asked for."""
        assert self.to_server[-1]["method"] == "tools/list"
        self.server(id=self.to_server[-1]["id"], result={"tools": [], **more})

    def pass_time(self, seconds):
        self._loop.now += seconds
        self.do(lambda: None)

    async def put_tools(self, asker, body=b""):
        return Report("s", [ToolReport("t", True, "digest", [], [])], b'{"tools":[]}')

    get_tools = put_tools

    def check_arguments(self, asker, tool, body, *_, **__):
        return self.check_form(asker, body)

    check_result = check_arguments

    def definition(self, *_):
        return b"{}"

    async def check_form(self, asker, body):
        if b"CRASH" in body:
            raise KeyError(body)
        if b"BAD" in body:
            return Decision(False, "invalid", "", None, [], [], reply=replies.error(replies.INVALID_PARAMS, "refused"))
        return Decision(True, "valid", "", "digest", [], [])

    async def put_instructions(self, asker, body):
        return Report("s", [], b"{}")

    async def check_entry(self, asker, kind, name):
        return await self.check_form(asker, b"")

    def may_ask(self, label):
        return False

    def must_list_skills(self, asker, uri):
        return False

    async def check_resource(self, asker, uri, result):
        return None

    def watching(self, label, on_change):
        return contextlib.nullcontext()

    async def run(self, sink):
        await asyncio.Event().wait()

    async def carry(self, request):
        self.tell(request)

    def tell(self, message):
        self.to_server.append(json.loads(message.text, parse_int=lambda text: int(text[:20])))

    async def _live(self, options):
        account = Account(Memory(1 << 30), Turns(), Party("s"))
        self.session = Session("s", self, account, self, Door(self._to_host, self._log, **options))
        async with self.session.running():
            await asyncio.Event().wait()

    def _to_host(self, message):
        if message.text.count(b"[") > 900:  # too deep for this decoder
            message.text = re.sub(rb"\[{900,}\]{900,}", b"[]", message.text)
        if message.text:
            self.to_host.append(json.loads(message.text, parse_int=lambda text: int(text[:20])))
            self.streams.append(message.about and message.about.stream)

    def _log(self, level, event, **facts):
        self.events.append((event, facts))


def _line(message):
    return json.dumps({"jsonrpc": "2.0"} | message).encode()
