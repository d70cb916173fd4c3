"""Where `make frameworks` installs each agent framework. None of these environments has Schemaward in it."""

import pytest

from tests.support.schemas import NODE_22, ROOT

HERE = ROOT / "tests/frameworks"
_MCP_1, _MCP_2 = (HERE / name / ".venv/bin/python" for name in ("mcp1", "mcp2"))
# Node finds the AI SDK only from a script below this folder.
INTERPRETERS = {
    "langchain": _MCP_1,
    "pydantic-ai": _MCP_2,
    "openai-agents": _MCP_2,
    "llamaindex": _MCP_2,
    "ai-sdk": NODE_22,
}
ARE_INSTALLED = all(each.exists() for each in (*INTERPRETERS.values(), HERE / "node_modules"))
needs_frameworks = pytest.mark.skipif(not ARE_INSTALLED, reason="run `make frameworks` to install them")
