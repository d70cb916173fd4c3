"""Writes an answer as an HTTP/1.1 response."""

from http import HTTPStatus
from typing import NamedTuple

from ...api.answers import STATUS, Answer, Decision, Health, to_json

JSON = b"application/json"
_STATUS_LINES = {code: f"HTTP/1.1 {code} {HTTPStatus(code).phrase}\r\n".encode() for code in STATUS.values()}
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"


class Document(NamedTuple):
    content_type: bytes
    body: bytes
    status: int = 200


def response(answer: Answer | Document, headers: bytes, *, head_only: bool = False) -> bytes:
    if isinstance(answer, Document):
        content_type, body, status = answer
    else:
        status, content_type, body = _status(answer), JSON, to_json(answer)
    return b"%bContent-Type: %b\r\nContent-Length: %d\r\n%b%b\r\n%b" % (
        _STATUS_LINES[status],
        content_type,
        len(body),
        b"Retry-After: %d\r\n" % getattr(answer, "retry_after_s", 1) if status == 503 else b"",
        headers,
        b"" if head_only else body,
    )


def _status(answer: Answer) -> int:
    if isinstance(answer, Decision):
        return STATUS[answer.verdict]
    return 503 if isinstance(answer, Health) and not answer.ok else 200
