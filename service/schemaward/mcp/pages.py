"""Asks a server for its tools, in requests of our own, and gathers the pages within bounds."""

import asyncio
import itertools
import secrets
from collections.abc import Mapping

from schemaward_inspect.text import shown
from schemaward_worker.jsontext.outline import Members, Outline, source, written

from ..config.settings import Limits
from ..transport.lines import Lines
from ..transport.server_process import ServerError
from .messages import Id, Message, given

LISTING_S = 60


class ErrorResponseError(ServerError):
    def __init__(self, method: str, response: Message) -> None:
        self.error = source(response.members.get("error", "null"))
        super().__init__(f"the server answered {method} with an error: {shown(self.error, 300)}")


class OwnRequests:
    def __init__(self, server: Lines) -> None:
        self._server = server
        # The host's ids cannot clash with these.
        self._ids = map(f"schemaward-{secrets.token_hex(4)}-{{}}".format, itertools.count(1))
        self._waiting: dict[Id | None, asyncio.Future[Message]] = {}
        self._ended: str | None = None

    async def ask(self, method: str, params: Mapping[str, Outline]) -> Outline:
        """The result. Raises ServerError if there is none."""
        if self._ended:
            raise ServerError(self._ended)
        request_id = next(self._ids)
        answer = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        self._server.send(f'{{"jsonrpc":"2.0","id":"{request_id}","method":"{method}","params":{written(params)}}}')
        try:
            response = await answer
        finally:
            self._waiting.pop(request_id, None)
        if response.is_error:
            raise ErrorResponseError(method, response)
        return "null" if response.result is None else response.result

    def settle(self, request_id: Id | None, outcome: Message | str) -> bool:
        """Hand over a response, or the reason why there will be none. False if the id is not one of ours."""
        answer = self._waiting.pop(request_id, None)
        if answer and not answer.done():
            if isinstance(outcome, str):
                answer.set_exception(ServerError(outcome))
            else:
                answer.set_result(outcome)
        return answer is not None

    def fail_all(self, reason: str, *, for_good: bool = False) -> None:
        self._ended = reason if for_good else self._ended
        for request_id in list(self._waiting):
            self.settle(request_id, reason)


async def gather_pages(requests: OwnRequests, params: Mapping[str, Outline], limits: Limits) -> bytes:
    """A JSON array of the pages, each as the server wrote it."""
    try:
        async with asyncio.timeout(LISTING_S):
            return f"[{','.join(await _pages(requests, params, limits))}]".encode()
    except TimeoutError:
        raise ServerError(f"the server did not list its tools within {LISTING_S} s") from None


async def _pages(requests: OwnRequests, params: Mapping[str, Outline], limits: Limits) -> list[str]:
    pages: list[str] = []
    cursors: set[str] = set()
    cursor, size = None, 0
    while True:
        # An empty cursor is a legal one, but some servers mean by it that there is no more.
        try:
            page = await requests.ask("tools/list", {**params, "cursor": cursor} if cursor else params)
        except ErrorResponseError:
            if cursor == '""':
                return pages
            raise
        if cursor == '""' and source(page) == pages[0]:
            return pages
        pages.append(source(page))
        size += len(pages[-1])
        if size > limits.list_bytes:
            raise ServerError(f"the server's listing is over {limits.list_bytes} bytes (limits.list_bytes)")
        if not isinstance(page, Members) or (following := given(page, "nextCursor")) is None:
            return pages
        cursor = source(following)
        if cursor in cursors or len(pages) > limits.tools_per_server:
            raise ServerError("the server's listing does not end: it repeats a cursor, or has too many pages")
        cursors.add(cursor)
