"""Loads all that a worker will need, since a confined one can open no file. The fork server imports this once."""

import contextlib
import gc
import os
import signal
import sys

from ..jobs.vetting import metaschemas
from .loop import Worker

__all__ = ["LOADED_BY", "Worker"]

LOADED_BY = os.getpid()

# Enough for the reference tier on a value at the depth limit, and well inside the C stack.
sys.setrecursionlimit(5000)
metaschemas()
with contextlib.suppress(ImportError, RuntimeError, OSError):  # confining reports it, if seccomp is wanted
    import pyseccomp  # noqa: F401

# A signal to the whole process group is for the service, which ends its workers when their calls are done.
for _signal in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(_signal, signal.SIG_IGN)
gc.freeze()
