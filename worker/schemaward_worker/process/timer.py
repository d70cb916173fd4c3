"""Has the kernel end this process when it has used up its CPU time."""

import ctypes
import os
import signal
import struct
import sys
import time
from collections.abc import Callable
from functools import cache, partial

_SIGEVENT = struct.Struct("Pii48x")  # a value, the signal, and how to notify
_SIGEV_SIGNAL = 0
_ITIMERSPEC = struct.Struct("4l")  # the interval, then the first expiry: each in seconds and nanoseconds


def arm(seconds: float) -> None:
    """Have the kernel end this process after `seconds` more of CPU; 0 disarms.

    SIGPROF keeps its default action, so this works inside native code, and waiting for a core costs nothing.
    The first call makes the timer, which a fork does not inherit.
    """
    _timer()(seconds)


@cache
def _timer() -> Callable[[float], object]:
    if sys.platform != "linux":
        return partial(signal.setitimer, signal.ITIMER_PROF)
    # ITIMER_PROF charges a whole clock tick to whoever runs at its end, and so charges us for neighbours that run
    # in short bursts. The process's CPU clock is exact.
    librt, timer = ctypes.CDLL("librt.so.1", use_errno=True), ctypes.c_void_p()
    event = _SIGEVENT.pack(0, signal.SIGPROF, _SIGEV_SIGNAL)
    if librt.timer_create(time.CLOCK_PROCESS_CPUTIME_ID, event, ctypes.byref(timer)):
        raise _failed("timer_create")

    def set_to(seconds: float) -> None:
        if librt.timer_settime(timer, 0, _ITIMERSPEC.pack(0, 0, *divmod(int(seconds * 1e9), 10**9)), None):
            raise _failed("timer_settime")

    return set_to


def _failed(call: str) -> OSError:
    return OSError(ctypes.get_errno(), f"{call}: {os.strerror(ctypes.get_errno())}")
