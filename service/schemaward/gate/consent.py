"""Decides on a call that breaks a rule or needs a person's yes. A yes is for one exact call, once."""

import hashlib
import json
import secrets
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

from schemaward_inspect.hidden import escaped
from schemaward_worker.protocol.frames import ArgumentRule, Ruled

from ..api import replies
from ..api.answers import Decision, Verdict
from ..api.calls import Call, Label, party_of
from ..config.policy import Policy
from ..store.database import StateError
from .decisions import Decisions

if TYPE_CHECKING:
    from .store_records import Records

LASTS_S = 600
FIELD = "allow"
_KIND, _MOST_IN_MEMORY, _LONGEST_NAME = "confirmation", 16_384, 200
_SCHEMA = {"type": "object", "properties": {FIELD: {"type": "boolean", "title": "Run this call"}}, "required": [FIELD]}
_WHY_NOT = {
    "no": "the user declined it. Do not try it again in another way",
    "timeout": "the user did not confirm it in time",
    "no_forms": "it needs the user's yes, and this host cannot show a form to ask for that",
}


class Confirmations:
    """With a store, any replica can take one. Its value is only ever kept hashed."""

    def __init__(self, decisions: Decisions, records: "Records | None") -> None:
        self._decisions, self._records = decisions, records
        self._in_memory: dict[bytes, float] = {}

    async def decide(
        self, call: Call, policy: Policy, digest: str | None, ruled: Ruled
    ) -> tuple[Decision | None, dict[str, object]]:
        """None if a person has said yes. With it come the facts for the audit."""
        broken = [policy.rules.argument_rules[each] for each in ruled.broken]
        facts: dict[str, object] = {"rules": [each.name for each in broken] or ["confirm"], "answer": None}
        if refusing := [each for each in broken if not each.asks]:
            lines = "".join(f"\n- {each.words}." for each in refusing)
            return self._refusal(call, "denied", digest, f"the user's rules do not allow it.{lines}"), facts
        if ruled.display is None or len(call.tool or "") > _LONGEST_NAME:
            why = "it needs the user's yes, and its arguments are too long to show. Send less in one call."
            return self._refusal(call, "denied", digest, why), facts
        facts["arguments_sha256"] = hashlib.sha256(ruled.display.encode()).hexdigest()
        asker = call.asker
        view = "@" if Label.of(call.label).is_gateways else asker.named_view
        binding = json.dumps([party_of(call.server, call.caller), view, call.tool, digest, facts["arguments_sha256"]])
        is_live = asker.confirmed is not None and await self._take(_key(asker.confirmed, binding))
        if asker.answer != "yes":
            return self._refusal(call, "denied", digest, f"{_WHY_NOT[asker.answer]}."), facts | {"answer": asker.answer}
        if is_live:
            return None, facts | {"answer": "yes"}
        await self._keep(call, _key(confirmation := secrets.token_urlsafe(24), binding))
        form = {"message": _message(call, broken, ruled.display), "requestedSchema": _SCHEMA}
        return self._refusal(
            call, "unconfirmed", digest, "it needs the user's yes.", form=form, confirmation=confirmation
        ), facts

    def _refusal(self, call: Call, verdict: Verdict, digest: str | None, why: str, **more: Any) -> Decision:
        reply = replies.error_result(f"The tool did not run: {why}")
        return self._decisions.recorded(
            call, Decision(False, verdict, self._decisions.new_id(), digest, [], [], reply=reply, **more)
        )

    async def _keep(self, call: Call, key: bytes) -> None:
        if self._records:
            with suppress(StateError):
                return await self._records.put(_KIND, key, b"1", party_of(call.server, call.caller), LASTS_S)
        self._in_memory[key] = monotonic() + LASTS_S
        if len(self._in_memory) > _MOST_IN_MEMORY:
            del self._in_memory[next(iter(self._in_memory))]
        return None

    async def _take(self, key: bytes) -> bool:
        if key in self._in_memory:
            return self._in_memory.pop(key) > monotonic()
        with suppress(StateError):
            return self._records is not None and await self._records.delete(_KIND, key)
        return False


def _key(confirmation: str, binding: str) -> bytes:
    return hashlib.sha256(json.dumps([confirmation, binding]).encode()).digest()


def _message(call: Call, broken: list[ArgumentRule], display: str) -> str:
    """No line of JSON can end the block, in a host that reads Markdown."""
    tool = escaped(json.dumps(call.tool, ensure_ascii=False))
    why = "".join(f"\nIt is outside your rule: {each.words}." for each in broken)
    return f"Schemaward asks: run this call?\n```\nserver: {call.server}\ntool: {tool}\narguments: {display}\n```{why}"
