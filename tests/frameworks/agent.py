"""Runs an agent of one framework, in that framework's environment: `agent.py FRAMEWORK MODEL-URL SERVER-COMMAND...`.

Each line of input names a provider. The agent lists the server's tools afresh, runs to its end with that provider's
adapter, and a line of output says how it ended. agent.mjs does the same for the AI SDK. LangChain also takes
several commands, with `+` between them.
"""

import asyncio
import gc
import json
import sys
import traceback
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import groupby

FRAMEWORK, URL, COMMAND, *WORDS = sys.argv[1:]
GEMINI = "gemini-2.5-flash"
OPENAI = {"base_url": f"{URL}/v1", "api_key": "dummy"}
MOST_TURNS = 100


@asynccontextmanager
async def session(command, *words):
    from mcp import ClientSession, StdioServerParameters
    from mcp.client.stdio import stdio_client

    async with (
        stdio_client(StdioServerParameters(command=command, args=list(words))) as streams,
        ClientSession(*streams) as opened,
    ):
        await opened.initialize()
        yield opened


@asynccontextmanager
async def langchain():
    from langchain.agents import create_agent
    from langchain_google_genai import ChatGoogleGenerativeAI
    from langchain_mcp_adapters.tools import load_mcp_tools
    from langchain_openai import ChatOpenAI

    models = {
        "openai": ChatOpenAI(model="gpt-4.1", **OPENAI),
        "gemini": ChatGoogleGenerativeAI(model=GEMINI, base_url=URL, api_key="dummy"),
    }

    async def run(provider):
        agent = create_agent(models[provider], [tool for server in servers for tool in await load_mcp_tools(server)])
        return (await agent.ainvoke({"messages": "hi"}))["messages"][-1].text

    commands = [[*words] for is_between, words in groupby([COMMAND, *WORDS], "+".__eq__) if not is_between]
    async with AsyncExitStack() as stack:
        servers = [await stack.enter_async_context(session(*each)) for each in commands]
        yield run


@asynccontextmanager
async def pydantic_ai():
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.qwen import qwen_model_profile
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    models = {
        "openai": OpenAIChatModel("gpt-4.1", provider=OpenAIProvider(**OPENAI)),
        "gemini": GoogleModel(GEMINI, provider=GoogleProvider(base_url=URL, api_key="dummy")),
        # This profile inlines references.
        "qwen": OpenAIChatModel("qwen3", provider=OpenAIProvider(**OPENAI), profile=qwen_model_profile("qwen3")),
    }

    async def run(provider):
        return (await Agent(models[provider], toolsets=[server]).run("hi")).output

    async with MCPToolset(StdioTransport(COMMAND, WORDS), cache_tools=False, init_timeout=120) as server:
        yield run


@asynccontextmanager
async def openai_agents():
    from agents import Agent, OpenAIResponsesModel, Runner, set_tracing_disabled
    from agents.mcp import MCPServerStdio
    from openai import AsyncOpenAI

    set_tracing_disabled(True)
    models = {"openai": OpenAIResponsesModel("gpt-4.1", AsyncOpenAI(**OPENAI))}

    async def run(provider):
        agent = Agent("agent", model=models[provider], mcp_servers=[server])
        return (await Runner.run(agent, "hi", max_turns=MOST_TURNS)).final_output

    async with MCPServerStdio({"command": COMMAND, "args": WORDS}, client_session_timeout_seconds=120) as server:
        yield run


@asynccontextmanager
async def llamaindex():
    from google.oauth2.credentials import Credentials
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.llms.google_genai import GoogleGenAI
    from llama_index.llms.openai import OpenAI
    from llama_index.tools.mcp import McpToolSpec

    # Given both sizes, it does not ask the provider for them.
    sizes = {"context_window": 1_000_000, "max_tokens": 1000}
    vertex = {"credentials": Credentials("dummy"), "project": "dummy", "location": "global"}
    models = {
        "openai": OpenAI("gpt-4.1", api_base=f"{URL}/v1", api_key="dummy"),
        "gemini": GoogleGenAI(GEMINI, vertexai_config=vertex, http_options={"base_url": URL}, **sizes),
        "gemini-by-key": GoogleGenAI(GEMINI, api_key="dummy", http_options={"base_url": URL}, **sizes),
    }

    async def run(provider):
        tools = await McpToolSpec(server).to_tool_list_async()
        agent = FunctionAgent(tools=tools, llm=models[provider], streaming=False)
        return str(await agent.run("hi", max_iterations=MOST_TURNS))

    async with session(COMMAND, *WORDS) as server:
        yield run


async def main():
    frameworks = {each.__name__.replace("_", "-"): each for each in (langchain, pydantic_ai, openai_agents, llamaindex)}
    async with frameworks[FRAMEWORK]() as run:
        print("{}", flush=True)
        while provider := (await asyncio.to_thread(sys.stdin.readline)).strip():
            try:
                outcome = {"answer": await run(provider)}
            except Exception as error:
                traceback.print_exc(-6)
                outcome = {"error": repr(error)[:500]}
            print(json.dumps(outcome), flush=True)


# By default the collector walks the frameworks' many objects again and again.
gc.set_threshold(200_000)
asyncio.run(main())
