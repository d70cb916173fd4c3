"""The routes that only the admin socket has."""

import json
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, Any

import msgspec

from schemaward_inspect.text import shown

from ...api.answers import Answer, Verdict
from ...api.calls import Call, server_of
from ...config.accounts import peer_account
from ...config.kinds import SettingsError
from ...gate.gate import Gate
from ...review.assessing import assess
from ...review.entry import as_json
from ...store import reviews, rulings
from ...store.database import StateError
from .dispatch import Asked, Handlers


class _Forgetting(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    by: str = ""


class _Ruling(_Forgetting, kw_only=True):
    seen: str
    # An empty list must not read as "all".
    tools: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None


def administering(gate: Gate) -> Handlers:
    if (store := gate.store_sync) is None:
        raise SettingsError("--admin-socket: needs a state_dir or state_url_env in the settings")

    async def review(server: str, _: Asked) -> dict[str, Any]:
        found, policies = await store.aside.run(reviews.review, server), gate.availability.policies
        return as_json(found, policies, await assess(found, policies, gate.pool))

    async def rule(ruling: rulings.Ruling, server: str, asked: Asked) -> dict[str, Any]:
        body = msgspec.convert(json.loads(asked.body), _Ruling)
        done = await store.aside.run(rulings.rule, ruling, server, body.tools or (), _who(body, asked), body.seen)
        return {"server": server, ruling: done.titles, "seen": done.seen, "pending": done.waiting}

    async def forget(server: str, asked: Asked) -> dict[str, Any]:
        body = msgspec.convert(json.loads(asked.body or b"{}"), _Forgetting)
        await store.aside.run(rulings.forget, server, _who(body, asked))
        return {"server": server, "forgotten": True}

    async def answer(act: Callable[[str, Asked], Awaitable[dict[str, Any]]], asked: Asked) -> Answer:
        verdict: Verdict
        try:
            # A product's NAMEs are exact: "acme" must not stand for "acme-west".
            if (server := server_of(asked.asker.label)) not in await store.aside.run(reviews.servers, None):
                verdict, reason = "unknown_server", "no server of this name has been recorded"
            else:
                done = await act(server, asked)
                await store.catch_up()  # so that the next listing here has it
                return done
        except reviews.NotReviewedError as error:
            verdict, reason = "unavailable", shown(f"{error} {', '.join(error.titles)}".rstrip(), 2000)
        except StateError as error:
            verdict, reason = "busy", str(error)
        except (ValueError, RecursionError) as error:
            verdict, reason = "malformed", f"the body cannot be read: {shown(str(error), 300)}"
        return gate.decisions.refuse(Call("approval", asked.asker), verdict, reason)

    return {
        "review": partial(answer, review),
        "approve": partial(answer, partial(rule, "approved")),
        "reject": partial(answer, partial(rule, "rejected")),
        "forget_approvals": partial(answer, forget),
    }


def _who(body: _Forgetting, asked: Asked) -> str:
    account = peer_account(asked.connection) or "the admin socket"
    return f"{shown(body.by, 200)} (through {account})" if body.by else account
