"""Reads a request line as a call to the gate."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from schemaward_inspect.text import quoted

from ...api.answers import Verdict
from ...api.calls import ALL_ROUTES, Call, RouteName
from ...api.names import LABEL_RULE, is_label

_PATHS = {
    name: re.compile(re.escape(route.path).replace(r"\{server\}", "([^/]*)")) for name, route in ALL_ROUTES.items()
}
_AUTHORITY = re.compile(r"\Ahttps?://[^/?]*", re.IGNORECASE)
_LONGEST_REMEMBERED = 512
NO_CALL = Call("other")


class Misrouted(NamedTuple):
    call: Call
    verdict: Verdict
    reason: str
    allowed_methods: str = ""


def route(method: bytes, target: bytes, served: frozenset[RouteName]) -> Call | Misrouted:
    return (_remembered if len(target) < _LONGEST_REMEMBERED else _route)(method, target, served)


def _route(method: bytes, target: bytes, served: frozenset[RouteName]) -> Call | Misrouted:
    path, _, query = _AUTHORITY.sub("", target.decode(errors="replace")).partition("?")
    matches = {ALL_ROUTES[name].method: (name, found) for name in served if (found := _PATHS[name].fullmatch(path))}
    if not matches:
        return Misrouted(NO_CALL, "unknown_route", f"no route {quoted(path)} here")
    if (match := matches.get("GET" if method == b"HEAD" else method.decode())) is None:
        allowed = ", ".join(sorted(matches))
        return Misrouted(NO_CALL, "wrong_method", f"this route takes {allowed}", allowed)
    name, found = match
    label = unquote(found[1]) if found.groups() else ""
    if found.groups() and not is_label(label):
        return Misrouted(Call(name), "malformed", LABEL_RULE)
    keys = ALL_ROUTES[name].query
    try:
        pairs = parse_qsl(query, keep_blank_values=True, errors="surrogatepass") if keys else []
    except UnicodeDecodeError:
        return Misrouted(Call(name, label), "malformed", "the query is not percent-encoded UTF-8")
    given = dict(pairs)
    # A misspelt `digest` would otherwise skip its check in silence.
    if keys and (
        len(given) != len(pairs) or "tool" not in given or not given.keys() <= {*keys, *ALL_ROUTES[name].hints}
    ):
        optional = "".join(f", optionally {key}" for key in keys[1:])
        return Misrouted(Call(name, label), "malformed", f"the query takes tool=NAME{optional}, each once")
    if hints := ALL_ROUTES[name].hints:
        given |= {key: text for key, text in parse_qsl(query) if key in hints}
    return Call(name, label, given.get("tool"), given.get("digest"), given.get("host"))


_remembered = lru_cache(maxsize=4096)(_route)
