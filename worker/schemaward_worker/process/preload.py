"""Loads all that a worker will need, since a confined one can open no file."""

import contextlib
import gc
import sys

import pebble  # noqa: F401  (a worker starts inside its wrapper)

from schemaward_inspect.patterns.judge import python_reading

from ..jobs.vetting import metaschemas
from . import entry  # noqa: F401


def preload() -> None:
    # Enough for the reference tier on a value at the depth limit, and well inside the C stack.
    sys.setrecursionlimit(5000)
    metaschemas()
    python_reading()
    with contextlib.suppress(ImportError, RuntimeError, OSError):  # confining reports it, if seccomp is wanted
        import pyseccomp  # noqa: F401
    gc.collect()
    gc.freeze()
