"""The messages of MCP, their ids and headers, and the rules of each era. No I/O."""
