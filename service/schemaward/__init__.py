"""Schemaward's Python client. The names in `__all__` are the whole public Python API."""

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
