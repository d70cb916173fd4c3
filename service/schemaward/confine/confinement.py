"""Readies one start of a confined server: its private home, its rules, and the account of a failed start."""

import _thread
import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress

from . import kernel
from .git_author import git_author
from .grants import CannotConfineError, Grants, Wanted
from .paths import is_within

NO_LANDLOCK = "this system cannot confine a server: that needs Landlock, in Linux 5.19 or later on x86-64 or ARM64"
_LAST_BYTES, _LAST_WORDS_S = 1500, 0.3


def wanted_by(options: object, name: str) -> Wanted:
    """From the flags of `proxy`."""
    flags = vars(options)
    wanted = Wanted(name.partition(":")[0], flags["allow"], flags["allow_read"], flags["keep_env"])
    wanted.network, wanted.secrets = not flags["no_network"], [str(flags["config"])] * bool(flags["config"])
    return wanted


class Confinement:
    """Raises CannotConfineError. `rules` is a descriptor, which its user closes."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], wanted: Wanted) -> None:
        self.name, self.network, self.version = wanted.name, wanted.network, kernel.abi()
        if not self.version:
            raise CannotConfineError(NO_LANDLOCK)
        try:
            grants = Grants(command, environment, wanted, os.getcwd())
            _prepare_home(grants)
            self.rules = kernel.ruleset(*grants.everything())
        except (OSError, CannotConfineError) as error:
            from schemaward_inspect.text import shown

            raise CannotConfineError(f"the server cannot be confined: {shown(str(error), 600)}") from None
        self.environment, self.finds_program = grants.environment, grants.program is not None
        self._last_words, self._copying = b"", _thread.allocate_lock()

    def copy_errors(self, source: int) -> None:
        """Passes the server's standard error on from this pipe, and keeps its end."""

        def copy() -> None:
            while data := os.read(source, 1 << 16):
                self._last_words = (self._last_words + data)[-_LAST_BYTES:]
                with suppress(OSError):
                    while data:
                        data = data[os.write(2, data) :]
            os.close(source)
            self._copying.release()

        self._copying.acquire()
        _thread.start_new_thread(copy, ())

    def account(self) -> str:
        """For when it has ended by itself."""
        from schemaward_inspect.text import shown

        if self._copying.acquire(timeout=_LAST_WORDS_S):
            self._copying.release()
        words = " ".join(self._last_words.decode(errors="replace").split())[-600:]
        return (
            f"It is confined. Its last words were: {shown(words, 1200) or '(none)'} "
            f"If it needs a file or folder: schemaward allow [--read] {self.name} PATH"
        )


def _prepare_home(grants: Grants) -> None:
    """What it is given of the real home stands in the same place in its own."""
    os.makedirs(os.path.dirname(grants.home), 0o700, exist_ok=True)
    os.makedirs(grants.home, 0o700, exist_ok=True)
    os.close(_folder(grants.home, ["tmp"]))
    linked: list[str] = []
    for path, real in sorted(grants.named.items()):
        if not is_within(path, [grants.real_home]) and not is_within(path := real, [grants.real_home]):
            continue
        if real in grants.write and not os.path.lexists(real) and "." not in os.path.basename(real)[1:]:
            os.makedirs(real, 0o700)
        if not is_within(path, linked):
            linked.append(path)
            *steps, name = os.path.relpath(path, grants.real_home).split("/")
            _link(_folder(grants.home, steps), name, real)
    repository = next((each for each in grants.write if os.path.lexists(f"{each}/.git")), None)
    if repository and f"{grants.real_home}/.gitconfig" not in linked:
        with suppress(FileNotFoundError):
            os.unlink(f"{grants.home}/.gitconfig")
        with open(f"{grants.home}/.gitconfig", "xb") as file:
            file.write(git_author(repository, grants.real_home))


def _folder(home: str, steps: list[str]) -> int:
    """Opens it, making it if need be. The server may have put a link at any step."""
    folder = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
    for name in steps:
        with suppress(FileNotFoundError):
            if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
                os.unlink(name, dir_fd=folder)
        with suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=folder)
        outer, folder = folder, os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        os.close(outer)
    return folder


def _link(folder: int, name: str, target: str) -> None:
    """Whatever the server itself had there is kept beside it."""
    with suppress(FileNotFoundError):
        if not stat.S_ISLNK((status := os.lstat(name, dir_fd=folder)).st_mode):
            os.rename(name, f"{name}.own-{status.st_ino}", src_dir_fd=folder, dst_dir_fd=folder)
        elif os.readlink(name, dir_fd=folder) != target:
            os.unlink(name, dir_fd=folder)
    with suppress(FileExistsError):
        os.symlink(target, name, dir_fd=folder)
    os.close(folder)
