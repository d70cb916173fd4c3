"""Loads the operator's own schemas, and has a worker vet each as it would a server's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from schemaward_inspect.text import shown
from schemaward_worker.protocol.frames import Inspected, InspectOperatorSchema, Unreadable

from ..api.calls import Party
from ..config.kinds import SettingsError
from ..config.policy import OperatorSchema, OperatorSchemas, Policies, Policy
from ..config.settings import Settings, table_name
from ..pool.outcomes import Failure
from ..pool.pool import Pool

# No server can have this name, so none is charged for the operator's files.
_OPERATOR = Party(":settings")
_MEMBERS = {"input_schema": "inputSchema", "output_schema": "outputSchema"}


async def load_policies(settings: Settings, pool: Pool) -> Policies:
    plain = Policies(settings, {})
    schemas = {}
    for name, server in settings.servers.items():
        by_tool: dict[str, dict[str, OperatorSchema]] = {}
        if "schema_dir" in server:
            with _blaming(f"{table_name(name)}.schema_dir"):
                for file in sorted(file for file in Path(server["schema_dir"]).iterdir() if file.suffix == ".json"):
                    by_tool[file.stem] = {
                        "inputSchema": await _vetted(file, "inputSchema", plain.of(name, file.stem), plain, pool)
                    }
        for tool, keys in server.get("tools", {}).items():
            for key in _MEMBERS.keys() & keys:
                with _blaming(f"{table_name(name, tool)}.{key}"):
                    schema = await _vetted(Path(keys[key]), _MEMBERS[key], plain.of(name, tool), plain, pool)
                by_tool.setdefault(tool, {})[_MEMBERS[key]] = schema
        schemas[name] = OperatorSchemas(by_tool, "schema_dir" in server)
    return Policies(settings, schemas)


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(shown(f"{key}: {error.filename}: {error.strerror}", 900)) from None
    except SettingsError as error:
        raise SettingsError(shown(f"{key}: {error}", 900)) from None


async def _vetted(file: Path, member: str, policy: Policy, policies: Policies, pool: Pool) -> OperatorSchema:
    text = file.read_bytes()
    match await pool.run(_OPERATOR, InspectOperatorSchema(text, policies.budget, policy.rules, member)):
        case Inspected(findings=[], timeout_s=timeout_s):
            return OperatorSchema(text, timeout_s)
        case Inspected(findings=[first, *_]) | Failure(finding=first):
            problem = f"{first.code} at {first.pointer.removeprefix(f'/{member}') or 'the root'}: {first.message}"
        case Unreadable(reason=reason):
            problem = reason
        case _:
            problem = "no worker was free to inspect it"
    raise SettingsError(f"{file.name}: {problem}")
