"""A real PostgreSQL server on loopback, which a test may stop, freeze and start again."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.support.processes import children
from tests.support.service import eventually

VARIABLE = "SCHEMAWARD_STORE"
SETTING = f'state_url_env = "{VARIABLE}"\n'
PASSWORD = "not-for-the-log"
# PostgreSQL refuses to run as root.
_AS_USER = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}


def _programs():
    """Debian keeps them off the PATH."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    return Path(initdb).resolve().parent


def environment(url):
    """For a process whose settings have SETTING."""
    return os.environ | {VARIABLE: url}


class Postgres:
    def __init__(self):
        self._programs, self._names = _programs(), itertools.count()
        self.folder = Path(tempfile.mkdtemp(prefix="wardpg"))
        if _AS_USER:
            os.chown(self.folder, _AS_USER["user"], _AS_USER["group"])
        self._options = {"cwd": self.folder, "env": {}, "stdin": subprocess.DEVNULL, **_AS_USER}
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        flags = "--no-sync --auth=scram-sha-256 --username=ward --pwfile=password --locale=C --encoding=UTF8"
        initdb = [self._programs / "initdb", "data", *flags.split()]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._options)
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.port = spare.getsockname()[1]
        self.process = None
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def start(self, **more):
        """Does nothing if it is running. `more` are settings of PostgreSQL's."""
        if self.process:
            return
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": "", "fsync": "off"}
        flags = [f"--{key}={value}" for key, value in (settings | {"shared_buffers": "16MB"} | more).items()]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self._programs / "postgres", "-D", "data", *flags], stderr=log, **self._options
            )
        eventually(self._is_ready)

    def stop(self, *, crash=False):
        if self.process:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait(60)
            self.process = None

    @contextmanager
    def stopped(self, *, crash=False):
        self.stop(crash=crash)
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers."""
        self.process.send_signal(signal.SIGSTOP)
        family = [self.process, *children(self.process.pid)]
        try:
            for each in family:
                each.send_signal(signal.SIGSTOP)
            yield
        finally:
            for each in reversed(family):
                each.send_signal(signal.SIGCONT)

    def start_tls(self):
        """Restarts it with a certificate for its address, and gives that file."""
        self.stop()
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout server.key -out server.crt"
        command = [shutil.which("openssl"), *request.split(), "-subj", "/CN=127.0.0.1"]
        subprocess.run(command, check=True, capture_output=True, **self._options | {"cwd": self.folder / "data"})
        self.start(ssl="on")
        return self.folder / "data/server.crt"

    def url(self, database="postgres"):
        return f"postgresql://ward:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty one."""
        name = f"store{next(self._names)}"
        self.query(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def query(self, url, statement):
        with psycopg.connect(url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def log_text(self):
        return (self.folder / "log").read_text()

    def _is_ready(self):
        assert self.process.poll() is None, self.log_text()
        try:
            return self.query(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False
