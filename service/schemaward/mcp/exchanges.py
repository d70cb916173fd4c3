"""The messages that wait for the gate: each is sent on as it came, or answered with the gate's refusal."""

import asyncio
from typing import Any

from msgspec import Raw

from schemaward_inspect.text import quoted
from schemaward_worker.jsontext.outline import source, string

from ..api import replies
from ..api.answers import Report, member_json
from ..proxy.gate_client import GateClient
from ..telemetry.log import Log
from .forms import Asked, Forms, keyed, retry_keys
from .messages import BadMessageError, Keys, Message, given, notification
from .peer import Peer
from .pending import Entry
from .tool_list import ToolList

_STATE = Keys("requestState")
_FORM = "form"


class Exchanges:
    def __init__(self, host: Peer, server: Peer, door: GateClient, tools: ToolList, log: Log) -> None:
        self._host, self._server = host, server
        self._door = door
        self._tools = tools
        self._log = log
        self._forms = Forms()

    async def list_tools(self, request: Entry) -> None:
        if given(request.params, "cursor") not in (None, '""'):
            reply: Any = replies.error(replies.INVALID_PARAMS, "unknown cursor: the whole list comes as one page")
        else:
            reply = await self._tools.fetch({key: part for key, part in request.params.items() if key != "cursor"})
        self._host.reply(
            request, Raw(b'{"result":%b}' % member_json(reply.result)) if isinstance(reply, Report) else reply
        )

    async def check_request(self, request: Entry, text: str) -> None:
        """A call, or any request that carries answers to forms."""
        try:
            refusal, timeout_s = await self._check_call(request) if request.method == "tools/call" else (None, None)
            refusal = refusal or await self._check_answers(request)
        except BadMessageError as error:
            refusal = replies.error(replies.INVALID_PARAMS, error.reason)
        if refusal is not None:
            self._host.reply(request, refusal)
        elif self._host.requests.is_open(request):
            request.sent = True
            self._server.lines.send(text)
            if timeout_s:
                request.timer = asyncio.get_running_loop().call_later(timeout_s, self._time_out, request, timeout_s)

    async def check_response(self, request: Entry, response: Message, asked: Asked) -> None:
        """A call's result, or any result that asks for input."""
        if request.method == "tools/call":
            result = "null" if response.result is None else source(response.result)
            decision = await self._door.value("result", request.tool, result, request.digest)
            self._tools.decided(request.tool, decision)
            if not decision:
                return self._host.reply(request, decision.reply)
        else:
            for form in filter(None, asked.values()):
                if not (decision := await self._door.elicitation(form)):
                    return self._host.reply(request, decision.reply)
        if asked:
            keys = retry_keys(request.method, request.params, _STATE.read(response.result).get("requestState"))
            # A host may send its earlier answers again with the new ones.
            self._forms.remember(keys, request.asked | asked)
        return self._host.respond(request, response.text)

    async def check_form(self, request: Entry, text: str, form: str) -> None:
        if not (decision := await self._door.elicitation(form)):
            self._server.reply(request, decision.reply)
        elif self._server.requests.is_open(request):
            request.sent = True
            self._forms.remember([request], {_FORM: form})
            self._host.lines.send(text)

    async def check_answer(self, request: Entry, response: Message) -> None:
        answer = "null" if response.result is None else source(response.result)
        if refusal := await self._refusal_of(self._forms.forget(request) or {}, _FORM, answer):
            self._server.reply(request, refusal)
        else:
            self._server.respond(request, response.text)

    def withhold(self, request: Entry, reason: str) -> None:
        """Answer a request that reached the server, and whose response is lost."""
        route: Any = "result" if request.method == "tools/call" else "other"
        self._host.reply(request, replies.refusal(route, "unavailable", reason))

    async def _check_call(self, request: Entry) -> tuple[Any, float | None]:
        if (tool := string(request.params.get("name"))) is None:
            raise BadMessageError("a call needs params with the tool's name as a string")
        if (refusal := await self._tools.ready_for(request.params)) is not None:
            return refusal, None
        decision = await self._door.value("arguments", tool, source(request.params.get("arguments", "")))
        self._tools.decided(tool, decision)
        request.tool, request.digest = tool, decision.digest
        return None if decision else decision.reply, decision.timeout_s

    async def _check_answers(self, request: Entry) -> Any:
        answers = keyed(given(request.params, "inputResponses"), "inputResponses")
        if answers:
            keys = retry_keys(request.method, request.params, request.params.get("requestState"))
            request.asked = self._forms.recall(keys)
        for key, answer in answers.items():
            if refusal := await self._refusal_of(request.asked, key, source(answer)):
                return refusal
        return None

    async def _refusal_of(self, asked: Asked, key: str, answer: str) -> Any:
        if key not in asked:
            reason = f"{quoted(key)} answers nothing that the server is known to have asked; start the request again"
            return replies.error(replies.INVALID_PARAMS, reason)
        if (form := asked[key]) is None or (decision := await self._door.elicitation(form, answer)):
            return None
        return decision.reply

    def _time_out(self, request: Entry, timeout_s: float) -> None:
        self._log("warning", "call_timeout", tool=request.tool, seconds=timeout_s)
        self._server.lines.send(notification("notifications/cancelled", requestId=request.id, reason="timed out"))
        text = f"The tool did run, but was cancelled at its time limit of {timeout_s:g} s. It may have had effects."
        self._host.reply(request, replies.error_result(text))
