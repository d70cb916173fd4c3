"""Works out a host's file with all its servers guarded, or restored."""

import hashlib
import json
import os
import re
import sys
import sysconfig
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from schemaward_inspect.text import shown

from ..config.locations import config_home, state_folder
from .entries import CannotGuardError, Entry, Setup, damage, guarded, guarded_name, is_proxied, renewed, variables_of
from .files import HostFile, HostFileError, edited_before, readable
from .grace import GRACE_MS, has_guarded, is_too_short, original_grace, with_grace
from .known import Host, Where
from .layers import Layer, Layers, clashes
from .originals import Originals
from .places import entries_in, host_files, host_of, server_tables
from .rules import Rules


class Outcome(NamedTuple):
    """`detail` is the NAME, or why the server is not guarded. `entry` is what should stand in the file.

    An entry that should never have been guarded is `taken back`. It is `stuck` if that would break it.
    `others` are the files, not among those named, where it is merged with a guarded entry that clashes with it.
    """

    where: Where
    state: Literal[
        "guarded", "already guarded", "mended", "override", "not guarded", "taken back", "stuck", "damaged", "restored"
    ]
    detail: str
    entry: Any
    others: tuple[Path, ...] = ()

    @property
    def title(self) -> str:
        project = f" (in {shown(self.where[1], 300)})" if self.where[:-1][:1] == ("projects",) else ""
        return shown(self.where[-1], 200) + project


class Protection:
    """`named` are all the files that will be changed together."""

    def __init__(self, file: HostFile, named: Collection[Path] = ()) -> None:
        self.file, self.host = file, host_of(file)
        self.entries = entries_in(file, self.host)
        self._named = {path.resolve() for path in named}
        self._layers = Layers(file, self.host, named)
        self._originals = Originals(file, self.host)

    def outcomes(self) -> list[Outcome]:
        rules = Rules(self.file, self.host)
        return [self._outcome(where, entry, rules) for where, entry in self.entries.items()]

    def lacks_grace(self, file: HostFile) -> bool:
        return is_too_short(file, self.host, self._layers.below())

    def protected(self) -> tuple[HostFile, list[Outcome]]:
        new = self._with(outcomes := self.outcomes())
        if self.lacks_grace(new):
            return with_grace(new, self.host, GRACE_MS), outcomes
        return self._without_needless_grace(new), outcomes

    def restored(self) -> tuple[HostFile, list[Outcome]]:
        """If nothing else has been edited, the result is the original to the byte."""
        outcomes = [
            self._unless_stuck(Outcome(where, "restored", "", self._originals.unguarded(where, entry)))
            for where, entry in self.entries.items()
            if guarded_name(entry, self.host)
        ]
        damaged = {where: damage(entry, self.host) for where, entry in self.entries.items()}
        outcomes += [Outcome(where, "damaged", why, self.entries[where]) for where, why in damaged.items() if why]
        file = self.file
        if outcomes and all(each.state == "restored" for each in outcomes):
            for earlier in self._originals.versions:
                if self._differs_only_by_us(earlier, file) and not has_guarded(file := earlier, self.host):
                    return file, outcomes
        return self._without_needless_grace(self._with(outcomes, file)), outcomes

    def _with(self, outcomes: list[Outcome], file: HostFile | None = None) -> HostFile:
        now = entries_in(file := file or self.file, self.host)
        return file.changed({each.where: each.entry for each in outcomes if each.entry != now[each.where]})

    def _without_needless_grace(self, new: HostFile) -> HostFile:
        if has_guarded(new, self.host):
            return new
        return with_grace(new, self.host, original_grace(self.file, self.host, self._originals.versions))

    def _differs_only_by_us(self, earlier: HostFile, later: HostFile) -> bool:
        before, after = entries_in(earlier, self.host), entries_in(later, self.host)
        plain = self._originals.unguarded
        if before.keys() != after.keys() or any(plain(at, before[at]) != plain(at, after[at]) for at in after):
            return False
        with suppress(HostFileError):
            again = earlier.changed({where: entry for where, entry in after.items() if entry != before[where]})
            return later.data in (again.data, with_grace(again, self.host, GRACE_MS).data)
        return False

    def _outcome(self, where: Where, entry: Any, rules: Rules) -> Outcome:
        name, earlier = self._name(where), guarded_name(entry, self.host)
        if fault := damage(entry, self.host):
            return Outcome(where, "damaged", fault, entry)
        if is_proxied(entry, self.host) and not earlier:
            return Outcome(where, "already guarded", "its own proxy", entry)
        original, layers = self._originals.unguarded(where, entry), self._layers.of(where)
        setup = self._setup(layers)
        try:
            if clash := next((each for each in layers if clashes(original, each, self.host)), None):
                cure = "rename one" if "url" in original | clash.original else "give both a command and args"
                raise CannotGuardError(f"the host merges it with its namesake in {shown(str(clash.path), 300)}; {cure}")
            if self.host.merges and isinstance(entry, dict) and entry.keys().isdisjoint(("command", "args", "url")):
                return Outcome(where, "override", "", entry)
            new = guarded(original, name, setup)
            rules.check(where, original)
        except CannotGuardError as error:
            outcome = Outcome(where, "taken back" if earlier else "not guarded", str(error), original)
            return self._unless_stuck(outcome) if earlier else outcome._replace(others=self._guarded_others(outcome))
        if not earlier:
            return Outcome(where, "guarded", name, new)
        # An entry that has been copied or renamed takes the NAME of its new place, as another may take its old one.
        new = renewed(entry, name, setup)
        detail = name if name == earlier else f"{name}, no longer as {earlier}"
        return Outcome(where, "already guarded" if new == entry else "mended", detail, new)

    def _unless_stuck(self, outcome: Outcome) -> Outcome:
        """Two entries that clash and are both guarded must be restored together."""
        if not (others := self._guarded_others(outcome)):
            return outcome
        return outcome._replace(state="stuck", entry=self.entries[outcome.where], others=others)

    def _guarded_others(self, outcome: Outcome) -> tuple[Path, ...]:
        layers = self._layers.of(outcome.where)
        paths = (each.path for each in layers if each.is_guarded and clashes(outcome.entry, each, self.host))
        return tuple(path for path in paths if path.resolve() not in self._named)

    def _name(self, where: Where) -> str:
        """It depends on the entry's place and not on its command, so approvals last through a server's upgrades."""
        title = re.sub(r"[^A-Za-z0-9_]+", "-", where[-1]).strip("-")[:60] or "server"
        return f"{title}-{hashlib.sha256(json.dumps([str(self.file.path.resolve()), where]).encode()).hexdigest()[:8]}"

    def _setup(self, layers: list[Layer]) -> Setup:
        """A host may not have our folder in its PATH."""
        called = Path(sys.argv[0])
        ours = called.absolute() if called.name == "schemaward" else Path(sysconfig.get_path("scripts"), "schemaward")
        folders = {"--home": Path.home(), "--config-home": config_home(), "--state-home": state_folder().parent}
        others: list[Entry] = [each.original for each in layers]
        return Setup(
            self.host,
            str(ours),
            sys.executable,
            {flag: str(folder.absolute()) for flag, folder in folders.items()},
            any(map(os.environ.get, ("XDG_CONFIG_HOME", "XDG_STATE_HOME"))),
            {name for each in others for name in variables_of(each, self.host.env_key)},
        )


def known_files() -> dict[Path, Host]:
    """This user's and this folder's, and any other in which `protect` has left a guarded entry."""
    found = host_files()
    seen = {each.resolve() for each in found}
    for path, file in readable(each for each in edited_before() if each.resolve() not in seen).items():
        if has_guarded(file, host := host_of(file)):
            found[path] = host
    return found


def plan_for(path: Path, named: Collection[Path] = ()) -> Protection:
    plan = Protection(HostFile(path), named)
    if not any(server_tables(plan.file, plan.host)) and path not in host_files():
        title = shown(str(path), 300)
        raise HostFileError(f"{title}: it has no mcpServers, or other table of servers; is it a host's file?")
    return plan


def guarded_count(outcomes: list[Outcome]) -> tuple[int, int]:
    """Those that are behind the proxy now, and all."""
    states = [each.state for each in outcomes if each.state != "override"]
    return sum(state not in ("guarded", "not guarded") for state in states), len(states)
