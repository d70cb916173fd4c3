"""The system calls that confine a process and all that it starts.

They are made by hand: the Landlock and seccomp packages each take over 30 ms to load, and a start may take 20.
"""

import ctypes
import errno
import os
import stat
import sys
from _struct import pack

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
# Below 2, nothing can be moved between folders, and `uv` fails.
_OLDEST, _TRUNCATES, _IOCTLS, _SCOPES, _UNIX_PATHS = 2, 3, 5, 6, 9

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_BLOCK, _TRUNCATE, _IOCTL, _RESOLVE_UNIX = 1 << 6, 1 << 11, 1 << 14, 1 << 15, 1 << 16
_READ, _OF_FILES = _EXECUTE | _READ_FILE | _READ_DIR, _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL
# No grant includes a socket, so a server can reach only those that it has made itself.
_WRITE = (_RESOLVE_UNIX - 1) & ~(_MAKE_CHAR | _MAKE_BLOCK)
_ABSTRACT_SOCKETS_AND_SIGNALS = 3

# By machine: its audit architecture, and the numbers of its calls.
_CALLS = {
    "x86_64": (
        0xC000003E,
        {"open": [2], "openat": [257], "truncate": [76], "socket": [41], "socketpair": [53], "capset": [126]}
        | {"keyrings": [248, 249, 250], "ipc": [29, 30, 31, 65, 66, 68, 69, 70, 71, 220, 240]},
    ),
    "aarch64": (
        0xC00000B7,
        {"open": [], "openat": [56], "truncate": [45], "socket": [198], "socketpair": [199], "capset": [91]}
        | {"keyrings": [217, 218, 219], "ipc": [180, 186, 187, 188, 189, 191, 192, 193, 194, 195, 196]},
    ),
}
_IO_URING_SETUP, _OPENAT2, _X32 = 425, 437, 1 << 30
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK, _SOCK_STREAM, _SOCK_SEQPACKET = 1, 2, 10, 16, 1, 5

_libc = ctypes.CDLL(None, use_errno=True)


def abi() -> int:
    """The version of Landlock to use, or 0 where nothing can be confined."""
    if sys.platform != "linux" or os.uname().machine not in _CALLS or sys.maxsize < 1 << 32:
        return 0
    cap = os.environ.get("SCHEMAWARD_LANDLOCK_ABI", "")
    found = min(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1), int(cap) if cap.isdecimal() else 1 << 30)
    return found if found >= _OLDEST else 0


def ruleset(read: list[str], write: list[str]) -> int:
    """A descriptor for `restrict`. The paths have no links in them. Making it confines nothing."""
    version = abi()
    handled = (1 << 14 + sum(version >= each for each in (_TRUNCATES, _IOCTLS, _UNIX_PATHS))) - 1
    attributes = pack("QQQ", handled, 0, _ABSTRACT_SOCKETS_AND_SIGNALS * (version >= _SCOPES))
    rules = _call(_libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    for paths, rights in ((read, _READ), (write, _WRITE)):
        for path in paths:
            try:
                opened = os.open(path, os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC)
            except OSError:  # what this user cannot reach needs no grant
                continue
            mode = os.fstat(opened).st_mode
            if not stat.S_ISLNK(mode):
                allowed = rights & handled & (~0 if stat.S_ISDIR(mode) else _OF_FILES)
                _libc.syscall(_ADD_RULE, rules, 1, pack("=Qi", allowed, opened), 0)  # a failure only grants less
            os.close(opened)
    return rules


def restrict(rules: int, version: int, *, network: bool) -> None:
    """Raises OSError unless all of it is in force."""
    architecture, calls = _CALLS[os.uname().machine]
    _call(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    # With its capabilities, root could read other processes' environments, and open any file by its handle.
    _call(_libc.syscall(calls["capset"][0], ctypes.create_string_buffer(pack("Ii", 0x20080522, 0)), bytes(24)))
    _call(_libc.syscall(_RESTRICT_SELF, rules, 0))
    os.close(rules)
    steps = _filter(architecture, calls, version, network)
    program = ctypes.create_string_buffer(b"".join(steps))
    _call(_libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(2), pack("HP", len(steps), ctypes.addressof(program))))


def _filter(architecture: int, calls: dict[str, list[int]], version: int, network: bool) -> list[bytes]:
    """Stops the ways out that this version of Landlock does not see."""

    def step(code: int, operand: int, if_so: int = 0, if_not: int = 0) -> bytes:
        return pack("HBBI", code, if_so, if_not, operand)

    def refuse(error: int) -> list[bytes]:
        return [step(_RETURN, _ERRNO | error)]

    def when(values: list[int], then: list[bytes]) -> list[bytes]:
        return [each for value in values for each in (step(_IF_EQUAL, value, 0, len(then)), *then)]

    def argument(number: int, mask: int) -> list[bytes]:
        return [step(_LOAD, 16 + 8 * number), step(_AND, mask)]

    allow, denied, missing = [step(_RETURN, _ALLOW)], refuse(errno.EACCES), refuse(errno.ENOSYS)
    # 32-bit calls have other numbers, and io_uring does its work with no call that a filter sees.
    steps = [step(_LOAD, 4), step(_IF_EQUAL, architecture, 1), *missing]
    steps += [step(_LOAD, 0), step(_IF_AT_LEAST, _X32, 0, 1), *missing, *when([_IO_URING_SETUP], missing)]
    # The user's keyrings hold secrets, and shared memory and queues are other processes'.
    steps += when(calls["keyrings"] + calls["ipc"], denied)
    # Netlink tells of the network's interfaces. Other families, such as vsock, lead off the machine.
    families = [_AF_NETLINK, *[_AF_INET, _AF_INET6] * network, *[_AF_UNIX] * (version >= _UNIX_PATHS)]
    steps += when(calls["socket"], [*argument(0, 0xFFFFFFFF), *when(families, allow), *denied])
    if version < _UNIX_PATHS:  # one of a datagram pair can send to any socket
        steps += when(calls["socketpair"], [*argument(1, 0xF), *when([_SOCK_STREAM, _SOCK_SEQPACKET], allow), *denied])
    if version < _TRUNCATES:  # an open that asks no right to write still truncates, and openat2 hides its flags
        steps += when(calls["truncate"], denied) + when([_OPENAT2], missing)
        for name, flags in (("open", 1), ("openat", 2)):
            truncating = when([os.O_TRUNC, os.O_TRUNC | os.O_ACCMODE], denied)
            steps += when(calls[name], [*argument(flags, os.O_TRUNC | os.O_ACCMODE), *truncating, *allow])
    return steps + allow


def _call(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
