"""A LangChain agent with a guarded server's tools.

python langchain_agent.py MODEL-URL MODEL PROMPT SERVER-COMMAND...
"""

import asyncio
import sys

from langchain.agents import create_agent
from langchain_mcp_adapters.tools import load_mcp_tools
from langchain_openai import ChatOpenAI
from mcp import ClientSession, StdioServerParameters, stdio_client

from schemaward_guard import guard


async def main(url, model, prompt, command, *args):
    transport = stdio_client(StdioServerParameters(command=command, args=list(args)))
    async with guard(transport, name="example") as streams, ClientSession(*streams) as session:
        await session.initialize()
        agent = create_agent(ChatOpenAI(model=model, base_url=url), await load_mcp_tools(session))
        print((await agent.ainvoke({"messages": prompt}))["messages"][-1].text)


asyncio.run(main(*sys.argv[1:])) if len(sys.argv) > 4 else sys.exit(__doc__)
