"""Works out a host's file with all its servers guarded, or restored."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from schemaward_inspect.text import shown

from ..config.locations import config_home, state_folder
from ..confine.grants import CannotConfineError, Grants
from . import confining
from .entries import (
    CannotGuardError,
    Entry,
    Setup,
    common_form,
    damage,
    guarded,
    guarded_name,
    is_proxied,
    is_soundly_proxied,
    lost_by_undoing,
    proxy_words,
    renewed,
    runs_us,
    variables_of,
)
from .files import HostFile, HostFileError, edited_before, readable
from .grace import GRACE_MS, has_guarded, is_too_short, original_grace, with_grace
from .known import Host, Where
from .layers import Layer, Layers, clashes
from .names import Names
from .originals import Originals
from .places import entries_in, host_files, host_of, is_users_own, project_of, server_tables, unread_entries
from .rules import Rules


class Outcome(NamedTuple):
    """`detail` is the NAME, or why the server is not guarded. `entry` is what should stand in the file.

    An entry that should never have been guarded is `taken back`. It is `stuck` if that would break it.
    `others` are the files, not among those named, where it is merged with a guarded entry that clashes with it.
    A local server has the `grants` that it gets or would get when confined, or else `why_unconfined`.
    """

    where: Where
    state: Literal[
        "guarded", "already guarded", "mended", "override", "not guarded", "taken back", "stuck", "damaged", "restored"
    ]
    detail: str
    entry: Any
    others: tuple[Path, ...] = ()
    grants: Grants | None = None
    why_unconfined: str = ""

    @property
    def title(self) -> str:
        project = f" (in {shown(self.where[1], 300)})" if self.where[:-1][:1] == ("projects",) else ""
        return shown(self.where[-1], 200) + project


class Protection:
    """`named` are all the files that will be changed together."""

    def __init__(self, file: HostFile, named: Collection[Path] = (), names: Names | None = None) -> None:
        self.file, self.host, self._names = file, host_of(file), names or Names()
        self._is_users_own = is_users_own(file.path, self.host)
        self.entries = entries_in(file, self.host)
        self._named = {path.resolve() for path in named}
        self._layers = Layers(file, self.host, named)
        self._originals = Originals(file, self.host)

    def outcomes(self) -> list[Outcome]:
        rules = Rules(self.file, self.host)
        why = f"it stands where {self.host.name} is not known to keep servers, so `protect` cannot read it"
        unread = [Outcome(where, "not guarded", why, None) for where in unread_entries(self.file, self.host)]
        return [self._with_grants(self._outcome(where, entry, rules)) for where, entry in self.entries.items()] + unread

    def is_guarded(self, outcome: Outcome) -> bool:
        """Whether it is behind the proxy now."""
        entry = self.entries.get(outcome.where)
        if outcome.state in ("mended", "taken back", "stuck", "damaged"):
            return runs_us(entry or {}, self.host)
        return outcome.state == "already guarded"

    def lacks_grace(self, file: HostFile) -> bool:
        return is_too_short(file, self.host, self._layers.below())

    def protected(self, confines: Callable[[Outcome], bool | None] = lambda _: None) -> tuple[HostFile, list[Outcome]]:
        """`confines` says of each local server whether it should be confined, or None to leave that as it is."""
        outcomes = [self._confined(each, confines) for each in self.outcomes()]
        new = self._with(outcomes)
        if self.lacks_grace(new):
            return with_grace(new, self.host, GRACE_MS), outcomes
        return self._without_needless_grace(new), outcomes

    def restored(self) -> tuple[HostFile, list[Outcome]]:
        """If nothing else has been edited, the result is the original to the byte."""
        outcomes = [
            self._unless_stuck(Outcome(where, "restored", name, self._originals.unguarded(where, entry)))
            for where, entry in self.entries.items()
            if (name := guarded_name(entry, self.host))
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
        return file.changed({each.where: each.entry for each in outcomes if each.entry != now.get(each.where)})

    def _with_grants(self, outcome: Outcome) -> Outcome:
        name = (
            guarded_name(outcome.entry, self.host)
            if outcome.state in ("guarded", "already guarded", "mended")
            else None
        )
        if not name or not confining.is_local(outcome.entry, self.host):
            return outcome
        entry = confining.confined(
            outcome.entry, self.host, self._setup(self._layers.of(outcome.where)).merged_variables
        )
        old, new = (set(proxy_words(common_form(each, self.host))) for each in (outcome.entry, entry))
        if "--confine" in old and new != old:  # it has new variables
            outcome = outcome._replace(state="mended", entry=entry)
        try:
            return outcome._replace(grants=confining.grants_of(entry, self.host, name, self.project_of(outcome.where)))
        except CannotConfineError as error:
            return outcome._replace(why_unconfined=shown(str(error), 600))

    def project_of(self, where: Where) -> Path | None:
        if where[:-1][:1] == ("projects",):
            return Path(where[1])
        return None if self._is_users_own else project_of(self.file.path, self.host)

    def _confined(self, outcome: Outcome, confines: Callable[[Outcome], bool | None]) -> Outcome:
        wish = confines(outcome) if outcome.grants or outcome.why_unconfined else None
        if wish and outcome.grants:
            variables = self._setup(self._layers.of(outcome.where)).merged_variables
            return outcome._replace(entry=confining.confined(outcome.entry, self.host, variables))
        return outcome if wish is None else outcome._replace(entry=confining.unconfined(outcome.entry, self.host))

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
        earlier = guarded_name(entry, self.host)
        if fault := damage(entry, self.host):
            return Outcome(where, "damaged", fault, entry)
        is_by_hand = is_proxied(entry, self.host) and not earlier
        if is_by_hand and is_soundly_proxied(entry, self.host, is_users_own=self._is_users_own):
            return Outcome(where, "already guarded", "its own proxy", entry)
        original, layers = self._originals.unguarded(where, entry), self._layers.of(where)
        setup, name = self._setup(layers), self._names.of(self.file, self.host, where, entry, original)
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
        new = renewed(entry, name, setup)
        detail = (
            name if name == earlier else f"{name}, no longer as {earlier}, whose settings and approvals it does not get"
        )
        return Outcome(where, "already guarded" if new == entry else "mended", detail, new)

    def _unless_stuck(self, outcome: Outcome) -> Outcome:
        """Two entries that clash and are both guarded must be restored together."""
        if lost := lost_by_undoing(entry := self.entries[outcome.where], self.host):
            return Outcome(outcome.where, "damaged", lost, entry)
        if not (others := self._guarded_others(outcome)):
            return outcome
        return outcome._replace(state="stuck", entry=self.entries[outcome.where], others=others)

    def _guarded_others(self, outcome: Outcome) -> tuple[Path, ...]:
        layers = self._layers.of(outcome.where)
        paths = (each.path for each in layers if each.is_guarded and clashes(outcome.entry, each, self.host))
        return tuple(path for path in paths if path.resolve() not in self._named)

    def _setup(self, layers: list[Layer]) -> Setup:
        folders = {"--home": Path.home(), "--config-home": config_home(), "--state-home": state_folder().parent}
        others: list[Entry] = [each.original for each in layers]
        return Setup(
            self.host,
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


def plan_for(path: Path, named: Collection[Path] = (), names: Names | None = None) -> Protection:
    plan = Protection(HostFile(path), named, names)
    if (
        not any(server_tables(plan.file, plan.host))
        and not unread_entries(plan.file, plan.host)
        and path not in host_files()
    ):
        title = shown(str(path), 300)
        raise HostFileError(f"{title}: it has no mcpServers, or other table of servers; is it a host's file?")
    return plan


def guarded_count(plan: Protection, outcomes: list[Outcome]) -> tuple[int, int]:
    """Those that are behind the proxy now, and all."""
    return sum(map(plan.is_guarded, outcomes)), sum(each.state != "override" for each in outcomes)
