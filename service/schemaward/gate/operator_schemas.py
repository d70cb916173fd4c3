"""Loads the operator's own schemas, and has a worker vet each as it would a server's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from schemaward_inspect.schema import Reading
from schemaward_inspect.text import shown
from schemaward_worker.protocol.frames import Inspected, InspectOperatorSchema, Rules, Unreadable

from ..api.calls import Party
from ..config.kinds import SettingsError
from ..config.policy import OperatorSchema, OperatorSchemas, Policies, Policy
from ..config.rules import schema_text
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
    plans, rules = {}, Rules(plain.of("").rules.limits, Reading(assert_formats=True))
    for where, table in settings.tables().items():
        for number, rule in enumerate(table.get("rules", ())):
            if "schema" in rule:
                job = InspectOperatorSchema(schema_text(rule["schema"]), plain.budget, rules, "")
                name = f"{where}.rules[{number}]"
                plans[name] = (await _inspected(job, f"{name}.schema", pool)).input_plan or b""
    return Policies(settings, schemas, plans)


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(shown(f"{key}: {error.filename}: {error.strerror}", 900)) from None
    except SettingsError as error:
        raise SettingsError(shown(f"{key}: {error}", 900)) from None


async def _vetted(file: Path, member: str, policy: Policy, policies: Policies, pool: Pool) -> OperatorSchema:
    job = InspectOperatorSchema(file.read_bytes(), policies.budget, policy.rules, member)
    return OperatorSchema(job.body, (await _inspected(job, file.name, pool)).timeout_s)


async def _inspected(job: InspectOperatorSchema, title: str, pool: Pool) -> Inspected:
    match outcome := await pool.run(_OPERATOR, job):
        case Inspected(findings=[]):
            return outcome
        case Inspected(findings=[first, *_]) | Failure(finding=first):
            place = first.pointer.removeprefix(f"/{job.member}" * bool(job.member))
            problem = f"{first.code} at {place or 'the root'}: {first.message}"
        case Unreadable(reason=reason):
            problem = reason
        case _:
            problem = "no worker was free to inspect it"
    raise SettingsError(shown(f"{title}: {problem}", 900))
