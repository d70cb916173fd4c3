"""A real nginx with `deploy/nginx.conf`."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress

import pytest

from .schemas import ROOT
from .service import eventually

_NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")


def _is_listening(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def balancer(folder):
    """Gives its origin, and the ports of its three replicas. Each refuses connections while no replica has it."""
    if not _NGINX:
        pytest.skip("nginx is not installed")
    with ExitStack() as stack:
        site, ports = (ROOT / "deploy/nginx.conf").read_text(), []
        for given in range(8080, 8084):
            # Bound but not listening, so that the port goes to nobody else while its replica is replaced.
            held = stack.enter_context(socket.socket())
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
            ports.append(held.getsockname()[1])
            assert f"127.0.0.1:{given}" in site
            site = site.replace(f"127.0.0.1:{given}", f"127.0.0.1:{ports[-1]}")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = stack.enter_context(tempfile.TemporaryDirectory())  # nginx gives it to another user
        folders = "".join(f"{kind}_temp_path {scratch};" for kind in kinds)
        (folder / "nginx.conf").write_text(
            f"daemon off; pid pid; events {{}} http {{ access_log off; {folders}\n{site} }}"
        )
        nginx = stack.enter_context(subprocess.Popen([_NGINX, "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]))
        stack.callback(nginx.terminate)
        eventually(lambda: _is_listening(ports[0]))
        yield f"http://127.0.0.1:{ports[0]}", ports[1:]
