"""Runs a case on a stock validator, in a process of its own under a time and a memory cap."""

import json
import resource
import select
import shutil
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
_MEMORY_MIB = 2048
_COMPILERS = {
    "jsonschema": lambda library, schema: library.Draft202012Validator(schema).validate,
    "fastjsonschema": lambda library, schema: library.compile(schema),
    "jsonschema_rs": lambda library, schema: library.validator_for(schema, offline=True).validate,
}


def commands():
    found = {name: [sys.executable, "-m", "bench.peers", name] for name in _COMPILERS}
    if shutil.which("node") and (HERE / "node_modules/ajv").exists():
        found["ajv"] = ["node", f"--max-old-space-size={_MEMORY_MIB}", HERE / "ajv.js"]
    return found


def run(command, case, cap_s):
    """The time covers compiling and validating, and not the start of the process."""
    from .memory import Peak

    pipe = subprocess.PIPE
    with subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=HERE.parent) as peer:
        unsent = memoryview(json.dumps([case.schema, case.value]).encode() + b"\n")
        while unsent:  # a signal can cut a write short
            unsent = unsent[peer.stdin.write(unsent) :]
        peer.stdout.readline()
        began = time.perf_counter()
        with Peak([peer.pid]) as peak:
            in_time = select.select([peer.stdout], [], [], cap_s)[0]
            line = in_time and peer.stdout.readline()
        peer.kill()
    verdict, seconds = json.loads(line) if line else ("crash" if in_time else "cap", time.perf_counter() - began)
    if isinstance(verdict, bool):
        verdict = "right" if case.valid in (verdict, None) else "wrong"
    return {"outcome": verdict, "seconds": seconds, "peak_mb": peak.mb}


def main(name):
    library = import_module(name)
    schema, value = json.loads(input())
    resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_MIB << 20,) * 2)
    print(flush=True)
    began, check = time.perf_counter(), None
    try:
        check = _COMPILERS[name](library, schema)
        check(value)
        verdict = True
    except Exception as error:
        is_verdict = check and type(error).__name__ in ("ValidationError", "JsonSchemaValueException")
        verdict = False if is_verdict else "error"
    print(json.dumps([verdict, time.perf_counter() - began]), flush=True)
    input()  # stay until the peak has been read


if __name__ == "__main__":
    main(sys.argv[1])
