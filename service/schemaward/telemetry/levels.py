"""How much a log line matters. It stands apart from the log, which logic without I/O may not import."""

from typing import Literal

Level = Literal["info", "warning", "error"]
