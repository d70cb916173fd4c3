"""The asyncio client."""

import asyncio
import os
from typing import Any, Self

from ..api.answers import Answer, Decision, Report
from ..api.routes import Target
from ..config.locations import socket_path
from .async_connections import AsyncConnections
from .flows import CheckedCall, Flow, Flows, T


class AsyncClient:
    """`Client`, for one asyncio event loop."""

    def __init__(
        self, socket: str | os.PathLike[str] | None = None, *, timeout_s: float = 60, busy_s: float = 5
    ) -> None:
        self._connections = AsyncConnections(socket_path(socket), timeout_s)
        self._flows = Flows(busy_s)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        self._connections.close()

    async def put_tools(self, server: str, listing: Any) -> Report:
        return await self._run(self._flows.put_tools(server, listing))

    async def get_tools(self, server: str) -> Report:
        return await self._run(self._flows.report(Target("tools", server)))

    async def check_arguments(
        self, server: str, tool: str, arguments: Any, *, token: str | None = None, confirmed: str | None = None
    ) -> CheckedCall:
        return await self._run(self._flows.check_arguments(server, tool, arguments, token, confirmed))

    async def check_result(self, call: CheckedCall, result: Any) -> Decision:
        return await self._run(self._flows.check_result(call, result))

    async def check_form(self, server: str, requested_schema: Any) -> Decision:
        return await self._run(self._flows.check_form(server, requested_schema))

    async def check_answer(self, server: str, requested_schema: Any, answer: Any) -> Decision:
        return await self._run(self._flows.check_answer(server, requested_schema, answer))

    async def validate(self, schema: Any, instance: Any) -> Decision:
        return await self._run(self._flows.validate(schema, instance))

    async def release(self, server: str, tool: str) -> Report:
        return await self._run(self._flows.report(Target("release", server, tool)))

    async def forget(self, server: str) -> None:
        await self._run(self._flows.forget(server))

    async def review(self, server: str) -> dict[str, Any]:
        return await self._run(self._flows.administer("review", server))

    async def approve(
        self, server: str, seen: str, tools: list[str] | None = None, *, by: str | None = None
    ) -> dict[str, Any]:
        return await self._run(self._flows.administer("approve", server, seen=seen, tools=tools, by=by))

    async def reject(
        self, server: str, seen: str, tools: list[str] | None = None, *, by: str | None = None
    ) -> dict[str, Any]:
        return await self._run(self._flows.administer("reject", server, seen=seen, tools=tools, by=by))

    async def forget_approvals(self, server: str, *, by: str | None = None) -> dict[str, Any]:
        return await self._run(self._flows.administer("forget_approvals", server, by=by))

    async def _run(self, flow: Flow[T]) -> T:
        answer: Answer | None = None
        while True:
            try:
                step = flow.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if isinstance(step, tuple):
                answer = await self._connections.ask(*step)
            else:
                await asyncio.sleep(step)
