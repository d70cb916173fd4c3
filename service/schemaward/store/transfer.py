"""A store's approvals, history and quarantines as one document, which either kind of store can take in."""

import json
from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from schemaward_inspect.text import shown

from ..api.calls import Party
from ..api.errors import SchemawardError
from ..api.names import NAME
from ..config.settings import KINDS, Approval, Covered
from . import approvals, history, quarantines
from .approvals import Absence, Approvals, Approved, Seen, Succession, is_intact
from .database import Database, Transaction, name_bytes, name_text

# Version 1 lacks the members that have defaults.
VERSION = 2
_Name = Annotated[str, Meta(pattern=rf"^{NAME}\Z")]
_Word = Annotated[str, Meta(pattern=r"^[!-~]{1,200}\Z")]
_Time = Annotated[float, Meta(ge=0, lt=1e11)]


class _Part(Struct, forbid_unknown_fields=True):
    pass


class _Approved(_Part):
    kind: Covered
    name: str
    digest: _Word
    by_operator: bool
    absence: Absence
    succession: Succession = ""


class _Seen(_Part):
    kind: Covered
    name: str
    digest: _Word
    mode: Approval
    witnesses: list[_Word]
    is_gone: bool = False
    is_rejected: bool = False


class _Server(_Part):
    """`texts` has each definition by its digest, as JSON text."""

    first_used: dict[Covered, _Time]
    approved: list[_Approved]
    seen: list[_Seen]
    texts: dict[_Word, str]
    unkept: Annotated[int, Meta(ge=0, lt=1 << 62)] = 0
    audiences: dict[_Word, list[_Word]] = {}


class _Event(_Part):
    server: _Name
    time: _Time
    action: history.Action
    kind: Covered
    name: str
    digests: list[_Word]
    account: str
    seen: str


class _Quarantine(_Part):
    server: _Name
    caller: _Word | None
    tool: str
    constraints: bytes
    origin: bytes
    since: _Time
    repeats: Annotated[int, Meta(ge=0, lt=1 << 31)]
    code: _Word
    pointer: str
    message: str


class Export(_Part):
    format: Literal["schemaward-export"]
    version: int
    servers: dict[_Name, _Server]
    history: list[_Event]
    quarantines: list[_Quarantine]


def export(database: Database) -> str:
    with database.transaction(writes=False) as rows:
        document = Export(
            "schemaward-export",
            VERSION,
            {name: _exported(rows, name, known) for name, known in approvals.load(rows).items()},
            [_Event(*each[:5], list(each.digests), each.account, each.review) for each in history.load(rows)],
            [
                _Quarantine(at.party.server, at.party.caller, at.tool, at.constraints, *each)
                for at, each in quarantines.load(rows).items()
            ],
        )
    if damaged := _damaged(document):
        raise database.error(f"it is damaged: {damaged}")
    # msgspec cannot write the lone surrogate that a name may hold.
    return json.dumps(msgspec.to_builtins(document), indent=1)


def parse(text: bytes) -> Export:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SchemawardError(f"not JSON: {shown(str(error), 200)}") from None
    if not isinstance(value, dict) or value.get("format") != "schemaward-export":
        raise SchemawardError("not what `schemaward export` writes")
    if isinstance(version := value.get("version"), int) and version > VERSION:
        raise SchemawardError(f"a newer Schemaward wrote it (version {version}; this one reads {VERSION}); upgrade")
    try:
        document = msgspec.convert(value, Export)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise SchemawardError(f"it is damaged: {shown(str(error), 300)}") from None
    if damaged := _damaged(document):
        raise SchemawardError(f"it is damaged: {damaged}")
    return document


def fill(database: Database, document: Export) -> None:
    """All of it or nothing."""
    with database.transaction(writes=True) as rows:
        if any(rows.first(f"SELECT 1 FROM {each} LIMIT 1") for each in ("first_used", "history", "quarantines")):
            raise database.error("it is not empty; import into a new one, before any service uses it")
        for name, server in document.servers.items():
            _fill_server(rows, name, server)
        history.add(
            rows,
            [
                history.Entry(
                    e.server, e.time, e.action, e.kind, e.name, e.digests, shown(e.account, 500), shown(e.seen)
                )
                for e in document.history
            ],
        )
        quarantines.write(
            rows,
            {
                quarantines.Place(Party(q.server, q.caller), q.tool, q.constraints): quarantines.Stored(
                    q.origin, q.since, q.repeats, q.code, shown(q.pointer, 4000), shown(q.message, 4000)
                )
                for q in document.quarantines
            },
        )


def _exported(rows: Transaction, name: str, known: approvals.Approvals) -> _Server:
    approved = [
        _Approved(kind, each.name, digest, each.by_operator, each.absence, each.succession)
        for kind in KINDS
        for digest, each in sorted(known.approved[kind].items())
    ]
    seen = [
        _Seen(kind, each.name, digest, each.mode, list(each.witnesses), each.is_gone, each.is_rejected)
        for kind in KINDS
        for digest, each in sorted(known.seen[kind].items())
    ]
    wanted = {each.digest for each in approved} | {each.digest for each in seen}
    stored = sorted(rows.execute("SELECT digest, text FROM texts WHERE server = ?", name))
    texts = {digest: name_text(text) for digest, text in stored if digest in wanted}
    listed_to = sorted(rows.execute("SELECT audience, forms FROM audiences WHERE server = ?", name))
    audiences = {audience: forms.split() for audience, forms in listed_to}
    return _Server(dict(sorted(known.first_used.items())), approved, seen, texts, known.unkept, audiences)


def _damaged(document: Export) -> str | None:
    for name, server in document.servers.items():
        wanted = {each.digest for each in server.approved} | {each.digest for each in server.seen}
        if not all(is_intact(digest, name_bytes(server.texts.get(digest, ""))) for digest in wanted):
            return f"a definition of {name}'s is missing, or does not have its digest"
        parts: list[_Approved | _Seen] = [*server.approved, *server.seen]
        if any(each.name != _name_in(each.kind, server.texts[each.digest]) for each in parts):
            return f"a definition of {name}'s is listed under another name than its own"
        if any(len({(each.kind, each.digest) for each in part}) < len(part) for part in (server.approved, server.seen)):
            return f"a definition of {name}'s is listed twice"
    return None


def _name_in(kind: Covered, text: str) -> object:
    if kind == "instructions":
        return kind
    definition = json.loads(text)
    return definition.get("uri" if kind == "skills" else "name") if isinstance(definition, dict) else None


def _fill_server(rows: Transaction, name: str, server: _Server) -> None:
    texts: Mapping[str, bytes] = {digest: name_bytes(text) for digest, text in server.texts.items()}
    known = Approvals(server.first_used, unkept=server.unkept)
    for a in server.approved:
        known.approved[a.kind][a.digest] = Approved(a.name, a.by_operator, a.absence, a.succession)
    for s in server.seen:
        size = len(texts[s.digest])
        known.seen[s.kind][s.digest] = Seen(s.name, s.mode, tuple(s.witnesses), size, 0, s.is_gone, s.is_rejected)
    approvals.save(rows, name, Approvals(), known, approvals.with_likeness(texts))
    rows.execute_many(
        "INSERT INTO audiences VALUES (?, ?, ?, ?)",
        ((name, audience, rows.now, " ".join(forms)) for audience, forms in server.audiences.items()),
    )
