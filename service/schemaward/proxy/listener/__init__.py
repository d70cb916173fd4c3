"""Serves MCP to hosts over Streamable HTTP, in front of stdio and remote servers."""
