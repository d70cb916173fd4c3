"""A user's home, with the commands and the shared service that live in it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from .processes import has_ended, thread_count
from .schemas import ROOT
from .service import SCHEMAWARD, eventually

# How the entries that `protect` writes begin.
PROTECTED = [sys.executable, "-I", "-S", ROOT / "service/schemaward/cli/start.py"]


class Home:
    """`env` is as little as a host gives its servers."""

    def __init__(self):
        # Not pytest's folder: a socket's path may have only about 100 bytes.
        self.path = Path(tempfile.mkdtemp(prefix="home"))
        self.env = {"HOME": str(self.path), "PATH": os.environ["PATH"]}
        self.settings = self.path / ".config/schemaward/settings.toml"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGTERM)
        errors = [each for each in self.log() if each["event"] == "internal_error"]
        shutil.rmtree(self.path)
        assert not errors

    def run(self, *words, **variables):
        env = self.env | {name: str(value) for name, value in variables.items()}
        return subprocess.run(
            [*SCHEMAWARD, *words], capture_output=True, text=True, env=env, cwd=self.path, timeout=120
        )

    def write(self, name, text, encoding="utf-8"):
        (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    def services(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cmdline()[-2:] == ["serve", "--shared"] and process.environ()["HOME"] == str(self.path):
                    found.append(process)
        return found

    def stop(self, how=signal.SIGKILL):
        for process in self.services():
            process.send_signal(how)
            eventually(lambda process=process: has_ended(process.pid) and thread_count(process) <= 1)

    def log(self):
        lines = (line for log in self.path.rglob("shared.log") for line in log.read_text().split("\n")[:-1])
        return [json.loads(line) for line in lines if line.startswith("{")]


def name_in(entry):
    return entry["args"][entry["args"].index("--name") + 1]
