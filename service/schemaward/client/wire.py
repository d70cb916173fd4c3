"""A request as HTTP bytes, and the bytes that come back as an answer. No I/O."""

import json
import string
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

import msgspec
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from schemaward_inspect.text import shown

from ..api.answers import Answer, Decision, Health, Report, Servers
from ..api.errors import UnreachableError
from ..api.routes import ROUTES, RouteName, Target

_LONGEST_REMEMBERED = 256
_SUCCESS: dict[str, type] = {
    **dict.fromkeys(("review", "approve", "reject", "forget_approvals"), dict),
    "listing": Report,
    "tools": Report,
    "release": Report,
    "forget": Report,
    "servers": Servers,
    "health": Health,
}


class NoAnswerError(OSError):
    pass


def request(call: Target, body: bytes) -> bytes:
    write = _remembered if len(call.tool or "") < _LONGEST_REMEMBERED else _request_line
    line = write(call.route, call.label, call.tool, call.digest, call.confirmed)
    if call.token:
        line += b"\r\nAuthorization: Bearer %b" % quote(call.token, string.punctuation).encode()
    return b"%b\r\nHost: schemaward\r\nContent-Length: %d\r\n\r\n%b" % (line, len(body), body)


def _request_line(route: RouteName, label: str, tool: str | None, digest: str | None, confirmed: str | None) -> bytes:
    given = (("tool", tool), ("digest", digest), ("confirmed", confirmed))
    query = "&".join(f"{key}={quote(text, ':', errors='surrogatepass')}" for key, text in given if text is not None)
    target = ROUTES[route].path.format(server=quote(label, ":")) + (query and f"?{query}")
    return f"{ROUTES[route].method} {target} HTTP/1.1".encode()


_remembered = lru_cache(maxsize=256)(_request_line)


def unreachable(path: Path, error: OSError) -> UnreachableError:
    reason = error.strerror or str(error) or "timed out"
    hint = "; is `schemaward serve` running?" if isinstance(error, FileNotFoundError | ConnectionRefusedError) else ""
    return UnreachableError(f"no answer from the service at {shown(str(path), 300)}: {reason}{hint}")


class Responses:
    """Reads one connection's responses, one at a time."""

    def __init__(self) -> None:
        self._parser = HttpResponseParser(self)
        self._chunks: list[bytes] = []
        self._complete = self.reusable = False

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self._complete, self.reusable = True, self._parser.should_keep_alive()

    def feed(self, data: bytes, call: Target) -> Answer | None:
        """The answer, once it is whole. Empty `data` is the end of the connection."""
        if not data:
            raise ConnectionResetError("it closed the connection")
        try:
            self._parser.feed_data(data)
            return self._answer(call) if self._complete else None
        except (HttpParserError, HttpParserUpgrade, ValueError) as error:
            raise NoAnswerError("what listens there is not Schemaward") from error

    def _answer(self, call: Target) -> Answer:
        body, self._chunks, self._complete = b"".join(self._chunks), [], False
        succeeded = self._parser.get_status_code() == 200
        kind = _SUCCESS.get(call.route, Decision) if succeeded or call.route == "health" else Decision
        # msgspec's own decoder would refuse a lone surrogate in a tool's name or description.
        answer: Answer = msgspec.convert(json.loads(body.decode()), kind)
        if isinstance(answer, Decision) and answer.allow != succeeded:
            raise ValueError("the status and the decision disagree")
        return answer
