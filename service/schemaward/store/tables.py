"""The tables, in types that both kinds of store take. No key holds a name, which may be megabytes long."""

import secrets

from .approvals import with_likeness
from .database import FORMAT, Transaction

_FORMAT_2 = """
CREATE TABLE store (
    format INT NOT NULL, identity TEXT NOT NULL, revision BIGINT NOT NULL,
    swept_at FLOAT NOT NULL, record_count BIGINT NOT NULL, record_bytes BIGINT NOT NULL
);
CREATE TABLE topics (topic TEXT PRIMARY KEY, revision BIGINT NOT NULL);
CREATE TABLE first_used (server TEXT, kind TEXT, listed_at FLOAT NOT NULL, PRIMARY KEY (server, kind));
CREATE TABLE texts (server TEXT, digest TEXT, text BLOB NOT NULL, PRIMARY KEY (server, digest));
CREATE TABLE seen (
    server TEXT, kind TEXT, digest TEXT, name BLOB NOT NULL, mode TEXT NOT NULL, witnesses TEXT NOT NULL,
    size BIGINT NOT NULL, added BIGINT NOT NULL,
    PRIMARY KEY (server, kind, digest)
);
CREATE TABLE approved (
    server TEXT, kind TEXT, digest TEXT, name BLOB NOT NULL, by_operator INT NOT NULL, absence TEXT NOT NULL,
    PRIMARY KEY (server, kind, digest)
);
CREATE TABLE reviews (
    server TEXT, reviewer TEXT, id TEXT NOT NULL, made_at FLOAT NOT NULL, PRIMARY KEY (server, reviewer)
);
CREATE TABLE reviewed (
    server TEXT NOT NULL, reviewer TEXT NOT NULL, kind TEXT NOT NULL, name BLOB NOT NULL, digest TEXT NOT NULL,
    basis TEXT
);
CREATE INDEX reviewed_by ON reviewed (server, reviewer);
CREATE TABLE history (
    revision BIGINT, place INT, server TEXT NOT NULL, made_at FLOAT NOT NULL, action TEXT NOT NULL,
    kind TEXT NOT NULL, name BLOB NOT NULL, digests TEXT NOT NULL, account TEXT NOT NULL, review TEXT NOT NULL,
    PRIMARY KEY (revision, place)
);
CREATE INDEX history_of ON history (server, revision);
CREATE TABLE quarantines (
    holder TEXT, tool BLOB, constraints BLOB, origin BLOB, since FLOAT, repeats INT,
    code TEXT, pointer TEXT, message TEXT,
    PRIMARY KEY (holder, tool, constraints)
);
CREATE TABLE replicas (replica TEXT PRIMARY KEY, heard_at FLOAT NOT NULL, is_behind INT NOT NULL);
CREATE TABLE listings (
    server TEXT, kind TEXT, replica TEXT, digests TEXT NOT NULL, PRIMARY KEY (server, kind, replica)
);
CREATE TABLE messages (
    revision BIGINT PRIMARY KEY, sent_at FLOAT NOT NULL, sender TEXT NOT NULL, kind TEXT NOT NULL, body BLOB NOT NULL
);
CREATE TABLE records (
    key BLOB PRIMARY KEY, owner TEXT NOT NULL, size BIGINT NOT NULL, expires_at FLOAT NOT NULL, value BLOB NOT NULL
);
CREATE INDEX records_of ON records (owner, expires_at, size, key);
CREATE INDEX records_ending ON records (expires_at, size)
"""


_ADDED_IN_FORMAT_3 = """
ALTER TABLE first_used ADD unkept BIGINT NOT NULL DEFAULT 0;
ALTER TABLE texts ADD form TEXT NOT NULL DEFAULT '';
ALTER TABLE texts ADD gist TEXT NOT NULL DEFAULT '';
ALTER TABLE seen ADD is_gone INT NOT NULL DEFAULT 0;
ALTER TABLE seen ADD is_rejected INT NOT NULL DEFAULT 0;
ALTER TABLE approved ADD succession TEXT NOT NULL DEFAULT '';
CREATE TABLE audiences (
    server TEXT, audience TEXT, noted_at FLOAT NOT NULL, forms TEXT NOT NULL, PRIMARY KEY (server, audience)
);
CREATE INDEX audiences_by_age ON audiences (noted_at)
"""


def format_2(bytes_type: str) -> list[str]:
    """The statements that make an empty store of that format."""
    first_row = f"INSERT INTO store VALUES (2, '{secrets.token_hex(16)}', 0, 0, 0, 0)"
    return [*_FORMAT_2.replace("BLOB", bytes_type).split(";"), first_row]


def upgrade(rows: Transaction) -> None:
    """From format 2. A new store is made this way too, so all have the same tables."""
    for statement in _ADDED_IN_FORMAT_3.split(";"):
        rows.execute(statement)
    for (server,) in list(rows.execute("SELECT DISTINCT server FROM texts")):
        texts = list(rows.execute("SELECT digest, text FROM texts WHERE server = ?", server))
        rows.execute_many(
            "UPDATE texts SET form = ?, gist = ? WHERE server = ? AND digest = ?",
            ((*hashes, server, digest) for digest, (_, hashes) in with_likeness(dict(texts)).items()),
        )
    rows.execute("UPDATE store SET format = ?", FORMAT)
