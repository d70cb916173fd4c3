"""What MCP asks of a tool definition, beyond its schemas being sound."""

import re
from collections.abc import Iterable
from typing import Any

from .findings import MOST_FINDINGS, Finding, finding
from .graph import Graph, Node
from .keys import ProtocolKeys
from .text import quoted

_KEYS = ProtocolKeys("name", "title", "description", "inputSchema", "outputSchema", "annotations", "execution", "_meta")
# An SDK that meets one of these with the wrong type drops the whole listing.
_OPTIONAL = (
    ("title", str, "a string"),
    ("description", str, "a string"),
    ("annotations", dict, "an object"),
    ("_meta", dict, "an object"),
    ("icons", list, "an array"),
)
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_USUAL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
# Hosts turn other marks in a name into underscores.
_is_reserved = re.compile(r"schemaward[\W_]notice", re.IGNORECASE).match
HEADER = "x-mcp-header"


def shape_findings(tool: Any) -> list[Finding]:
    if type(tool) is not dict:
        return [finding("member_type", member="a tool", expected="an object")]
    found = []
    if reason := _KEYS.ambiguity(tool):
        found.append(finding("ambiguous_key", reason=reason))
    name = tool.get("name")
    if type(name) is not str or not name:
        found.append(finding("member_type", ["name"], member="name", expected="a string that is not empty"))
    elif _CONTROL.search(name):
        found.append(finding("name_controls", ["name"]))
    elif _is_reserved(name):
        found.append(finding("reserved_name", ["name"]))
    schema = tool.get("inputSchema")
    if type(schema) is not dict or schema.get("type") != "object":
        expected = 'an object with "type": "object"'
        found.append(finding("member_type", ["inputSchema"], member="inputSchema", expected=expected))
    for member, kind, expected in _OPTIONAL:
        if tool.get(member) is not None and type(tool[member]) is not kind:
            found.append(finding("member_type", [member], member=member, expected=expected))
    return found


def name_warnings(name: str) -> list[Finding]:
    return [] if _USUAL_NAME.fullmatch(name) else [finding("unusual_name", ["name"])]


def contested_names(tools: Iterable[tuple[str | None, object]]) -> set[str]:
    """The names that stand for more than one definition, among pairs of a name and a definition's identity."""
    first: dict[str, object] = {}
    return {name for name, identity in tools if name is not None and first.setdefault(name, identity) != identity}


def header_findings(graph: Graph) -> list[Finding]:
    """Check each `x-mcp-header` in an input schema: hosts copy these arguments into HTTP headers."""
    found: list[Finding] = []
    taken: set[str] = set()
    for node in graph.nodes:
        if type(node.raw) is dict and HEADER in node.raw and len(found) < MOST_FINDINGS:
            header = node.raw[HEADER]
            if reason := _header_fault(node, header, taken):
                found.append(finding(reason, [*node.path(), HEADER], header=quoted(header)))
    return found


def mirrored_arguments(schema: Any) -> list[tuple[str, list[str]]]:
    """Each header name in a server's own input schema, with the path of the argument that it mirrors."""
    found: dict[str, tuple[str, list[str]]] = {}
    places: list[tuple[Any, list[str]]] = [(schema, [])]
    for each, path in places:
        if type(each) is dict:
            if path and type(header := each.get(HEADER)) is str and _TOKEN.fullmatch(header):
                found.setdefault(header.lower(), (header, path))
            if type(properties := each.get("properties")) is dict:
                places += ((inner, [*path, name]) for name, inner in properties.items())
    return list(found.values())


def _header_fault(node: Node, header: Any, taken: set[str]) -> str | None:
    if type(header) is not str or not _TOKEN.fullmatch(header):
        return "header_token"
    below_root = [each for each in node.lineage() if each.parent]
    if not below_root or any(len(each.steps) != 2 or each.steps[0] != "properties" for each in below_root):
        return "header_place"
    if node.raw.get("type") not in ("string", "integer", "boolean"):
        return "header_type"
    if header.lower() in taken:
        return "header_twice"
    taken.add(header.lower())
    return None
