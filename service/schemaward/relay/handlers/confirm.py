"""Asks the host's user for a yes to one call: by a request of our own in a session, and by a round from 2026-07-28.

There, the `requestState` that the host holds is ours, with the server's own inside it.
"""

import asyncio
import json
from functools import reduce
from typing import NamedTuple

from schemaward_inspect.canonical import compact
from schemaward_worker.jsontext.outline import Outline, edited, outline, source, string

from ...api.answers import Decision
from ...api.calls import STATELESS, Asker, Consent
from ...gate.consent import FIELD, LASTS_S
from ...protocol.forms import RESULT, keyed
from ...protocol.messages import META, Keys, Params, encoded, envelope, given, inside, short_string
from ..asking import patiently
from ..context import Relay
from ..requests import Lost, RefusalError, Request

_KEY, _MARK = "schemaward_confirm", "schemaward:"
_ASKED, _GOES_ON = "asked", "goes-on"
_ANSWER, _CONTENT = Keys("action", "content"), Keys(FIELD)


class Brought(NamedTuple):
    """What a retry says of an earlier form."""

    confirmed: str | None = None
    answer: Consent = "yes"


def shows_forms(capabilities: Params) -> bool:
    """An empty `elicitation` means forms."""
    modes = source(capabilities.get("elicitation", b""))
    return b'"form"' in modes or b"".join(modes.split()) == b"{}"


def unwrapped(members: Params) -> tuple[Params, Brought]:
    """The call as the server should see it."""
    params = inside(members, "params")
    if not (state := string(params.get("requestState")) or "").startswith(_MARK) or state.count(":") < 3:
        return members, Brought()
    _, stage, confirmed, own = state.split(":", 3)
    members = edited(members, ("params", "requestState"), encoded(own[1:]) if own else None)
    if stage != _ASKED:
        return members, Brought(confirmed)
    answer = keyed(given(params, "inputResponses"), "inputResponses").get(_KEY)
    return edited(members, ("params", "inputResponses"), None), Brought(
        confirmed, _consent(answer)
    ) if answer else Brought()


async def checked(session: Relay, request: Request, members: Params, brought: Brought) -> Decision:
    """The gate's word on the call's arguments, once any question has been answered."""
    params, earlier = inside(members, "params"), request.decision
    asker = session.asker(request.caller)
    if brought.confirmed:
        asker = asker._replace(confirmed=brought.confirmed, answer=brought.answer)
    decision = await _check(session, request, params, asker)
    if decision.form is None:
        return decision
    is_stateless = (request.revision or "") >= STATELESS
    answer: Consent = "no_forms"
    if earlier and earlier.digest == decision.digest and request.was_confirmed:  # its server turned it away unread
        answer = "yes"
    elif is_stateless and shows_forms(inside(inside(params, "_meta"), f"{META}clientCapabilities")):
        asks = {_KEY: {"method": "elicitation/create", "params": decision.form}}
        state = _state(_ASKED, decision.confirmation, params.get("requestState"))
        request.decision = decision
        raise RefusalError(
            compact({"result": {"resultType": "input_required", "inputRequests": asks, "requestState": state}})
        )
    elif not is_stateless and session.host_shows_forms:
        answer = await _ask(session, request, decision)
    request.was_confirmed = answer == "yes"
    return await _check(session, request, params, asker._replace(confirmed=decision.confirmation, answer=answer))


async def wrapped(session: Relay, request: Request, members: Params, response: Params) -> Params:
    """A yes covers the later rounds of its call, so the result that asks for one carries the next confirmation."""
    result = RESULT.read(response.get("result"))
    if short_string(result.get("resultType")) != "input_required":
        return response
    confirmation = None
    if request.was_confirmed:
        following = await _check(session, request, inside(members, "params"), session.asker(request.caller))
        confirmation = (
            following.confirmation if request.decision and following.digest == request.decision.digest else None
        )
    return edited(
        response, ("result", "requestState"), encoded(_state(_GOES_ON, confirmation, result.get("requestState")))
    )


def attributed(session: Relay, members: Params, place: tuple[str, ...]) -> Params:
    """Where we may ask too, a server's question says whose it is."""
    if not session.gate.may_ask(session.asker().label):
        return members
    opening = json.dumps(f"The server {session.account.party.server} asks (this is not Schemaward's question): ")
    message = source(reduce(inside, place, members).get("message", b""))
    return edited(members, (*place, "message"), opening.encode()[:-1] + (message[1:] if message[:1] == b'"' else b'"'))


async def _check(session: Relay, request: Request, params: Params, asker: Asker) -> Decision:
    arguments, digest = source(params.get("arguments", b"")), session.tools.digests.get(request.name)
    return await patiently(session.gate.check_arguments, asker, request.name or "", arguments, digest)


async def _ask(session: Relay, request: Request, decision: Decision) -> Consent:
    own = Request(None, "elicitation/create", request.stream)
    session.host.inbox.end(request)
    try:
        async with asyncio.timeout(LASTS_S - 1):
            response = await session.server.ask(
                own, envelope(method=encoded(own.method), params=compact(decision.form))
            )
    except TimeoutError:
        return "timeout"
    finally:
        if session.door.on_settled:
            session.door.on_settled(own)
    return "no_forms" if isinstance(response, Lost) or response.result is None else _consent(response.result)


def _consent(answer: Outline) -> Consent:
    text = source(answer)
    members = _ANSWER.read(outline(text, {"content": {}}) if len(text) < 1 << 16 else None)
    is_yes = string(members.get("action")) == "accept" and _CONTENT.read(members.get("content")).get(FIELD) == b"true"
    return "yes" if is_yes else "no"


def _state(stage: str, confirmation: str | None, own: Outline | None) -> str:
    text = string(own)
    return f"{_MARK}{stage}:{confirmation or ''}:{'' if text is None else '=' + text}"
