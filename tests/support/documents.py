"""A web server in this process that answers each path as it is told to, for metadata that no real program here has."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()))
        self.server.asked.append((self.path, form, self.headers))
        answer = self.server.at.get(self.path, (404, {}))
        status, document = answer if isinstance(answer, tuple) else (200, answer)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    do_POST = do_GET


class Documents(ThreadingHTTPServer):
    """`at` maps a path to its JSON, or to a status and JSON. `asked` has each request's path, form and headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.at, self.asked = f"http://127.0.0.1:{self.server_port}", {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
