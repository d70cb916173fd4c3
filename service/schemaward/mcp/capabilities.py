"""Withholds tasks from both sides, since a result or an answer fetched through them would not be checked.

It also tells the host that the tool list can change, since a quarantine changes it.
"""

from schemaward_worker.jsontext.outline import edited

from .messages import META, Message, Params

_TASKS = (("tasks",), ("extensions", f"{META}tasks"))
_OFFERS = [("params", "_meta", f"{META}clientCapabilities", *path) for path in _TASKS]
_GREETING_OFFERS = [("params", "capabilities", *path) for path in _TASKS]
_MAY_BE_TASKS = ("tools/call", "elicitation/create", "sampling/createMessage")


def is_about_tasks(method: str) -> bool:
    return method.lower().removeprefix("notifications/").partition("/")[0] == "tasks"


def without_tasks(request: Message) -> Params:
    """A receiver that has not offered tasks must handle a request for one as a plain request."""
    members: Params = request.members
    paths = [("params", "task")] if "task" in request.params and request.method in _MAY_BE_TASKS else []
    for path in (
        *paths,
        *(_OFFERS if request.meta else ()),
        *(_GREETING_OFFERS if request.method == "initialize" else ()),
    ):
        members = edited(members, path, None)
    return members


def server_greeting(response: Message, method: str) -> Params:
    """A response to `initialize` or `server/discover`."""
    members: Params = response.members
    for path in _TASKS:
        members = edited(members, ("result", "capabilities", *path), None)
    if method == "initialize":  # later versions send notices only on a subscription that the server acknowledges
        members = edited(members, ("result", "capabilities", "tools", "listChanged"), b"true")
    return members
