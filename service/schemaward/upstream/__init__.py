"""Carries MCP messages to and from hosts and servers."""
