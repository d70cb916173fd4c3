"""Works out, once for each reading of the settings, the policy in force for every server and tool."""

from collections.abc import Container, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from schemaward_inspect.dialects import DIALECTS
from schemaward_inspect.findings import Finding, finding
from schemaward_inspect.limits import SchemaLimits
from schemaward_inspect.schema import Reading
from schemaward_worker.protocol.budget import Budget
from schemaward_worker.protocol.frames import Rules, encode

from .kinds import Table
from .rules import for_workers
from .settings import KINDS, Approval, Covered, QuarantineLength, ServerWideKeys, Settings, ToolKeys, table_name

# A dialect's name and its setting end in the same digit, and no two dialects' do.
_DIALECTS = {each.name[-1]: each.uri for each in DIALECTS}
_MOST_DOUBLINGS = 20


def quarantine_length(quarantine_s: QuarantineLength, repeats: int) -> float:
    return float("inf") if isinstance(quarantine_s, str) else quarantine_s * (1 << min(repeats, _MOST_DOUBLINGS))


class OperatorSchema(NamedTuple):
    text: bytes
    timeout_s: float | None


class OperatorSchemas(NamedTuple):
    """One server's, by tool and by the member that they replace. With a folder, each tool needs an input schema."""

    by_tool: Mapping[str, Mapping[str, OperatorSchema]]
    has_folder: bool


class Policy(ToolKeys, frozen=True, kw_only=True):
    rules: Rules = field(name="for_workers")
    encoded_rules: bytes
    lacks_schema_file: bool
    may_ask: bool
    # Whether `calls_per_minute` is counted for this tool alone, or with the rest of its server's.
    has_own_rate: bool = False
    approval_covers: Sequence[Covered] = KINDS
    notice: Literal["off", "tool"] = "off"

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
    def __init__(
        self, settings: Settings, schemas: Mapping[str, OperatorSchemas], plans: Mapping[str, bytes] = {}
    ) -> None:
        """`plans` are those of the rules' schemas."""
        self._plans = plans
        self.limits = limits = settings.limits
        self._has_store = settings.has_store
        self.budget = Budget(limits.budget_ms, limits.budget_ms_per_mib, limits.budget_max_ms, limits.compile_budget_ms)
        self._schema_limits = SchemaLimits(*(getattr(limits, key) for key in SchemaLimits.__struct_fields__))
        outermost = {"arguments_bytes": limits.arguments_bytes, "value_depth": limits.value_depth} | settings.policy
        outermost |= {"rules": for_workers(settings.policy, "policy", plans, is_wide=True)}
        self._default = self._policy(outermost)
        self._servers = {
            name: self._server(name, outermost, table, schemas.get(name)) for name, table in settings.servers.items()
        }
        self._asking = {
            n for n, each in self._servers.items() if any(p.may_ask for p in (each.rest, *each.tools.values()))
        }
        self.report_modes = _report_modes(settings)

    def of(self, server: str, tool: str | None = None) -> Policy:
        policies = self._servers.get(server)
        return self._default if policies is None else policies.tools.get(tool, policies.rest)

    def has_approvals(self, server: str) -> bool:
        tools = self._servers[server].tools.values() if server in self._servers else ()
        return any(policy.approval != "off" for policy in (self.of(server), *tools))

    def may_ask(self, server: str) -> bool:
        """Whether any call to this server may need a person's yes."""
        return server in self._asking if server in self._servers else self._default.may_ask

    def approval(self, server: str, kind: Covered, name: str | None = None) -> Approval:
        """The mode in force for one of a server's tools, or for its instructions, prompts or skills."""
        policy = self.of(server, name if kind == "tools" else None)
        return policy.approval if kind in policy.approval_covers else "off"

    def lacks_table(self, server: str) -> bool:
        """Whether other servers have tables and this one has none: perhaps its name is misspelt."""
        return bool(self._servers) and server not in self._servers

    def unmatched(self, server: str, tools: Container[str | None]) -> list[str]:
        """The names that have a table or a schema file, and are not among the server's tools: perhaps misspelt."""
        named = self._servers[server].tools if server in self._servers else ()
        return sorted(name or "" for name in named if name not in tools)

    def _server(self, server: str, outer: Table, table: Table, files: OperatorSchemas | None) -> _ServerPolicies:
        own = {key: value for key, value in (outer | table).items() if key in ServerWideKeys.__struct_fields__}
        own["rules"] = outer["rules"] + for_workers(table, table_name(server), self._plans, is_wide=True)
        tables, (by_tool, has_folder) = table.get("tools", {}), files or ({}, False)
        tools: dict[str | None, Policy] = {}
        for name in {*tables, *by_tool}:
            schemas = by_tool.get(name, {})
            timeout_s = next(filter(None, (each.timeout_s for each in schemas.values())), None)
            from_file = {"call_timeout_s": timeout_s} if timeout_s else {}
            keys = tables.get(name, {})
            keys = keys | {
                "rules": own["rules"] + for_workers(keys, table_name(server, name), self._plans, is_wide=False)
            }
            tools[name] = self._policy(
                own | from_file | keys | {"has_own_rate": "calls_per_minute" in keys}, has_folder, schemas
            )
        return _ServerPolicies(self._policy(own, has_folder), tools)

    def _policy(
        self, keys: Table, needs_file: bool = False, files: Mapping[str, OperatorSchema] | None = None
    ) -> Policy:
        dialect = _DIALECTS[keys.get("default_dialect", "2020-12")[-1]]
        rules = Rules(
            self._schema_limits,
            Reading(keys.get("schema_ids") == "ignore", dialect, keys.get("formats") == "assert", admits_nullable=True),
            close_arguments=keys.get("unknown_arguments") == "refuse",
            shown=keys.get("shown_schemas", "safe"),
            operator_schemas={member: each.text for member, each in (files or {}).items()},
            argument_rules=keys["rules"],
            is_stored=self._has_store,
        )
        keys = {key: value for key, value in keys.items() if key != "rules"}
        keys["may_ask"] = keys.get("confirm", "never") != "never" or any(each.asks for each in rules.argument_rules)
        if not self._has_store:  # as for `check`, which leaves the store alone
            keys = keys | {"approval": "off"}
        lacks_file = needs_file and "inputSchema" not in rules.operator_schemas
        return Policy(
            **keys,
            rules=rules,
            encoded_rules=encode(replace(rules, operator_schemas={}, argument_rules=[])),
            lacks_schema_file=lacks_file,
        )


def _report_modes(settings: Settings) -> list[str]:
    tables, keys = settings.tables(), ("arguments", "results")
    return [f"{where}.{key}" for where, table in tables.items() for key in keys if table.get(key) == "report"]
