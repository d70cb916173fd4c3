"""Times an SDK client's call through `guard`, and the same client's through `proxy --shared`."""

import json
import subprocess
import sys
from contextlib import ExitStack

from tests.support.home import Home
from tests.support.host import SCRIPTED, write_pages
from tests.support.schemas import COUNTED, NODE_22, ROOT, tool
from tests.support.service import SCHEMAWARD

from .figures import Figure
from .load import side_by_side
from .workloads import SMALL_SCHEMA, SMALL_VALUE

_CALLERS = {"Python": [sys.executable, ROOT / "bench/sdk_caller.py"], "Node": [NODE_22, ROOT / "bench/sdk_caller.mjs"]}
# A batch hides the cost of asking for it. The first calls are left out, so that Node has compiled its code.
_BATCH, _WARM_BATCHES = 20, 50


def _microseconds(language, home, rounds):
    with ExitStack() as stack:

        def caller(way, *front):
            command = [*_CALLERS[language], way, str(_BATCH), json.dumps(SMALL_VALUE), *front, *SCRIPTED, home.path]
            env, pipe = home.env | {"PYTHONPATH": ROOT / "guard/python"}, subprocess.PIPE
            process = stack.enter_context(subprocess.Popen(command, 0, env=env, stdin=pipe, stdout=pipe))

            def one_batch():
                process.stdin.write(b"\n")
                if not process.stdout.read(1):
                    raise RuntimeError("an honest call was refused")

            for _ in range(_WARM_BATCHES):
                one_batch()
            return one_batch

        # The proxy starts the shared service, which the guard then finds.
        works = {"proxy": caller("plain", *SCHEMAWARD, "proxy", "--shared", "--name", "s", "--")}
        works["guard"] = caller("guard")
        seconds = side_by_side(f"guard, {language}", works, rounds, 1)
    return [seconds[way] / _BATCH * 1e6 for way in ("guard", "proxy")]


def run(rounds=200):
    with Home() as home:
        write_pages(home.path, [tool("small", SMALL_SCHEMA, COUNTED)])
        return [
            Figure(
                f"An SDK's call through `guard`, in {language}",
                "through `proxy --shared`",
                *_microseconds(language, home, rounds),
                "µs",
                at_most=1,
            )
            for language in _CALLERS
        ]
