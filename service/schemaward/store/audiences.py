"""Which definitions a server has listed to each caller or named view. A definition may hold a tenant's data."""

from collections.abc import Set

from .database import Database, Transaction

_KEPT_S = 400 * 86_400


def note(database: Database, server: str, audience: str, forms: Set[str], approved: Set[str]) -> set[str]:
    """Add these forms, and forget the earlier ones that are not `approved`. Returns all that are kept."""
    found = database.statement("SELECT forms FROM audiences WHERE server = ? AND audience = ?", server, audience)
    kept = {form for (text,) in found for form in text.split() if form in approved} | set(forms)
    database.statement(
        "INSERT INTO audiences VALUES (?, ?, :now, ?) "
        "ON CONFLICT (server, audience) DO UPDATE SET noted_at = excluded.noted_at, forms = excluded.forms",
        *(server, audience, " ".join(sorted(kept))),
    )
    return kept


def sweep(rows: Transaction) -> None:
    rows.execute("DELETE FROM audiences WHERE noted_at < :now - ?", _KEPT_S)
