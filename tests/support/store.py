"""A store of either kind, with the services and commands that use it."""

import io
import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing, redirect_stderr, redirect_stdout
from unittest.mock import patch

import pytest

from schemaward.cli.main import main
from tests.support.schemas import tool
from tests.support.service import SCHEMAWARD, Service

BOTH_KINDS = ["sqlite", pytest.param("postgres", marks=pytest.mark.programs)]
FIRST_USE = '[policy]\napproval = "first_use"\n'


def version(number, name="t"):
    return tool(name, description=f"version {number}")


def seen_id(review):
    return re.search(r"schemaward approve --seen (\w+) ", review.stdout)[1]


class Store:
    """Without a PostgreSQL server it is a SQLite file. `policy` is the rest of the settings."""

    def __init__(self, folder, postgres=None, policy=FIRST_USE):
        self.folder, self.postgres, self.policy = folder, postgres, policy
        self.file, self.config = folder / "state.sqlite3", folder / "store.toml"
        self.url = postgres and postgres.new_database()
        self.variables = {"SCHEMAWARD_STORE": self.url} if postgres else {}
        self.setting = 'state_url_env = "SCHEMAWARD_STORE"\n' if postgres else f'state_dir = "{folder}"\n'
        folder.mkdir(exist_ok=True)
        self.config.write_text(self.setting + policy)

    def service(self, policy=None, **options):
        settings = f"workers = 2\n{self.setting}{self.policy if policy is None else policy}"
        return Service(settings, env=os.environ | self.variables, **options)

    def run(self, command, *words, operator="", in_process=True):
        """Starting a process costs more than all the rest of a test, so only a command that has workers needs one."""
        argv = ["schemaward", command, "--config", str(self.config), *map(str, words)]
        if not in_process:
            return subprocess.run(
                [*SCHEMAWARD, *argv[1:]], env=os.environ | self.variables, capture_output=True, text=True
            )
        out, err = (io.TextIOWrapper(io.BytesIO(), write_through=True) for _ in range(2))
        with (
            patch.object(sys, "argv", argv),
            patch.dict(os.environ, self.variables | {"SUDO_USER": operator}),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as ended,
        ):
            main()
        return subprocess.CompletedProcess(
            argv, ended.value.code, *(each.buffer.getvalue().decode() for each in (out, err))
        )

    def changes(self, server):
        return json.loads(self.run("review", "--json", server).stdout)["servers"][0]["changes"]

    def pending(self, server):
        return {each["tool"]: each["change"] for each in self.changes(server)}

    def approve_all(self, server):
        self.run("review", server)
        approved = self.run("approve", server)
        assert approved.returncode == 0, approved.stderr

    def history(self, server):
        return json.loads(self.run("review", "--history", "--json", server).stdout)["history"]

    def query(self, statement):
        if self.postgres:
            return self.postgres.query(self.url, statement)
        with closing(sqlite3.connect(self.file)) as connection, connection:
            return connection.execute(statement).fetchall()


def store_of_kind(request, folder, policy=FIRST_USE):
    """For a fixture whose parameters are BOTH_KINDS."""
    return Store(folder, request.getfixturevalue("postgres") if request.param == "postgres" else None, policy)
