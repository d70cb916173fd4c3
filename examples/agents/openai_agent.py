"""An openai-agents agent with a guarded server's tools.

python openai_agent.py MODEL-URL MODEL PROMPT SERVER-COMMAND...
"""

import asyncio
import sys

from agents import Agent, OpenAIProvider, RunConfig, Runner
from agents.mcp import MCPServerStdio

from schemaward_guard import guard


class GuardedServer(MCPServerStdio):
    def create_streams(self):
        return guard(super().create_streams(), name=self.name)


async def main(url, model, prompt, command, *args):
    # Traces would go to OpenAI, whatever the model's URL is.
    config = RunConfig(model=model, model_provider=OpenAIProvider(base_url=url), tracing_disabled=True)
    async with GuardedServer({"command": command, "args": list(args)}, name="example") as server:
        print((await Runner.run(Agent("assistant", mcp_servers=[server]), prompt, run_config=config)).final_output)


asyncio.run(main(*sys.argv[1:])) if len(sys.argv) > 4 else sys.exit(__doc__)
