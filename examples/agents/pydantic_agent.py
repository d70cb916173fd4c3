"""A pydantic-ai agent with a guarded server's tools. It takes no SDK transport, so the proxy is its server's command.

python pydantic_agent.py MODEL-URL MODEL PROMPT SERVER-COMMAND...
"""

import sys

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


def main(url, model, prompt, *command):
    server = StdioTransport("schemaward", ["proxy", "--shared", "--name", "example", "--", *command], keep_alive=False)
    agent = Agent(OpenAIChatModel(model, provider=OpenAIProvider(base_url=url)), toolsets=[MCPToolset(server)])
    print(agent.run_sync(prompt).output)


main(*sys.argv[1:]) if len(sys.argv) > 4 else sys.exit(__doc__)
