"""Times the latency that the proxy adds to a call, whose arguments and result it both checks."""

import json
import subprocess
from contextlib import ExitStack

from tests.support.home import Home
from tests.support.host import SCRIPTED, write_pages
from tests.support.schemas import COUNTED, tool
from tests.support.service import SCHEMAWARD, Service

from .figures import Figure
from .load import Wire, side_by_side
from .speed import SMALL_CALL
from .workloads import SMALL_SCHEMA, SMALL_VALUE, TOOLS

_CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "small", "arguments": SMALL_VALUE}}
_LINE = json.dumps(_CALL).encode() + b"\n"


def run():
    with Service() as ward, Home() as home, ExitStack() as stack:
        ward.put("s", *TOOLS)
        write_pages(ward.folder, [tool("small", SMALL_SCHEMA, COUNTED)])

        def caller(*front):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            process = stack.enter_context(subprocess.Popen([*front, *SCRIPTED, ward.folder], 0, env=home.env, **pipes))

            def one_call():
                process.stdin.write(_LINE)
                if b"structuredContent" not in process.stdout.read(1 << 16):
                    raise RuntimeError("an honest call was refused")

            return one_call

        wire = Wire(ward.socket)
        works = {
            "socket": lambda: wire.ok(SMALL_CALL),
            "direct": caller(),
            "its own workers": caller(*SCHEMAWARD, "proxy", "--"),
            "`--shared`": caller(*SCHEMAWARD, "proxy", "--shared", "--name", "s", "--"),
            "`--socket`": caller(*SCHEMAWARD, "proxy", "--socket", ward.socket, "--"),
        }
        us = {name: each * 1e6 for name, each in side_by_side("proxy", works, 20, 300).items()}
    return [
        Figure(
            f"Added by the proxy, with {way}",
            "one call through the socket",
            us[way] - us["direct"],
            us["socket"],
            "µs",
            at_most=3,
        )
        for way in ("its own workers", "`--shared`", "`--socket`")
    ]
