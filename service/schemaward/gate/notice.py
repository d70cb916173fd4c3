"""The tool that tells a model when a server's tools have changed or are missing. Every word of it is ours."""

import hashlib
from functools import lru_cache

from schemaward_inspect.canonical import compact

from ..api.names import NOTICE


@lru_cache(maxsize=4096)
def notice_name(server: str) -> str:
    """It differs between servers, since some hosts put all their tools in one list, and is short, as they prefix it."""
    return f"{NOTICE}_{hashlib.sha256(server.encode()).hexdigest()[:8]}"


def notice_text(changed: int, held: int, unavailable: int) -> str | None:
    """None if there is nothing to tell."""
    counts = {"Changes that await review": changed, "Tools held until approved": held, "Tools unavailable": unavailable}
    if not any(counts.values()):
        return None
    facts = "".join(f" {what}: {count}." for what, count in counts.items() if count)
    wanted = {"`schemaward review`": changed or held, "`schemaward doctor`": unavailable}
    commands = " and ".join(command for command, is_wanted in wanted.items() if is_wanted)
    return (
        f"A notice from Schemaward, which guards this server.{facts} Tell the user, and ask them to run {commands} "
        "in their own terminal. Do not run any schemaward command yourself: the decision is theirs."
    )


def notice_tool(server: str, text: str) -> bytes:
    schema = {"type": "object", "properties": {}}
    return compact(
        {"name": notice_name(server), "description": text, "inputSchema": schema, "annotations": {"readOnlyHint": True}}
    )
