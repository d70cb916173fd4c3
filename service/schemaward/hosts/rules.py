"""A host's own lists of allowed and denied servers. They go by URL and command, and the proxy hides both."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from schemaward_inspect.text import shown

from ..config.addresses import origin_of
from .entries import CannotGuardError, Entry, expanded, identity
from .files import HostFile
from .known import Host, Where
from .places import at, existing, keys_at, project_of
from .plugins import plugin_servers


class Rules:
    """Those that may apply to the entries of one file."""

    def __init__(self, file: HostFile, host: Host) -> None:
        project = project_of(file.path, host)
        projects = [project] if project else [Path.cwd(), *map(Path, keys_at(file.document, ("projects",)))]
        self._files = []
        # Claude Code skips a plugin's server that is the same as one of the user's.
        self._twins = list(plugin_servers(host)) if host.name == "Claude Code" else []
        for path, owner in existing(host.rule_files, projects).items():
            # A fault in some project's settings matters only if they have a list.
            with suppress(OSError):
                if re.search(rb"McpServers|mcp_servers", data := path.read_bytes()):
                    self._files.append((HostFile(path, data), owner))

    def check(self, where: Where, entry: Entry) -> None:
        """Raises CannotGuardError if a list would treat the entry otherwise once it is guarded."""
        key = "serverUrl" if "url" in entry else "serverCommand"
        if twin := next((each for each in self._twins if identity(each.entry) == identity(entry)), None):
            raise CannotGuardError(
                f"the plugin {shown(twin.plugin)} has the same server, which the host would then start unguarded; "
                f"run `claude plugin disable {shown(twin.plugin)}` first"
            )
        for file, project in self._files:
            if project and where[0] == "projects" and project != Path(where[1]):
                continue
            title = shown(str(file.path), 300)
            if file.is_toml and "mcp_servers" in file.document:
                raise CannotGuardError(f"mcp_servers in {title} allows by URL or command, which the proxy changes")
            if any(_denies(each, entry) for each in _listed(file, "deniedMcpServers", key)):
                raise CannotGuardError(f"deniedMcpServers in {title} may block it, and would not block the proxy")
            if _listed(file, "allowedMcpServers", key) or _listed(file, "allowedMcpServers", "serverCommand"):
                raise CannotGuardError(f"allowedMcpServers in {title} goes by URL or command, which the proxy changes")


def _listed(file: HostFile, name: str, key: str) -> list[Any]:
    rules = at(file.document, (name,))
    return [value for rule in rules if (value := at(rule, (key,)))] if isinstance(rules, list) else []


def _denies(rule: Any, entry: Entry) -> bool:
    if "url" not in entry:
        words = [entry["command"], *(entry.get("args") or ())]
        return isinstance(rule, list) and [*map(expanded, rule)] == [*map(expanded, words)]
    url, pattern = expanded(entry["url"]), expanded(rule)
    if "${" in url.partition("?")[0] + pattern:
        return True
    pattern += "/*" * ("/" not in pattern.partition("://")[2])
    spellings = {url, url.partition("?")[0]}
    with suppress(ValueError):
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        origins = (origin_of(url), f"{parts.scheme}://{parts.hostname}:{port}")
        spellings |= {re.sub(r"\.(?=:\d+$|$)", "", origin) + (parts.path or "/") for origin in origins}
    return any(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), each, re.I) for each in spellings)
