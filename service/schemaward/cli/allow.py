"""`schemaward allow`."""

import os
from argparse import Namespace
from contextlib import suppress

from schemaward_inspect.text import shown

from ..api.calls import servers_meant
from ..api.errors import SchemawardError
from ..hosts import confining
from ..hosts.entries import guarded_name
from ..hosts.files import HostFileError
from ..hosts.known import Where
from ..hosts.protection import Protection, known_files, plan_for
from .protect import write


def run(options: Namespace) -> int:
    found: dict[str, tuple[Protection, Where]] = {}
    for path in known_files():
        with suppress(HostFileError):
            plan = plan_for(path)
            # A copy of an entry may claim its NAME.
            own = (each for each in plan.outcomes() if each.grants or each.why_unconfined)
            names = ((guarded_name(plan.entries[each.where], plan.host), each) for each in own)
            found |= {name: (plan, each.where) for name, each in names if name and name == each.detail}
    if len(meant := servers_meant(options.server, found)) != 1:
        names_text = ", ".join(meant or sorted(found)) or "none"
        raise SchemawardError(f"no one guarded local server is named {options.server}; give one of: {names_text}")
    (plan, where), path_text = found[meant[0]], os.path.normpath(options.path)
    if not confining.is_confined(entry := plan.entries[where], plan.host):
        raise SchemawardError(f"{meant[0]} is not confined, so it has that already; see `schemaward protect --confine`")
    if not options.path.exists():
        raise SchemawardError(f"{shown(path_text, 300)} does not exist; make it first, or give its folder")
    entry = confining.confined(entry, plan.host, set(), ("--allow-read" if options.read else "--allow", path_text))
    grants = confining.grants_of(entry, plan.host, meant[0], plan.project_of(where))
    if path_text not in grants.named:
        raise SchemawardError(f"{shown(path_text, 300)} leads through a link that the server could have made")
    print(f"{meant[0]}, in {shown(str(plan.file.path), 300)}:", *confining.described(grants), sep="\n  ")
    write(plan.file, plan.file.changed({where: entry}))
    print("Restart the host to finish.")
    return 0
