"""The user's name and address, for a confined server's commits. The rest of git's settings may hold secrets."""

import os
import re

# Not from PATH, which the server's entry may choose.
_GIT = "/usr/bin/git"
_QUESTION = ("config", "--global", "--includes", "--null", "--get-regexp", r"^user\.(name|email)$")


def git_author(repository: str, home: str) -> bytes:
    """As a settings file. `subprocess` would take longer to load than git does to answer."""
    if not os.path.exists(_GIT):
        return b""
    answer, its_output = os.pipe()
    with open(answer, "rb") as stream:
        try:
            streams = [(os.POSIX_SPAWN_DUP2, its_output, 1)]
            pid = os.posix_spawn(_GIT, [_GIT, "-C", repository, *_QUESTION], {"HOME": home}, file_actions=streams)
        finally:
            os.close(its_output)
        found = re.findall(rb"user\.(\w+)\n([^\0\n]*)\0", stream.read())
    os.waitpid(pid, 0)
    return b"[user]\n" + b"".join(b'%b = "%b"\n' % (key, re.sub(rb'["\\]', rb"\\\g<0>", text)) for key, text in found)
