"""Confines the current process, before it reads a byte from outside."""

import errno
import mmap
import os
import resource
import signal
import sys
from collections.abc import Collection
from itertools import pairwise

from ..protocol.frames import Protection, Sandbox
from .timer import arm

_ALLOWED = (
    *("brk", "munmap", "mremap", "madvise"),  # the allocators
    *("timer_settime", "clock_gettime"),  # the budget
    "getrusage",  # a worker that has grown asks to be replaced
    "getrandom",  # the pattern engine seeds its hash tables
    "futex",  # locks inside libc
    *("rt_sigreturn", "restart_syscall"),  # going on after SIGSTOP and SIGCONT
    *("exit", "exit_group"),
)


def close_all_but(keep: Collection[int]) -> None:
    """Let go of the fork server's descriptors, which include a pipe for each other worker."""
    null = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(null, standard)
    for below, above in pairwise([2, *sorted(keep), os.sysconf("SC_OPEN_MAX")]):
        os.closerange(below + 1, above)


def confine(own_socket: int, sandbox: Sandbox, memory_bytes: int) -> list[Protection]:
    """Return the protections now in force. Raises if one that `sandbox` asks for cannot be had."""
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    arm(0)  # makes the timer, while that is still allowed
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    protections: list[Protection] = ["cpu_timer", "no_core_dumps"]
    if sys.platform == "linux":  # elsewhere RLIMIT_AS is refused or not enforced
        inherited = resource.getrlimit(resource.RLIMIT_AS)[1]
        limit = memory_bytes if inherited == resource.RLIM_INFINITY else min(memory_bytes, inherited)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        protections.append("memory_limit")
    if sandbox == "seccomp":
        _filter_system_calls(own_socket)
        protections += ["no_new_privileges", "seccomp"]
    return protections


def _filter_system_calls(own_socket: int) -> None:
    import pyseccomp as seccomp

    # Refusing rather than killing: a stray call from libc must not quarantine an honest tool.
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    rules.set_attr(seccomp.Attr.CTL_NNP, 1)
    for name in _ALLOWED:
        rules.add_rule(seccomp.ALLOW, name)
    for name in ("recvfrom", "sendto"):
        rules.add_rule(seccomp.ALLOW, name, seccomp.Arg(0, seccomp.EQ, own_socket))
    not_executable = seccomp.Arg(2, seccomp.MASKED_EQ, mmap.PROT_EXEC, 0)
    anonymous = seccomp.Arg(3, seccomp.MASKED_EQ, mmap.MAP_ANONYMOUS, mmap.MAP_ANONYMOUS)
    rules.add_rule(seccomp.ALLOW, "mmap", not_executable, anonymous)
    rules.load()
