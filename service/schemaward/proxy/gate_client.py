"""The proxy's way to the gate, in this process or in a shared service. If the service is gone, it refuses."""

from typing import Any

from ..api import replies
from ..api.answers import Decision, Report
from ..api.calls import Call, RouteName
from ..api.errors import RefusedError, UnreachableError
from ..client.asynchronous import Ask, run
from ..client.flows import Flow, Flows
from ..telemetry.log import Log

_BUSY_S = 5


class GateClient:
    def __init__(self, label: str, ask: Ask, log: Log) -> None:
        self._label = label
        self._ask = ask
        self._log = log
        self._flows = Flows(_BUSY_S)
        self._reachable = True

    async def knock(self) -> None:
        """Have the log say at once if the service is not there."""
        await self._run("health", self._flows.ask(Call("health")))

    async def listing(self, pages: bytes) -> Report | Decision:
        answer: Report | Decision = await self._run("listing", self._flows.put_tools(self._label, pages))
        return answer

    async def tools(self) -> Report | Decision:
        answer: Report | Decision = await self._run("tools", self._flows.ask(Call("tools", self._label)))
        return answer

    async def value(self, route: RouteName, tool: str, text: str, digest: str | None = None) -> Decision:
        """The digest is by default that of the definition last listed."""
        digest = digest or self._flows.seen(self._label, tool)
        flow = self._flows.ask(Call(route, self._label, tool, digest), text.encode())
        decision: Decision = await self._run(route, flow)
        return decision

    async def elicitation(self, form: str, answer: str | None = None) -> Decision:
        flows, label = self._flows, self._label
        flow = (
            flows.check_answer(label, form.encode(), answer.encode())
            if answer
            else flows.check_form(label, form.encode())
        )
        decision: Decision = await self._run("elicitation", flow)
        return decision

    async def _run(self, route: RouteName, flow: Flow[Any]) -> Any:
        try:
            answer = await run(flow, self._ask)
        except RefusedError as error:
            answer = error.decision
        except UnreachableError as error:
            if self._reachable or route != "tools":  # the periodic look would fill the log
                self._log("error", "service_unreachable", message=str(error))
            self._reachable = False
            reply = replies.refusal(route, "unavailable", "the Schemaward service cannot be reached")
            return Decision(False, "unavailable", "", None, [], [], reply=reply)
        self._reachable = True
        return answer
