"""Drives the relay with no process, socket or clock. A stand-in gate allows all that lacks the word BAD."""

import json

from schemaward.api import replies
from schemaward.api.answers import Decision, Report, ToolReport
from schemaward.config.settings import Limits
from schemaward.mcp.actions import Abandon, Ask, ToHost, ToServer, Wake
from schemaward.mcp.messages import reading
from schemaward.mcp.relay import Relay
from schemaward_worker.jsontext.scanning import finish


class Stream(str):
    caller, headers = None, {}


class Bench:
    def __init__(self, limits=None, **options):
        self.relay = Relay("s", limits or Limits(), **options)
        self.to_host, self.to_server, self.streams, self.asked, self.timers = [], [], [], [], {}
        self.gate_answers = True

    def host(self, stream=None, **message):
        self.apply(self.relay.from_host(self._read(message, False), stream and Stream(stream)))

    def server(self, **message):
        self.apply(self.relay.from_server(self._read(message, True)))

    def list_tools(self, **more):
        """Answer the listing that the relay has just asked for."""
        assert self.to_server[-1]["method"] == "tools/list"
        self.server(id=self.to_server[-1]["id"], result={"tools": [], **more})

    def pass_time(self, seconds):
        for task in [task for task, wait in self.timers.items() if wait <= seconds]:
            del self.timers[task]
            self.apply(self.relay.resume(task))

    def apply(self, actions):
        for action in actions:
            match action:
                case ToHost():
                    self.to_host.append(json.loads(action.text))
                    self.streams.append(action.about and action.about.stream)
                case ToServer():
                    self.to_server.append(json.loads(action.text))
                case Ask():
                    self.asked.append(action)
                    if self.gate_answers:
                        self.apply(self.relay.resume(action.task, _answer(action)))
                case Wake():
                    self.timers[action.task] = action.seconds
                case Abandon():
                    self.timers.pop(action.task, None)
                case _:
                    assert action.event != "internal_error"

    @staticmethod
    def _read(message, from_server):
        return finish(reading(json.dumps({"jsonrpc": "2.0"} | message).encode(), from_server=from_server))


def _answer(ask):
    if ask.call.route in ("listing", "tools"):
        return Report("s", [ToolReport("t", True, "digest", [], [])], b'{"tools":[]}')
    if b"BAD" in ask.body:
        return Decision(False, "invalid", "", None, [], [], reply=replies.error(replies.INVALID_PARAMS, "refused"))
    return Decision(True, "valid", "", "digest", [], [])
