"""Loads the operator's own input schemas, and has a worker vet each as it would a server's."""

from pathlib import Path

from msgspec.structs import replace

from schemaward_inspect.text import shown
from schemaward_worker.protocol.frames import Inspected, InspectOperatorSchema, Unreadable

from ..config.policy import OperatorSchema, Policies
from ..config.settings import Settings, SettingsError, table_name
from ..pool.outcomes import Failure
from ..pool.pool import Pool

# No server can have this name, so none is charged for the operator's files.
_LANE = ":settings"


async def load_policies(settings: Settings, pool: Pool) -> Policies:
    plain = Policies(settings, {})
    schemas = {}
    for name, server in settings.servers.items():
        if "schema_dir" in server:
            try:
                files = sorted(file for file in server["schema_dir"].iterdir() if file.suffix == ".json")
                schemas[name] = {file.stem: await _vetted(file, name, plain, pool) for file in files}
            except OSError as error:
                raise SettingsError(
                    shown(f"{table_name(name)}.schema_dir: {error.filename}: {error.strerror}", 900)
                ) from None
            except SettingsError as error:
                raise SettingsError(shown(f"{table_name(name)}.schema_dir: {error}", 900)) from None
    return Policies(settings, schemas)


async def _vetted(file: Path, server: str, policies: Policies, pool: Pool) -> OperatorSchema:
    text = file.read_bytes()
    rules = replace(policies.of(server, file.stem).rules, operator_schema=None)
    match await pool.run(_LANE, InspectOperatorSchema(text, policies.budget, rules)):
        case Inspected(findings=[], timeout_s=timeout_s):
            return OperatorSchema(text, timeout_s)
        case Inspected(findings=[first, *_]) | Failure(finding=first):
            problem = f"{first.code} at {first.pointer.removeprefix('/inputSchema') or 'the root'}: {first.message}"
        case Unreadable(reason=reason):
            problem = reason
        case _:
            problem = "no worker was free to inspect it"
    raise SettingsError(f"{file.name}: {problem}")
