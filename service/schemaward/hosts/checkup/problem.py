"""One thing that needs a person's attention."""

import shlex
from typing import Literal, NamedTuple

from schemaward_inspect.text import shown


class Problem(NamedTuple):
    """Its texts are safe for a terminal. A note is told, and does not count."""

    kind: Literal["unguarded", "broken", "pending", "unavailable", "login", "settings", "note"]
    subject: str
    message: str
    next_step: str


def command(*words: object) -> str:
    return shown(shlex.join(["schemaward", *map(str, words)]), 2000)
