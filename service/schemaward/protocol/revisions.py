"""The revisions of MCP. They are dates, so they compare as text."""

from contextlib import suppress
from datetime import date
from functools import lru_cache

from ..api.calls import STATELESS

# Assumed until a side says otherwise, as it is the strictest about what a tool may look like.
DEFAULT = "2025-11-25"
WITH_SESSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", DEFAULT)
UNSUPPORTED = -32022


@lru_cache(maxsize=16)
def is_stateless(revision: str) -> bool:
    """A later revision than ours counts too: whether it is spoken is for the server to say."""
    with suppress(ValueError):
        return revision >= STATELESS and date.fromisoformat(revision).isoformat() == revision
    return False


def writes_null_id(revision: str | None) -> bool:
    """Whether an error about a request that could not be read has `"id": null`, or no id."""
    return (revision or "") < DEFAULT
