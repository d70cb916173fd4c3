"""The servers that a host's plugins start. `protect` leaves a plugin's files alone, since an update replaces them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .files import readable
from .known import Host
from .places import at, existing, is_entry, keys_at


class PluginServer(NamedTuple):
    plugin: str
    name: str
    entry: Any


def plugin_servers(host: Host) -> Iterator[PluginServer]:
    for path, file in readable(existing(host.plugin_files)).items():
        if path.name != "installed_plugins.json":
            yield from _servers_in(path.parent.name, file.document)
            continue
        settings = readable(existing(host.rule_files, [Path.cwd(), *Path.cwd().parents])).values()
        for plugin in keys_at(file.document, ("plugins",)):
            if any(at(each.document, ("enabledPlugins", plugin)) for each in settings):
                installs = at(file.document, ("plugins", plugin))
                for folder in {
                    at(each, ("installPath",)) for each in (installs if type(installs) is list else [installs])
                }:
                    yield from _claude_plugin(plugin, Path(str(folder)))


def _claude_plugin(plugin: str, folder: Path) -> Iterator[PluginServer]:
    """Its manifest may hold the servers, or name the files that do."""
    manifests = readable([folder / ".claude-plugin/plugin.json"]).values()
    declared = [at(each.document, ("mcpServers",)) for each in manifests]
    parts = [".mcp.json", *(part for each in declared for part in (each if type(each) is list else [each]))]
    files = readable(dict.fromkeys((folder / each).resolve() for each in parts if type(each) is str)).values()
    for document in (*parts, *(each.document for each in files)):
        yield from _servers_in(plugin, document)


def _servers_in(plugin: str, document: Any) -> Iterator[PluginServer]:
    table = at(document, ("mcpServers",)) or document
    return (PluginServer(plugin, name, table[name]) for name in keys_at(table, ()) if is_entry(table[name]))
