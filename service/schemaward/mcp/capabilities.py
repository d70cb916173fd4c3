"""The only edits that the proxy makes to messages.

Tasks are withheld from both sides, since a result or an answer fetched through them would not be checked. And the
host is told that the tool list can change, since a quarantine changes it.
"""

from collections.abc import Mapping

from schemaward_worker.jsontext.outline import Members, Outline, written

from .messages import Message, opened

META = "io.modelcontextprotocol/"
_TASKS = (("tasks",), ("extensions", f"{META}tasks"))
_HOST_PLACES = (("params", "capabilities"), ("params", "_meta", f"{META}clientCapabilities"))


def is_about_tasks(method: str) -> bool:
    return method.lower().removeprefix("notifications/").partition("/")[0] == "tasks"


def host_request(request: Message) -> str:
    """The request's text, less any offer to use tasks."""
    if 'tasks"' not in request.text:
        return request.text
    places = _HOST_PLACES if request.method == "initialize" else _HOST_PLACES[1:]
    return _edited(request, [((*place, *path), None) for place in places for path in _TASKS])


def server_greeting(response: Message, method: str) -> str:
    """The text of a response to `initialize` or `server/discover`."""
    edits: list[tuple[tuple[str, ...], str | None]] = [(("result", "capabilities", *path), None) for path in _TASKS]
    if method == "initialize":  # later versions send notices only on a subscription that the server acknowledges
        edits.append((("result", "capabilities", "tools", "listChanged"), "true"))
    return _edited(response, edits)


def _edited(message: Message, edits: list[tuple[tuple[str, ...], str | None]]) -> str:
    members: Mapping[str, Outline] = message.members
    for path, text in edits:
        members = _with(members, path, text)
    return message.text if members is message.members else written(members)


def _with(members: Mapping[str, Outline], path: tuple[str, ...], text: str | None) -> Mapping[str, Outline]:
    """`members` itself if nothing changes, else a copy with `text` at `path`, or nothing there if it is None."""
    key, rest = path[0], path[1:]
    if not rest:
        if members.get(key) == text:
            return members
        return {**members, key: text} if text else {name: part for name, part in members.items() if name != key}
    inner = opened(members.get(key))
    if not isinstance(inner, Members) or (edited := _with(inner, rest, text)) is inner:
        return members
    return {**members, key: written(edited)}
