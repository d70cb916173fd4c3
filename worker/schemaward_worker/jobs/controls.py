"""The operator's filter for control characters in arguments."""

import re
from collections.abc import Iterator
from typing import Any

from schemaward_inspect.text import Step, pointer

from ..protocol.frames import Violation

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_MEND = "holds a control character; only tab, CR and LF are allowed"


def control_violations(value: Any, path: tuple[Step, ...] = ()) -> Iterator[Violation]:
    for step, member in value.items() if type(value) is dict else enumerate(value):
        if type(step) is str and _CONTROL.search(step):
            yield Violation(pointer((*path, step)), "control_characters", f"the key {_MEND}")
        if type(member) is str and _CONTROL.search(member):
            yield Violation(pointer((*path, step)), "control_characters", f"the string {_MEND}")
        elif type(member) is dict or type(member) is list:
            yield from control_violations(member, (*path, step))
