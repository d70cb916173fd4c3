"""Fuzzes one reader of untrusted bytes, guided by coverage. Further arguments go to libFuzzer.

python -m tests.fuzz inspector -max_total_time=300
"""

import argparse
import json
import sys
import tempfile
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["schemaward", "schemaward_inspect", "schemaward_worker"]):
    from schemaward.protocol.messages import Message, reading
    from schemaward.relay import session  # noqa: F401
    from schemaward_inspect.dialects import CONSTRAINT_KEYWORDS
    from schemaward_inspect.limits import SchemaLimits
    from schemaward_inspect.schema import Reading
    from schemaward_inspect.shapes import levels
    from schemaward_worker.engines.validators import Validator
    from schemaward_worker.jsontext.scanning import finish
    from schemaward_worker.process.loop import Worker
    from schemaward_worker.protocol import frames
    from schemaward_worker.protocol.budget import Budget

from tests.support.relay import Bench
from tests.support.schemas import DIALECTS, FIELD_CASES
from tests.support.server_lines import survives

# Instrumented code is slow, and an overrun would end the fuzzer itself.
BUDGET = Budget(60_000, 0, 60_000, 60_000)
WORKER = Worker(1 << 30)
_WORDS = [*sorted(CONSTRAINT_KEYWORDS), "$ref", "$defs", "definitions", "$id", "$anchor", "$schema", "x-mcp-header"]
_TARGETS = ["#", "#a", "#/$defs/a", "#/properties/a", "#/allOf/0", "#/const", "#/enum/0", "#/properties", "#/not"]
_ATOMS = [*DIALECTS.values(), *_TARGETS, *({"$ref": each} for each in _TARGETS), {}, [], "a", "string", "\ud800"]
_ATOMS += [None, True, False, 0, -1, 1.5, 1e308, 10**400]


def inspector(data):
    """Any bytes get findings or plans that compile, and the reply can be sent."""
    for strict in (False, True):
        rules = frames.Rules(SchemaLimits(), Reading(strict, assert_formats=strict), close_arguments=strict)
        reply = WORKER.do(frames.InspectTool(data, BUDGET, rules), None)
        assert type(reply) is frames.Inspected, reply
        assert frames.ReplyReader().feed(frames.pack(reply, 0)) == [reply]
        assert bool(reply.findings) != bool(reply.input_plan)
        for plan in filter(None, (reply.input_plan, reply.output_plan)):
            Validator(plan)


def frame_reader(data):
    """Any bytes give the same replies, or FrameError, wherever they are cut."""

    def read(*parts):
        reader = frames.ReplyReader()
        with suppress(frames.FrameError):
            return repr([reply for part in parts for reply in reader.feed(part)])

    for framed in (data, frames.HEADER.pack(len(data), 0, False) + data):
        cut = sum(data) % (len(framed) + 1)
        assert read(framed) == read(framed[:cut], framed[cut:])


def proxy_line(data):
    """Any line is refused, or routed by the id and method that a JSON decoder sees."""
    if isinstance(message := finish(reading(data, from_server=False)), Message):
        with suppress(RecursionError):
            decoded = json.loads(message.members.text, parse_int=lambda text: int(text) if len(text) < 4000 else 0)
            assert (message.id, message.method) == (decoded.get("id"), decoded.get("method", ""))


def server_lines(data):
    """Whatever a server sends, its session goes on, and no request is answered twice."""
    with Bench() as bench:
        survives(bench, data.split(b"\n")[:4])


def _mutate_tool(data, most, seed):
    """Changed bytes are seldom JSON, so most changes graft a keyword or a part onto some container."""
    random = Random(seed)
    with suppress(ValueError, RecursionError, IndexError):
        tool = json.loads(data)
        parts = [part for level in levels(tool) for part in level]
        host, graft = random.choice(parts[1:]), deepcopy(random.choice(random.choice([parts, _WORDS, _ATOMS])))
        if isinstance(host, list):
            host.append(graft)
        elif random.random() < 0.2:
            del host[random.choice(list(host))]
        else:
            host[random.choice(_WORDS)] = random.choice([graft, graft, [graft], {"a": graft}])
        if random.random() < 0.9 and len(grafted := json.dumps(tool).encode()) <= most:
            return grafted
    return atheris.Mutate(data, most)


def _seeds():
    tools = [each for case in FIELD_CASES for each in case["tools"]]
    fault = frames.Violation("/a", "type", "m")
    replies = [frames.Valid("fast"), frames.Invalid("fast", [fault]), frames.Inspected([]), frames.Listing([], b"")]
    lines = [{"id": 1, "method": "tools/call", "params": {"name": "t", "arguments": {}}}, {"id": "a", "result": {}}]
    form = {"method": "elicitation/create", "params": {"requestedSchema": {}}}
    from_server = [{"id": 1, "result": {"inputRequests": {"k": form}, "requestState": "s"}}, {"id": 1} | form]
    from_server += [{"method": "notifications/cancelled", "params": {"requestId": 2}}, {"id": 3, "error": {"code": 1}}]
    return {
        inspector: [json.dumps(each).encode() for each in tools],
        frame_reader: [frames.encode(each) for each in replies],
        proxy_line: [json.dumps(each).encode() for each in lines],
        server_lines: [json.dumps({"jsonrpc": "2.0"} | each).encode() for each in from_server],
    }


def main():
    seeds = _seeds()
    targets = {target.__name__: target for target in seeds}
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("target", choices=targets)
    target = targets[parser.parse_args(sys.argv[1:2]).target]
    # libFuzzer exits without unwinding, so the corpus is left in the temporary folder.
    corpus = Path(tempfile.mkdtemp(prefix="schemaward-fuzz-"))
    for number, seed in enumerate(seeds[target]):
        (corpus / str(number)).write_bytes(seed)
    (corpus / "words").write_text("".join(f'"\\"{word}\\""\n' for word in _WORDS))
    flags = [f"-dict={corpus / 'words'}", "-max_len=4096", *sys.argv[2:], str(corpus)]
    atheris.Setup([sys.argv[0], *flags], target, **({"custom_mutator": _mutate_tool} if target is inspector else {}))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
