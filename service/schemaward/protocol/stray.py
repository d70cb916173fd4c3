"""Decides how much of a server's stray output may be logged. Any part of a message may be a payload."""

import re

_PROSE = re.compile(rb'(?!(?:true|false|null)\b)(?:\x1b\[[0-9;]*m)*\[?[A-Za-z][^"{]*')
_JSON = re.compile(rb"\s*(?:\{|\[(?![A-Za-z0-9]))")


class StrayOutput:
    def __init__(self) -> None:
        self.inside_message = False

    def loggable(self, head: bytes, *, is_json: bool) -> str | None:
        """The line up to its first quote, if it begins like prose. After an unfinished message, nothing does."""
        self.inside_message |= not is_json and bool(_JSON.match(head))
        prose = not self.inside_message and _PROSE.match(head[:300])
        return prose[0].decode(errors="replace") if prose else None
