"""Withholds the experimental tasks of 2025 from both sides, since their results would pass unchecked.

It also tells the host that the tool list can change, since a quarantine changes it.
"""

from functools import reduce

from schemaward_worker.jsontext.outline import edited

from .messages import META, Message, Params, inside

_OLD_TASKS, _EXTENSION = ("tasks",), ("extensions", f"{META}tasks")
_MOST_OFFERS = 16
_MAY_BE_TASKS = ("tools/call", "elicitation/create", "sampling/createMessage")


def is_about_tasks(method: str) -> bool:
    return method.lower().removeprefix("notifications/").partition("/")[0] == "tasks"


def without_old_tasks(request: Message) -> Params:
    """A receiver that has not offered them must handle a request for one as a plain request."""
    members: Params = request.members
    if "task" in request.params and request.method in _MAY_BE_TASKS:
        members = edited(members, ("params", "task"), None)
    if request.meta:
        members = edited(members, ("params", "_meta", f"{META}clientCapabilities", *_OLD_TASKS), None)
    return _in_greeting(members, "params") if request.method == "initialize" else members


def without_local_offers(greeting: Params) -> Params:
    """Codex offers its `codex/` capabilities only to local servers, and takes a remote one behind a proxy for one."""
    for holder in (("params", "capabilities"), ("params", "_meta", f"{META}clientCapabilities")):
        for group in ((*holder, "experimental"), (*holder, "extensions")):
            for key in [each for each in reduce(inside, group, greeting) if each.startswith("codex/")][:_MOST_OFFERS]:
                greeting = edited(greeting, (*group, key), None)
    return greeting


def server_greeting(response: Params, method: str) -> Params:
    """A response to `initialize` or `server/discover`."""
    if method != "initialize":  # later revisions send notices only on a subscription that the server acknowledges
        return edited(response, ("result", "capabilities", *_OLD_TASKS), None)
    return edited(_in_greeting(response, "result"), ("result", "capabilities", "tools", "listChanged"), b"true")


def _in_greeting(members: Params, holder: str) -> Params:
    """The extension is not defined for the revisions that have `initialize`, where its methods mean the old tasks."""
    for path in (_OLD_TASKS, _EXTENSION):
        members = edited(members, (holder, "capabilities", *path), None)
    return members
