"""Puts Schemaward between an MCP client and its transport."""

from .session import Event
from .transport import guard

__all__ = ["Event", "guard"]
