"""Tells a model, in a schema's description, of what a host is not shown as a rule."""

from typing import Any

from ..canonical import compact
from ..dialects import Dialect

_LONGEST = 1000


def as_prose(lead: str, keywords: dict[str, Any]) -> str:
    text = compact(keywords).decode()
    return f"{lead}: {text[:_LONGEST]}{'...' * (len(text) > _LONGEST)}" if keywords else ""


def rules_as_prose(keywords: dict[str, Any], dialect: Dialect) -> str:
    """Only those that are enforced."""
    enforced = {*dialect.applicators, *dialect.assertions, "$ref"}
    return as_prose(
        "Must also satisfy this JSON Schema", {key: held for key, held in keywords.items() if key in enforced}
    )


def add_prose(schema: dict[str, Any], prose: str) -> None:
    if prose:
        schema["description"] = f"{schema.get('description', '')} {prose}".lstrip()
