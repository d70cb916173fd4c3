"""An earlier release's code, from git."""

import subprocess

import pytest

from .schemas import ROOT


def release_path(commit, folder):
    """Unpacks it in `folder`, and gives the PYTHONPATH that runs it."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the release is not in this checkout's history")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return ":".join(str(folder / each) for each in ("inspect", "worker", "service"))
