"""Puts Schemaward between an MCP client and its transport."""

from .transport import guard

__all__ = ["guard"]
