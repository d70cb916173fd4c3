"""The tool names that two guarded servers of one host's file both list."""

from collections import defaultdict
from collections.abc import Iterator

from schemaward_inspect.text import shown

from ...config.settings import Settings
from ...store import overview
from ..entries import proxy_name
from ..files import readable
from ..places import entries_in
from ..protection import known_files
from .problem import Problem

_MOST_NAMED = 10


def problems(settings: Settings) -> Iterator[Problem]:
    tools, hosts = overview.read(settings).tools, known_files()
    servers: dict[tuple[str, str], set[str]] = defaultdict(set)
    for path, file in readable(hosts).items():
        for name in filter(None, (proxy_name(each, hosts[path]) for each in entries_in(file, hosts[path]).values())):
            for tool in tools.get(name, ()):
                servers[hosts[path].name, tool].add(name)
    shared: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (host, tool), names in sorted(servers.items()):
        if len({each.rpartition("-")[0] or each for each in names}) > 1:  # one server may be in two projects
            shared[host, ", ".join(sorted(names))].append(shown(tool, 100))
    for (host, subject), found in shared.items():
        named = ", ".join(found[:_MOST_NAMED] + ["..."] * (len(found) > _MOST_NAMED))
        message = f"in {host} they both list {named}, so a model may send one what was meant for the other"
        yield Problem("note", shown(subject, 2000), message, "if you did not expect that, block one of each pair")
