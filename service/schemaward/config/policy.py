"""Works out, once for each reading of the settings, the policy in force for every server and tool."""

from collections.abc import Container, Mapping
from typing import NamedTuple

from msgspec import Struct

from schemaward_inspect.findings import Finding, finding
from schemaward_inspect.limits import SchemaLimits
from schemaward_worker.protocol.budget import Budget
from schemaward_worker.protocol.frames import Rules, encode

from .settings import Settings, Table, ToolKeys, table_name


class OperatorSchema(NamedTuple):
    text: bytes
    timeout_s: float | None


class Policy(ToolKeys, frozen=True, kw_only=True):
    rules: Rules
    encoded_rules: bytes
    lacks_schema_file: bool

    def exclusions(self, digest: str | None) -> list[Finding]:
        """Why the operator does not approve of the tool with this digest."""
        if self.blocked:
            return [finding("blocked")]
        if self.lacks_schema_file:
            return [finding("no_schema_file")]
        return [] if self.digest is None or self.digest == digest else [finding("pinned", pin=self.digest)]


class _ServerPolicies(Struct, frozen=True):
    rest: Policy
    tools: Mapping[str | None, Policy]


class Policies:
    def __init__(self, settings: Settings, schemas: Mapping[str, Mapping[str, OperatorSchema]]) -> None:
        self.limits = limits = settings.limits
        self.budget = Budget(limits.budget_ms, limits.budget_ms_per_mib, limits.budget_max_ms, limits.compile_budget_ms)
        self._schema_limits = SchemaLimits(*(getattr(limits, key) for key in SchemaLimits.__struct_fields__))
        outermost = {"arguments_bytes": limits.arguments_bytes, "value_depth": limits.value_depth} | settings.policy
        self._default = self._policy(outermost)
        self._servers = {
            name: self._server(outermost | table, schemas.get(name)) for name, table in settings.servers.items()
        }
        self.report_modes = _report_modes(settings)

    def of(self, server: str, tool: str | None = None) -> Policy:
        policies = self._servers.get(server)
        return self._default if policies is None else policies.tools.get(tool, policies.rest)

    def lacks_table(self, server: str) -> bool:
        """Whether other servers have tables and this one has none: perhaps its name is misspelt."""
        return bool(self._servers) and server not in self._servers

    def unmatched(self, server: str, tools: Container[str | None]) -> list[str]:
        """The names that have a table or a schema file, and are not among the server's tools: perhaps misspelt."""
        named = self._servers[server].tools if server in self._servers else ()
        return sorted(name or "" for name in named if name not in tools)

    def _server(self, table: Table, files: Mapping[str, OperatorSchema] | None) -> _ServerPolicies:
        own = {key: value for key, value in table.items() if key not in ("tools", "schema_dir")}
        tables = table.get("tools", {})
        tools: dict[str | None, Policy] = {}
        for name in {*tables, *(files or ())}:
            file = files.get(name) if files else None
            from_file = {"call_timeout_s": file.timeout_s} if file and file.timeout_s else {}
            tools[name] = self._policy(own | from_file | tables.get(name, {}), files is not None, file)
        return _ServerPolicies(self._policy(own, files is not None), tools)

    def _policy(self, keys: Table, needs_file: bool = False, file: OperatorSchema | None = None) -> Policy:
        rules = Rules(
            self._schema_limits,
            ignore_ids=keys.get("schema_ids") == "ignore",
            close_arguments=keys.get("unknown_arguments") == "refuse",
            operator_schema=file.text if file else None,
        )
        return Policy(**keys, rules=rules, encoded_rules=encode(rules), lacks_schema_file=needs_file and not file)


def _report_modes(settings: Settings) -> list[str]:
    tables = {"policy": settings.policy}
    for name, server in settings.servers.items():
        tables[table_name(name)] = server
        tables.update({table_name(name, tool): keys for tool, keys in server.get("tools", {}).items()})
    keys = ("arguments", "results")
    return [f"{where}.{key}" for where, table in tables.items() for key in keys if table.get(key) == "report"]
