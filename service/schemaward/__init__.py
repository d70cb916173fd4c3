"""Schemaward's Python client. The names in `__all__` are the whole public Python API."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from schemaward_inspect.findings import Finding
    from schemaward_worker.protocol.frames import Violation

    from .api.answers import Decision, Report, ToolReport
    from .api.errors import RefusedError, SchemawardError, UnreachableError
    from .client.asynchronous import AsyncClient
    from .client.blocking import Client
    from .client.flows import CheckedCall

__all__ = [
    "AsyncClient",
    "CheckedCall",
    "Client",
    "Decision",
    "Finding",
    "RefusedError",
    "Report",
    "SchemawardError",
    "ToolReport",
    "UnreachableError",
    "Violation",
]
# Each is loaded when it is first used, since every command starts by loading this package.
_MODULES = {
    "AsyncClient": ".client.asynchronous",
    "CheckedCall": ".client.flows",
    "Client": ".client.blocking",
    "Decision": ".api.answers",
    "Finding": "schemaward_inspect.findings",
    "RefusedError": ".api.errors",
    "Report": ".api.answers",
    "SchemawardError": ".api.errors",
    "ToolReport": ".api.answers",
    "UnreachableError": ".api.errors",
    "Violation": "schemaward_worker.protocol.frames",
}

if not TYPE_CHECKING:  # or any misspelt name would pass

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
