"""A real `schemaward serve`, and a plain HTTP client for it that shares no code with the product."""

import http.client
import json
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import children, grandchildren

SCHEMAWARD = [str(Path(sys.executable).with_name("schemaward"))]


def eventually(probe, seconds=30):
    """The first true value that `probe` returns. It asks less often as time passes, since a probe costs CPU too."""
    began = time.monotonic()
    while not (value := probe()):
        waited = time.monotonic() - began
        assert waited < seconds, "it never came true"
        time.sleep(min(0.01 + waited / 20, 0.1))
    return value


def body_of(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def codes(answer):
    return [finding["code"] for finding in answer["findings"]]


def refused(report):
    return {tool["name"]: codes(tool)[0] for tool in report["tools"] if not tool["available"]}


class Answer(dict):
    """A JSON body, with the response's `status`, `headers` and `text`."""


class Connection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("schemaward", timeout=120)
        self.path = path

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(self.path))
        self.sock.settimeout(self.timeout)

    def ask(self, method, target, body=b""):
        self.request(method, target, body_of(body))
        response = self.getresponse()
        text = response.read().decode()
        answer = Answer(json.loads(text) if response.headers.get_content_type() == "application/json" else {})
        answer.status, answer.headers, answer.text = response.status, response.headers, text
        if "allow" in answer:
            assert answer["allow"] == (response.status == 200) == ("reply" not in answer)
        return answer


class Service:
    def __init__(self, settings="", flags=(), *, command=SCHEMAWARD, **popen):
        # Not pytest's folder: a socket's path may have only about 100 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="ward"))
        self.socket, self.config, self._log = (self.folder / name for name in ("s.sock", "settings.toml", "log"))
        self.config.write_text(settings)
        self._command = [*command, "serve", "--socket", self.socket, "--config", self.config, *flags]
        self._popen = popen
        self.start()

    def start(self):
        self._local, self._connections = threading.local(), []
        with self._log.open("w") as log:
            self.process = subprocess.Popen(self._command, stderr=log, stdin=subprocess.DEVNULL, **self._popen)
        eventually(lambda: self.process.poll() is not None or '"ready"' in self._log.read_text())
        assert self.process.poll() is None, self._log.read_text()
        self.metrics_port = self.events("ready")[0]["metrics_port"]

    def stop(self):
        for connection in self._connections:
            connection.close()
        self.process.terminate()
        return self.process.wait(60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        errors = self.events("internal_error")
        shutil.rmtree(self.folder)
        assert not errors, errors

    def ask(self, method, target, body=b""):
        """Each thread has a connection of its own."""
        if not hasattr(self._local, "connection"):
            self._local.connection = Connection(self.socket)
            self._connections.append(self._local.connection)
        return self._local.connection.ask(method, target, body)

    def put(self, server, *tools):
        return self.ask("PUT", f"/v1/servers/{server}/tools", {"tools": tools})

    def tools(self, server):
        return self.ask("GET", f"/v1/servers/{server}/tools")

    def post(self, server, route, tool, body=b"", digest=None):
        query = f"tool={quote(tool, '', errors='surrogatepass')}" + (f"&digest={digest}" if digest else "")
        return self.ask("POST", f"/v1/servers/{server}/{route}?{query}", body)

    def arguments(self, server, tool, body, digest=None):
        return self.post(server, "arguments", tool, body, digest)

    def result(self, server, tool, body, digest=None):
        return self.post(server, "result", tool, body, digest)

    def elicitation(self, server, body):
        return self.ask("POST", f"/v1/servers/{server}/elicitation", body)

    def validate(self, schema, instance):
        return self.ask("POST", "/v1/validate", {"schema": schema, "instance": instance})

    def samples(self):
        families = text_string_to_metric_families(self.ask("GET", "/metrics").text)
        return [sample for family in families for sample in family.samples]

    def metric(self, name, **labels):
        """The sum of the matching series, of which there must be one."""
        name = f"schemaward_{name}"
        values = [each.value for each in self.samples() if each.name == name and labels.items() <= each.labels.items()]
        assert values, name
        return sum(values)

    def log_text(self):
        return self._log.read_text()

    def events(self, event):
        lines = map(json.loads, self.log_text().split("\n")[:-1])
        return [line for line in lines if line["event"] == event]

    def reload(self, settings):
        """The log line that says how it went."""
        before = len(self._reloads())
        self.config.write_text(settings)
        self.process.send_signal(signal.SIGHUP)
        return eventually(lambda: self._reloads()[before:])[0]

    def _reloads(self):
        return sorted(self.events("reloaded") + self.events("reload_failed"), key=lambda line: line["time"])

    def family(self):
        return children(self.process.pid, recursive=True)

    def workers(self):
        return grandchildren(self.process.pid)

    def is_whole(self):
        health = self.ask("GET", "/healthz")
        return health["workers"] == health["workers_wanted"] == len(self.workers())
