"""Holds one request to its server's rules of access, before any session is touched or begun for it."""

from time import time

from msgspec.structs import replace

from ...access.denials import DeniedError
from ...access.guard import Guard
from ...access.on_behalf import OnBehalf
from ...api.answers import Decision
from ...api.calls import Asker, Call, bearer_token
from ...gate.gate import Gate
from ...protocol.headers import name_in
from ...protocol.messages import Message
from .exchange import Exchange
from .trail import facts_of


async def refusal_of_token(gate: Gate, name: str, exchange: Exchange, *, is_in_query: bool) -> Decision | None:
    """Unless it is refused, the exchange now has its caller."""
    guard, token, facts = gate.access.guards[name], _token_of(exchange), facts_of(exchange)
    try:
        if is_in_query:
            raise DeniedError("token_in_query")
        caller = guard.known(token) or await guard.caller_of(token)
    except DeniedError as denial:
        return gate.access.deny(Call("other", Asker(name)), denial, facts)
    exchange.caller = replace(caller, facts=facts)
    return None


async def refusal_of_request(
    gate: Gate, name: str, on_behalf: OnBehalf | None, exchange: Exchange, message: Message | None
) -> Decision | None:
    """The gate asks again for a call. Asking here too starts no server for a caller that may do nothing.

    Unless it is refused, the exchange's caller now has the headers that a remote server is to get.
    """
    if (guard := gate.access.guards.get(name)) is None:
        return None
    caller, tool = exchange.caller, name_in(message) if message and message.method == "tools/call" else None
    try:
        if caller is None or time() >= caller.expires_at:  # a body may be slow to come
            raise DeniedError("expired" if caller else "no_token")
        if tool is None:
            lack = guard.denial_for_server(caller)
        else:
            lack = guard.denial_for_tool(caller, gate.availability.policies.of(name, tool).scopes)
        if lack:
            raise lack
        if on_behalf:
            exchange.caller = replace(caller, headers=await on_behalf.headers_for(caller, _token_of(exchange)))
    except DeniedError as denial:
        return gate.access.deny(
            Call("other" if tool is None else "arguments", Asker(name, caller=caller), tool), denial
        )
    return None


async def is_still_admitted(guard: Guard | None, exchange: Exchange) -> bool:
    """A standing stream outlasts an issuer that is down, but not its token."""
    if guard is None:
        return True
    try:
        await guard.caller_of(_token_of(exchange))
    except DeniedError as denial:
        if denial.verdict != "busy":
            return False
    return exchange.caller is not None and time() < exchange.caller.expires_at


def _token_of(exchange: Exchange) -> str:
    return bearer_token(exchange.headers.get("authorization", "").encode("latin-1")) or ""
