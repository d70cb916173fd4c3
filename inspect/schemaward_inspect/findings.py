"""The codes of findings, warnings and advice, and the one place that words them."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from .text import Step, pointer

FindingCode = Literal[
    "external_ref",
    "schema_id",
    "dynamic_ref",
    "unresolved_ref",
    "ref_cycle",
    "unsupported_dialect",
    "invalid_schema",
    "invalid_pattern",
    "too_large",
    "too_deep",
    "too_many_subschemas",
    "too_costly",
    "invalid_tool",
    "duplicate_name",
    "invalid_header",
    "hidden_text",
    "not_approved",
    "timeout",
    "crash",
    "engine_error",
]
WarningCode = Literal["unusual_name", "nullable", "ref_in_data", "ignored_keyword", "unmatched_rule"]
AdviceCode = Literal["slow_pattern", "foreign_pattern", "shown_relaxed", "shown_mended", "not_shown", "not_portable"]
Code = FindingCode | WarningCode | AdviceCode
QUARANTINE_CODES: tuple[FindingCode, ...] = ("timeout", "crash", "engine_error")
MOST_FINDINGS = 20


class Finding(Struct, frozen=True):
    """Why a tool or schema is refused or, among `warnings` and `advice`, what its author may want to know."""

    code: str  # a later service may send codes that this version does not know
    pointer: str
    message: str


def _over(subject: str, unit: str, setting: str, mend: str) -> str:
    return f"{subject} {{measured}} {unit}, over the limit of {{limit}}; {mend}, or raise limits.{setting}"


_WORDING: dict[str, tuple[Code, str]] = {
    "external_ref": (
        "external_ref",
        '{ref} points outside this schema and is never fetched; copy its target into $defs and use "#/$defs/NAME"',
    ),
    "ref_by_id": (
        "external_ref",
        '{ref} names an {keyword} of this schema, and only pointers are followed; write it like "#/$defs/NAME"',
    ),
    "schema_id": (
        "schema_id",
        '{keyword} changes how references resolve; remove it, or have the operator set schema_ids = "ignore"',
    ),
    "id_in_use": (
        "schema_id",
        "{keyword} cannot be dropped, since a reference's meaning depends on it; "
        "remove it and write references as pointers from the root",
    ),
    "dynamic_ref": ("dynamic_ref", "{keyword} is resolved only while validating; use a plain $ref and $defs"),
    "unresolved_ref": ("unresolved_ref", "{ref} leads to no schema; add the definition or correct the reference"),
    "ambiguous_anchor": ("unresolved_ref", "{ref} names an $anchor that is declared twice; rename one of them"),
    "ref_cycle": (
        "ref_cycle",
        "this reference leads back to itself on the same value; recurse only under a keyword like properties or items",
    ),
    "unknown_dialect": (
        "unsupported_dialect",
        "{uri} is not a supported dialect; name 2020-12, 2019-09, draft 7, 6 or 4, or leave $schema out for 2020-12",
    ),
    "mixed_dialects": ("unsupported_dialect", "{uri} differs from the root's dialect ({dialect}); remove it here"),
    "not_a_schema": ("invalid_schema", "a schema is an object or a boolean, not {got}; write it as an object"),
    "ref_type": ("invalid_schema", '$ref is {got}; write it as a string like "#/$defs/NAME"'),
    "metaschema": ("invalid_schema", "not valid in JSON Schema {dialect}: {fault}{hint}"),
    "invalid_pattern": ("invalid_pattern", "{pattern} is not an ECMA-262 pattern ({reason}); use JavaScript's syntax"),
    "schema_bytes": ("too_large", _over("the schema is", "bytes", "schema_bytes", "shorten it")),
    "pattern_length": ("too_large", _over("the pattern is", "characters", "pattern_length", "shorten it")),
    "schema_depth": ("too_deep", _over("sub-schemas nest", "deep", "schema_depth", "flatten them")),
    "nesting": (
        "too_deep",
        _over("the JSON nests", "deep", "schema_depth (it allows twice that, plus 64)", "flatten it"),
    ),
    "unreadably_deep": ("too_deep", "the JSON nests too deep to be read, far over limits.schema_depth; flatten it"),
    "subschemas": ("too_many_subschemas", _over("the schema has", "sub-schemas", "subschemas", "share them in $defs")),
    "cost": (
        "too_costly",
        _over("one path into a value can take", "evaluations", "cost", "repeat fewer references under combinators"),
    ),
    "unreadable_tool": ("invalid_tool", "the definition cannot be read: {reason}"),
    "member_type": ("invalid_tool", "{member} must be {expected}"),
    "name_controls": ("invalid_tool", "the name holds a control character; remove it"),
    "ambiguous_key": ("invalid_tool", "{reason}"),
    "duplicate_name": ("duplicate_name", "the listing has different tools under this name; give each its own"),
    "reserved_name": ("duplicate_name", "names that begin schemaward_notice are Schemaward's own; choose another"),
    "hidden_text": (
        "hidden_text",
        "invisible characters, such as {first}, could spell text that a model reads and no person sees; remove them",
    ),
    "header_token": ("invalid_header", "{header} is not an HTTP token; use letters, digits and hyphens"),
    "header_twice": ("invalid_header", "{header} is used twice, ignoring case; give each property its own header"),
    "header_type": ("invalid_header", 'x-mcp-header needs "type" to be "string", "integer" or "boolean"; set one'),
    "header_place": ("invalid_header", "move x-mcp-header to a property reached through properties alone"),
    "blocked": ("not_approved", "the operator has blocked this tool; remove its blocked setting to allow it"),
    "pinned": ("not_approved", "the definition is not the pinned {pin}; review it, then update the digest setting"),
    "unapproved": (
        "not_approved",
        "this definition awaits the operator's approval; see it with `schemaward review {server}`",
    ),
    "no_manifest": ("not_approved", "the skill gives no digests of its files, so nothing of it can be approved"),
    "other_file": ("not_approved", "this file is not one of an approved skill's manifest, by its address and digest"),
    "no_schema_file": ("not_approved", "the server's schema_dir has no file for this tool; add one to allow it"),
    "awaits_inspection": ("not_approved", "the tool has yet to be inspected under the settings in force; ask again"),
    "other_definition": ("not_approved", "the tool is not the definition with the given digest; list the tools again"),
    "timeout": (
        "timeout",
        "a worker overran its budget of {budget_ms} ms (limits.{setting}); "
        "simplify the schema's patterns and combinators, or raise the budget and release the tool",
    ),
    "stalled": ("timeout", "a worker stopped answering for {seconds} s; check the machine, then release the tool"),
    "crash": (
        "crash",
        "a worker died ({how}); simplify the schema, or raise limits.worker_memory_bytes and release the tool",
    ),
    "engine_error": (
        "engine_error",
        "the engine raised {error}; simplify the schema, or release the tool to try again",
    ),
    "unusual_name": ("unusual_name", "some hosts take only 1 to 128 of A-Z, a-z, 0-9, _, - and . in a name"),
    "nullable": ("nullable", 'nullable is OpenAPI, which standard validators ignore; add "null" to type instead'),
    "ref_in_data": (
        "ref_in_data",
        "this data is shaped like an external reference, which a careless validator fetches",
    ),
    "ignored_keyword": ("ignored_keyword", "{keyword} has no effect in JSON Schema {dialect}; check $schema"),
    "unmatched_rule": ("unmatched_rule", "{rule} is about {argument}, which is not declared; check its spelling"),
    "slow_pattern": (
        "slow_pattern",
        "{pattern} may hang a backtracking validator; a safe one starts with ^ and matches each character in one way",
    ),
    "foreign_pattern": (
        "foreign_pattern",
        "{syntax} is another language's syntax; it is read as meant here, but a JavaScript validator will not do so",
    ),
    "shown_relaxed": (
        "shown_relaxed",
        "a stock validator could hang or fail on this, so a host is not shown it as a rule; it is still enforced",
    ),
    "shown_without_output": (
        "shown_relaxed",
        "an SDK cannot compile draft 4 or a schema this large, so a host is not shown it; it is still enforced",
    ),
    "shown_cut_short": (
        "shown_relaxed",
        "a framework that inlines these references could hang, so a host is shown them cut short; "
        "they are still enforced",
    ),
    "shown_crowded": (
        "shown_relaxed",
        "the whole list is too large with its references inlined, so a host is shown these cut short; "
        "they are still enforced",
    ),
    "not_portable": (
        "not_portable",
        'some frameworks or model providers refuse a whole list over {what}; shown_schemas = "portable" rewrites it',
    ),
    "shown_mended": (
        "shown_mended",
        "an SDK would drop the whole listing over this member, so a host is shown it mended",
    ),
    "lone_surrogate": ("not_shown", "an SDK cannot read the lone surrogate in this tool's name or rules; remove it"),
    "needs_tasks": (
        "not_shown",
        "the tool runs only as a task of 2025-11-25, which the proxy withholds; allow plain calls",
    ),
}


def finding(reason: str, at: Iterable[Step] = (), /, **facts: object) -> Finding:
    """Word one finding. Any text from outside in `facts` has already been through `shown` or `quoted`."""
    code, template = _WORDING[reason]
    return Finding(code, pointer(at), template.format(**facts))
