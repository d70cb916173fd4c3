"""Reads a request line as a call to the gate."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from schemaward_inspect.text import quoted

from ...api.answers import Verdict
from ...api.calls import Asker, Call
from ...api.names import LABEL_RULE, is_label
from ...api.routes import ROUTES, RouteName

_PATHS = {name: re.compile(re.escape(route.path).replace(r"\{server\}", "([^/]*)")) for name, route in ROUTES.items()}
_AUTHORITY = re.compile(r"\Ahttps?://[^/?]*", re.IGNORECASE)
_LONGEST_REMEMBERED = 512
NO_CALL = Call("other", Asker())


class Routed(NamedTuple):
    route: RouteName
    call: Call

    def with_token(self, token: str) -> "Routed":
        call = self.call
        return Routed(self.route, Call(call.topic, call.asker._replace(token=token), call.tool, call.digest))


class Misrouted(NamedTuple):
    call: Call
    verdict: Verdict
    reason: str
    allowed_methods: str = ""


def route(method: bytes, target: bytes, served: frozenset[RouteName]) -> Routed | Misrouted:
    return (_remembered if len(target) < _LONGEST_REMEMBERED else _route)(method, target, served)


def _route(method: bytes, target: bytes, served: frozenset[RouteName]) -> Routed | Misrouted:
    path, _, query = _AUTHORITY.sub("", target.decode(errors="replace")).partition("?")
    matches = {ROUTES[name].method: (name, found) for name in served if (found := _PATHS[name].fullmatch(path))}
    if not matches:
        return Misrouted(NO_CALL, "unknown_route", f"no route {quoted(path)} here")
    if (match := matches.get("GET" if method == b"HEAD" else method.decode())) is None:
        allowed = ", ".join(sorted(matches))
        return Misrouted(NO_CALL, "wrong_method", f"this route takes {allowed}", allowed)
    name, found = match
    label = unquote(found[1]) if found.groups() else ""
    _, _, topic, keys = ROUTES[name]
    if found.groups() and not is_label(label):
        return Misrouted(Call(topic, Asker()), "malformed", LABEL_RULE)
    asker = Asker(label, named_view=label)
    try:
        pairs = parse_qsl(query, keep_blank_values=True, errors="surrogatepass") if keys else []
    except UnicodeDecodeError:
        return Misrouted(Call(topic, asker), "malformed", "the query is not percent-encoded UTF-8")
    given = dict(pairs)
    # A misspelt `digest` would otherwise skip its check in silence.
    if keys and (len(given) != len(pairs) or "tool" not in given or not given.keys() <= {*keys}):
        optional = "".join(f", optionally {key}" for key in keys[1:])
        return Misrouted(Call(topic, asker), "malformed", f"the query takes tool=NAME{optional}, each once")
    return Routed(
        name, Call(topic, asker._replace(confirmed=given.get("confirmed")), given.get("tool"), given.get("digest"))
    )


_remembered = lru_cache(maxsize=4096)(_route)
