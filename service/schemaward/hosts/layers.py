"""The other files whose entries a host merges, key by key, with those of one file."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .entries import OWN_LOGIN, Entry, guarded_name
from .files import HostFile, readable
from .known import Host, Where
from .originals import Originals
from .places import entries_in, existing, keys_at, project_of


class Layer(NamedTuple):
    """Another file's entry of the same name. `original` is how it would be without the proxy."""

    path: Path
    is_above: bool
    original: Entry
    is_guarded: bool


class Layers:
    """Projects are known from the user's file, the current folder, and the other files that were `named`."""

    def __init__(self, file: HostFile, host: Host, named: Collection[Path]) -> None:
        self._host = host
        self._files = [(other, is_above, Originals(other, host)) for other, is_above in _stack(file, host, named)]

    def below(self) -> list[HostFile]:
        return [file for file, is_above, _ in self._files if not is_above]

    def of(self, where: Where) -> list[Layer]:
        return [
            Layer(file.path, is_above, originals.unguarded(where, entry), bool(guarded_name(entry, self._host)))
            for file, is_above, originals in self._files
            if isinstance(entry := entries_in(file, self._host).get(where), dict)
        ]


def _stack(file: HostFile, host: Host, named: Collection[Path]) -> Iterator[tuple[HostFile, bool]]:
    if not host.merges:
        return
    users = readable(existing(host.files)).values()
    known = [Path(each) for other in users for each in keys_at(other.document, ("projects",))]
    known += [Path.cwd(), *filter(None, (project_of(path, host) for path in (file.path, *named)))]
    files = existing(host.files, [folder for each in known for folder in (each, *each.parents)])
    if own := next((path for path in files if path.resolve() == file.path.resolve()), None):
        is_above, mine = False, files[own]
        for path, theirs in files.items():
            if path == own:
                is_above = True
            elif not mine or not theirs or mine.is_relative_to(theirs) or theirs.is_relative_to(mine):
                yield from ((other, is_above) for other in readable([path]).values())


def clashes(entry: Any, layer: Layer, host: Host) -> bool:
    """Whether guarding either of the two, and not the other, would change what they come to when merged."""
    if not isinstance(entry, dict):
        return False
    lower, upper = (entry, layer.original) if layer.is_above else (layer.original, entry)
    if "url" in lower or "url" in upper:
        keys = {"url", host.headers_key, "env_http_headers", "bearer_token_env_var", *OWN_LOGIN}
        keys |= {"command", "args", host.env_key, "env_vars", "cwd"}
        return not keys.isdisjoint(lower) and not keys.isdisjoint(upper)
    if host.has_one_list or ("command" in upper) == ("args" in upper):
        return False
    # The upper one takes the other half of its command line from below, or would once there were arguments there.
    return layer.is_above or "args" in upper or bool(lower.get("args"))
