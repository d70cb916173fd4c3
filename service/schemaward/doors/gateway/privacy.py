"""Keeps the gateway's secrets from the servers that it starts, which run as the same user."""

import ctypes
import sys

_PR_SET_DUMPABLE = 4


def hide_process() -> None:
    """Only a privileged process can then read this one's environment, memory or descriptors in /proc."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, 0)
