"""Runs an agent beside the mock model, where loopback is the only network, with its memory and CPU time capped.

A line of input has a run's provider, the calls for the model to make, and the CPU seconds that the agent may spend on
it. A line of output has how the run ended, the tools that reached the model, and what it was told of its calls.
"""

import json
import math
import resource
import subprocess
import sys

import psutil

from tests.frameworks.environments import HERE, INTERPRETERS
from tests.support.model import Model, offered, results

_MEMORY_BYTES = 3 << 30


def cap(agent, kind, most):
    resource.prlimit(agent.pid, kind, (most, resource.RLIM_INFINITY))


def main(name, *server):
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    script = HERE / ("agent.mjs" if name == "ai-sdk" else "agent.py")
    with Model() as model:
        command = [INTERPRETERS[name], script, name, model.url, *server]
        agent = psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for kind, most in ((resource.RLIMIT_DATA, _MEMORY_BYTES), (resource.RLIMIT_CORE, 0)):
            cap(agent, kind, most)
        assert agent.stdout.readline(), "the agent did not start"
        for provider, model.calls, cpu_s in map(json.loads, sys.stdin):
            model.turns = []
            cap(agent, resource.RLIMIT_CPU, math.ceil(sum(agent.cpu_times()[:2]) + cpu_s))
            print(provider, file=agent.stdin, flush=True)
            if not (line := agent.stdout.readline()):
                return
            last = model.turns[-1] if model.turns else {}
            print(json.dumps(json.loads(line) | {"offered": offered(last), "results": results(last)}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
