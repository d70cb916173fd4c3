"""Works out what one confined server may read and write, from its command and its environment."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from ..api.errors import ServerError
from ..config.folders import settings_text, socket_text, state_text
from .code import SCRIPTS, Code
from .paths import around, holds, is_within, resolved

_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/nix",
    "/gnu",
    "/home/linuxbrew",
    "/proc",
    "/sys",
)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# Each of these needs the privileges or the sockets that confinement takes away.
_UNCONFINABLE = {
    "docker",
    "podman",
    "nerdctl",
    "docker-compose",
    "sudo",
    "doas",
    "pkexec",
    "snap",
    "flatpak",
    "bwrap",
    "firejail",
}
_WRAPPERS = {"env", "sh", "bash", "zsh", "dash"}
_CERTIFICATES = (
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NPM_CONFIG_CAFILE",
)
_ALWAYS_KEPT = {
    *("PATH", "PWD", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LANGUAGE", "TZ", *_CERTIFICATES),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY", "NPM_CONFIG_REGISTRY", "GOPROXY"),
    *(f"{tool}_{key}" for tool in ("PIP", "UV") for key in ("INDEX_URL", "EXTRA_INDEX_URL", "FIND_LINKS")),
    *("PIP_TRUSTED_HOST", "UV_INDEX", "UV_DEFAULT_INDEX", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS"),
}
_SEARCH_PATHS = (
    "PATH",
    "PYTHONPATH",
    "PYTHONHOME",
    "NODE_PATH",
    "LD_LIBRARY_PATH",
    "CLASSPATH",
    "VIRTUAL_ENV",
    "GEM_PATH",
)
# The flags by which a runner is told where the code is.
_CODE_FLAGS = ("--directory", "--project", "--from", "--with", "--with-editable", "--prefix", "--package")
_RUNNERS = ("uv", "uvx", "npx", "npm", "pipx", "pnpm", "bunx")
_DATABASES = (".db", ".sqlite", ".sqlite3", ".duckdb")
_GENERAL_FOLDERS = ("Desktop", "Documents", "Downloads", ".config", ".local", ".local/share", ".cache", ".ssh")


class CannotConfineError(ServerError):
    pass


class Wanted:
    """What the entry or the settings say. `secrets` are more of Schemaward's own files."""

    def __init__(self, name: str, allow: Sequence[str], allow_read: Sequence[str], keep_env: Iterable[str]) -> None:
        self.name, self.allow, self.allow_read, self.keep_env = name, allow, allow_read, set(keep_env)
        self.network = True
        self.secrets: list[str] = []
        self.homes = os.path.join(state_text(), "homes-1")
        self.reads_folder = True

    @property
    def home(self) -> str:
        return os.path.join(self.homes, self.name if self.name.strip(".") else f"%{self.name}")


class Grants:
    """`named` has what was given by name, each as it was written and as it really is. `notes` are for its user."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], wanted: Wanted, folder: str) -> None:
        self.real_home, self.home = os.path.realpath(os.path.expanduser("~")), os.path.realpath(wanted.home)
        self._folder, self._secrets = folder, [*map(os.path.realpath, (*_own_files(), wanted.homes, *wanted.secrets))]
        own = {name: value for name, value in environment.items() if name in wanted.keep_env}
        self.environment = {k: v for k, v in environment.items() if k.upper() in _ALWAYS_KEPT or k.startswith("LC_")}
        self.environment |= {"HOME": self.home, "TMPDIR": f"{self.home}/tmp"} | own
        self.named: dict[str, str] = {}
        self.notes: list[str] = []
        search_path = [self._absolute(each) for each in environment.get("PATH", os.defpath).split(":")]
        self._on_path = [os.path.realpath(each) for each in search_path if each != folder and os.path.isdir(each)]

        allowed = self._resolve(map(self._absolute, wanted.allow), [self.home])
        code = Code(search_path, [self.home, *allowed.values()], self.real_home)
        self.program = code.which(self._absolute(command[0]) if "/" in command[0] else command[0])
        _check_program(command, self.program, own)
        code.add_program(self.program)
        given = dict(self._paths_in(command, own))
        data = self._resolve((path for path, is_code in given.items() if not is_code), [self.home, *allowed.values()])
        writable = [self.home, *allowed.values(), *(each for each in data.values() if os.path.isdir(each))]
        for real in self._resolve((path for path, is_code in given.items() if is_code), writable).values():
            code.add_package(real)
        self.code = [each for each in dict.fromkeys(code.paths) if os.path.exists(each) and not self._gives_away(each)]

        self.read, self.write = list(self.code), list[str]()
        for path, real in allowed.items():
            self._grant(path, real, self._on_path)
            if holds(real, self.code):
                self.notes.append(f"it is allowed {real}, and so can change its own code")
        for path, real in data.items():
            self._grant_data(path, real)
        for path, real in self._resolve(map(self._absolute, wanted.allow_read), writable).items():
            self._grant(path, real, None)
        searched = (part for name in _SEARCH_PATHS for part in own.get(name, "").split(":") if part)
        certificates = (value for name, value in self.environment.items() if name.upper() in _CERTIFICATES and value)
        incidental = [*map(self._absolute, (*searched, *certificates)), *[folder] * wanted.reads_folder]
        self.read += (
            e for e in self._resolve(incidental, writable).values() if os.path.exists(e) and not self._gives_away(e)
        )

    def everything(self) -> tuple[list[str], list[str]]:
        """To read, and to write too. What lies in a writable folder is left out, as it could be swapped for a link."""
        system = [os.path.realpath(each) for each in (*_SYSTEM, "/etc/resolv.conf")]
        read = [each for folder in system for each in around(folder, [self.real_home, *self._secrets])] + self.read
        write = [each for each in self.write if not is_within(os.path.dirname(each), self.write)]
        return [each for each in read if not is_within(each, write)], [self.home, *_DEVICES, *write]

    def _absolute(self, path: str) -> str:
        return os.path.join(self._folder, self.real_home + path[1:] if (path + "/").startswith("~/") else path)

    def _resolve(self, paths: Iterable[str], writable: list[str]) -> dict[str, str]:
        """A path is not followed through a link that lies in one of the others."""
        found: dict[str, str] = {}
        for path in sorted(paths, key=len):
            if real := resolved(path, [*writable, *found.values()]):
                found[path] = real
        return {path: real for path, real in found.items() if resolved(path, [*writable, *found.values()])}

    def _paths_in(self, command: Sequence[str], own: Mapping[str, str]) -> Iterator[tuple[str, bool]]:
        """Each with whether it is code."""
        is_runner, has_script, before = os.path.basename(command[0]) in _RUNNERS, False, ""
        values = [
            part
            for name, value in own.items()
            if name not in _SEARCH_PATHS and name.upper() not in _CERTIFICATES
            for part in (re.split("[,:](?=/)", value) if value[:1] == "/" and not os.path.exists(value) else [value])
        ]
        for number, word in enumerate((*command[1:], *values), 1):
            flag, _, text = word.partition("=") if word.startswith("-") else (before, "", word)
            text, before = re.sub(r"\A(?:file://|file:|sqlite:///)([^?]*).*", r"\1", text), word
            path = self._absolute(text)
            if flag == "-m" and text and _runs(command[:number]):
                module = self._absolute(text.partition(".")[0])
                has_script = True
                yield from ((each, True) for each in (module, f"{module}.py") if os.path.exists(each))
            elif (
                ((text + "/").startswith(("/", "~/", "./", "../")) and text)
                or (("/" in text or "." in text) and os.path.exists(path))
                or (text.endswith(_DATABASES) and ":" not in text)
            ):
                is_code = (is_runner and flag in _CODE_FLAGS) or (
                    not has_script and number < len(command) and (text.endswith(SCRIPTS) or _runs(command[:number]))
                )
                has_script |= is_code
                yield path, is_code

    def _gives_away(self, path: str) -> bool:
        return holds(path, [self.real_home, *self._secrets]) or is_within(path, self._secrets)

    def _grant_data(self, path: str, real: str) -> None:
        parent, is_file = os.path.dirname(real), "." in os.path.basename(real)[1:]
        if is_within(real, [self.home, *_DEVICES, "/dev"]) or (not os.path.exists(real) and parent == "/"):
            return
        if (is_within(real, _SYSTEM[:7] + _SYSTEM[8:]) and not is_within(real, [self.real_home])) or real in self.code:
            self._grant(path, real, None)
        elif real.endswith(_DATABASES) or (is_file and not os.path.exists(real) and os.path.isdir(parent)):
            # A database makes its journal beside it, and a file cannot be granted before it is there.
            general = ["/tmp", "/var/tmp", *(f"{self.real_home}/{each}" for each in _GENERAL_FOLDERS)]
            if parent in general or parent in self.code or self._gives_away(parent) or holds(parent, _installation()):
                raise CannotConfineError(
                    f"it needs the folder of {real}, which holds much else; move that to a folder of its own"
                )
            self._grant(os.path.dirname(path), parent, self._on_path + self.code)
        else:
            self._grant(path, real, self._on_path + self.code)

    def _grant(self, path: str, real: str, read_only: list[str] | None) -> None:
        """To be written, but for the parts that are `read_only`. With None, only to be read."""
        if self._gives_away(real):
            what = "your whole home" if holds(real, [self.real_home]) else "Schemaward's own files"
            raise CannotConfineError(f"it is given {real}, and so {what}; name a narrower folder")
        if read_only is not None and not is_within(real, self._on_path):
            if holds(real, _installation()) or is_within(real, _installation()):
                raise CannotConfineError(f"it is given {real}, and so could change Schemaward's installation")
            self.write += (parts := list(around(real, read_only)))
            if parts != [real] and real not in read_only:
                self.notes.append(
                    f"{real} holds its code or a folder on PATH, so nothing new can be made directly in it"
                )
        self.read.append(real)
        self.named[os.path.normpath(path)] = real


def _runs(words: Sequence[str]) -> bool:
    """Whether the next word is what an interpreter or a runner is to run."""
    program = os.path.basename(words[0])
    is_interpreter = program.startswith("python") or program in (*_RUNNERS, "node", "bun", "deno", "ruby", "tsx")
    return is_interpreter and all(each.startswith("-") or each == "run" for each in words[1:]) and words[-1] != "-c"


def _check_program(command: Sequence[str], program: str | None, own: Mapping[str, str]) -> None:
    real = os.path.realpath(program) if program else command[0]
    words = " ".join(command).split() if os.path.basename(command[0]) in _WRAPPERS else [command[0], real]
    if found := next((each for each in map(os.path.basename, words) if each in _UNCONFINABLE), None):
        raise CannotConfineError(f"{found} needs the sockets or the privileges that confinement takes away")
    if loaded := own.keys() & {"LD_PRELOAD", "LD_AUDIT"}:
        raise CannotConfineError(f"its {min(loaded)} would run code before it is confined")


def _own_files() -> Iterator[str]:
    folder = os.path.dirname(settings := settings_text())
    yield from (os.path.dirname(socket_text()), folder, settings, state_text())
    # Loading the settings would take several times as long as all the rest.
    with suppress(OSError), open(settings, errors="replace") as file:
        for found in re.findall(r"""(?m)^\W*state_dir\s*=\s*["'](.*?)["']""", file.read()):
            yield os.path.join(folder, os.path.expanduser(found))


def _installation() -> list[str]:
    prefix, package = os.path.dirname(os.path.dirname(sys.executable)), os.path.dirname(os.path.dirname(__file__))
    parts = [sys.executable, package, os.path.dirname(os.__file__), *[prefix] * os.path.isfile(f"{prefix}/pyvenv.cfg")]
    if os.path.basename(os.path.dirname(package)) != "service":
        parts.append(os.path.dirname(package))
    else:  # a checkout
        parts += (os.path.join(package, "../..", each) for each in ("service", "worker", "inspect"))
    return [*map(os.path.realpath, parts)]
