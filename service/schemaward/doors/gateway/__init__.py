"""The gateway: MCP over Streamable HTTP, for many hosts and servers."""
