"""Runs one command beside the model and the remote server, and prints what came of it as JSON.

It runs in namespaces of its own: loopback is the only network, so the ports are fixed, and no process outlives it.
"""

import json
import os
import ssl
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

from tests.hosts.server import Handler
from tests.support.model import Model

MODEL_PORT, HTTP_PORT, HTTPS_PORT = 8100, 8101, 8102
_MACHINE_WIDE_SETTINGS = ("/etc/claude-code", "/etc/codex", "/etc/gemini-cli", "/etc/opencode")


def serve(port, folder, certificate=None):
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.folder = folder
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def hide_shared_folders(*kept):
    """Hosts keep sockets and files in /tmp and /run, and must not meet those of a host that really runs here."""
    descriptors = {path: os.open(path, os.O_PATH) for path in kept if Path(path).is_relative_to("/tmp")}
    for folder in filter(os.path.isdir, ("/tmp", "/run", *_MACHINE_WIDE_SETTINGS)):
        subprocess.run(["mount", "-n", "-t", "tmpfs", "tmpfs", folder], check=True)
    for path, descriptor in descriptors.items():
        Path(path).mkdir(parents=True, exist_ok=True)
        bind = ["mount", "-n", "--no-canonicalize", "--bind", f"/proc/self/fd/{descriptor}", path]
        subprocess.run(bind, check=True, pass_fds=[descriptor])


def main(command, env, cwd, folder, calls):
    hide_shared_folders(Path.cwd(), sys.base_prefix, env["HOME"])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    routes = subprocess.run(["ip", "route"], check=True, capture_output=True).stdout
    assert not routes, "there is a network beyond loopback"
    serve(HTTP_PORT, folder)
    if (certificate := Path(env["HOME"], "server.pem")).exists():
        serve(HTTPS_PORT, folder, certificate)
    # Into a file, since a process that the host leaves behind would hold a pipe open.
    with Model(calls, MODEL_PORT) as model, Path(folder, "output").open("w+") as output:
        ran = subprocess.run(
            command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, timeout=240
        )
        output.seek(0)
        print(json.dumps({"status": ran.returncode, "output": output.read(), "turns": model.turns}))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
