"""Loads the module of a command."""

import gc
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType


def load(name: str) -> "ModuleType":
    """Pauses garbage collection during the import, for speed."""
    gc.disable()
    __import__(f"{__package__}.{name}")
    gc.freeze()
    gc.enable()
    return sys.modules[f"{__package__}.{name}"]
