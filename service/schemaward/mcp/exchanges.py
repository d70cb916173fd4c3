"""The messages that wait for the gate: each is sent on as it came, or answered with the gate's refusal."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from schemaward_inspect.text import quoted
from schemaward_worker.jsontext.outline import edited, source

from ..api import replies
from ..api.answers import Decision, Report, member_json
from ..api.calls import Call, RouteName
from ..client.flows import Flows
from .forms import RESULT, Asked, Forms, keyed
from .headers import first_param_mismatch, mismatch_message, params_to_send
from .messages import INVALID_REQUEST, BadMessageError, Message, Params, given, inside, notification
from .own_requests import CANCELLED
from .peer import Peer
from .pending import Request
from .tasks import Flow, Tasks
from .tool_list import ToolList

_FORM = "form"


class Exchanges:
    def __init__(self, tasks: Tasks, flows: Flows, label: str, host: Peer, server: Peer, tools: ToolList) -> None:
        self._tasks, self._flows, self._label = tasks, flows, label
        self._host, self._server = host, server
        self._tools = tools
        self._forms = Forms()

    def list_tools(self, request: Request, params: Params) -> Flow[None]:
        if given(params, "cursor") not in (None, b'""'):
            reply: Any = replies.error(replies.INVALID_PARAMS, "unknown cursor: the whole list comes as one page")
        else:
            reply = yield from self._tools.fetch(
                {k: v for k, v in params.items() if k != "cursor"}, request.revision, request.caller
            )
        self._host.reply(request, b'{"result":%b}' % member_json(reply.result) if isinstance(reply, Report) else reply)

    def check_request(self, request: Request, members: Params) -> Flow[None]:
        """A call, or any request that goes on with an earlier round."""
        params, timeout_s = inside(members, "params"), None
        try:
            if request.method == "tools/call":
                decision = yield from self._check_call(request, params)
                if not isinstance(decision, Decision) or not decision:
                    return self._host.reply(request, decision)
                timeout_s = decision.timeout_s
                self._mirror(request, decision.headers or {})
            if self._host.requests.multiplexed:
                members = self._without_unasked(request, members)
            refusal = yield from self._check_answers(request, inside(members, "params"))
        except BadMessageError as error:
            refusal = replies.error(
                replies.INVALID_PARAMS if error.code == INVALID_REQUEST else error.code, error.reason
            )
        if refusal is not None:
            return self._host.reply(request, refusal)
        if timeout_s:
            request.timer = self._tasks.later(timeout_s, partial(self._time_out, request, timeout_s))
        return self._host.forward(request, members, self._server)

    def check_response(self, request: Request, response: Message, asked: Asked) -> Flow[None]:
        """A call's result, or any result that asks for another round."""
        if request.method == "tools/call":
            result = b"null" if response.result is None else source(response.result)
            if not (decision := (yield from self._judge("result", request, result))):
                return self._host.reply(request, decision)
        else:
            for form in filter(None, asked.values()):
                if not (decision := (yield from self._flows.check_form(self._label, form))):
                    return self._host.reply(request, decision)
        state = given(RESULT.read(response.result), "requestState")
        if request.subject and (asked or (state is not None and request.asked)):
            # A host may send its earlier answers again with the new ones.
            self._forms.remember(request.subject.retry_keys(state), request.asked | asked)
        return self._host.respond(request, response)

    def check_form(self, request: Request, members: Params, form: bytes) -> Flow[None]:
        if not (decision := (yield from self._flows.check_form(self._label, form))):
            return self._server.reply(request, decision)
        request.asked = {_FORM: form}
        return self._server.forward(request, members, self._host)

    def check_answer(self, request: Request, response: Message) -> Flow[None]:
        answer = b"null" if response.result is None else source(response.result)
        if (refusal := (yield from self._refusal_of(request.asked, _FORM, answer))) is not None:
            return self._server.reply(request, refusal)
        return self._server.respond(request, response)

    def _check_call(self, request: Request, params: Params) -> Flow[Any]:
        """The gate's decision, or the reply that refuses the call for want of a listing."""
        if request.name is None:
            raise BadMessageError("a call needs params with the tool's name as a string")
        if (refusal := (yield from self._tools.ready_for(params, request.revision))) is not None:
            return refusal
        request.digest = self._flows.seen(self._label, request.name)
        decision = yield from self._judge("arguments", request, source(params.get("arguments", b"")))
        request.digest, request.decision = decision.digest, decision
        return decision

    def _judge(self, route: RouteName, request: Request, body: bytes) -> Flow[Decision]:
        decision: Decision = yield from self._flows.ask(
            Call(route, self._label, request.name, request.digest, caller=request.caller), body
        )
        self._tools.decided(request.name, decision)
        return decision

    def _mirror(self, request: Request, mirrored: Mapping[str, str | None]) -> None:
        given = request.stream.headers if request.stream and self._host.requests.multiplexed else None
        if given is not None and (header := first_param_mismatch(mirrored, given)):
            raise BadMessageError(mismatch_message(header), replies.HEADER_MISMATCH)
        request.headers = params_to_send(mirrored, given or {}) if request.revision else None

    def _answers(self, request: Request, params: Params) -> Params:
        answers, state = keyed(given(params, "inputResponses"), "inputResponses"), given(params, "requestState")
        if request.subject and (answers or state is not None) and not request.asked:
            request.asked = self._forms.recall(request.subject.retry_keys(state))
        return answers

    def _without_unasked(self, request: Request, members: Params) -> Params:
        """Another replica may have seen the form. Without the answer, the server asks again."""
        answers = self._answers(request, inside(members, "params"))
        if answers.keys() <= request.asked.keys():
            return members
        return edited(
            members, ("params", "inputResponses"), {key: answers[key] for key in answers if key in request.asked}
        )

    def _check_answers(self, request: Request, params: Params) -> Flow[Any]:
        answers = self._answers(request, params)
        for key, answer in answers.items():
            if (refusal := (yield from self._refusal_of(request.asked, key, source(answer)))) is not None:
                return refusal
        return None

    def _refusal_of(self, asked: Asked, key: str, answer: bytes) -> Flow[Any]:
        if key not in asked:
            reason = f"{quoted(key)} answers nothing that the server is known to have asked; start the request again"
            return replies.error(replies.INVALID_PARAMS, reason)
        if (form := asked[key]) is None or (
            decision := (yield from self._flows.check_answer(self._label, form, answer))
        ):
            return None
        return decision

    def _time_out(self, request: Request, timeout_s: float) -> None:
        self._tasks.note("warning", "call_timeout", tool=request.name, seconds=timeout_s)
        self._server.tell(notification(CANCELLED, requestId=request.wire_id, reason="timed out"), request, CANCELLED)
        text = f"The tool did run, but was cancelled at its time limit of {timeout_s:g} s. It may have had effects."
        self._host.reply(request, replies.error_result(text))
