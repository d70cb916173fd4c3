"""The server that the official conformance suite's scenarios describe, on the Python SDK.

With no argument it speaks stdio. With one, it serves HTTP on that inherited socket.
"""

import asyncio
import base64
import json
import socket
import sys
import warnings

import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared.subscriptions import PromptsListChanged, ToolsListChanged

warnings.simplefilter("ignore")
BUS = InMemorySubscriptionBus()
BYTES = base64.b64encode(b"not much").decode()
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
ROOTS = {"method": "roots/list", "params": {}}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": {"type": "text", "text": "Say something"}}], "maxTokens": 50},
}


def text(said):
    return {"type": "text", "text": said}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "inside"}}


def strings(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": list(names)}


def form(schema):
    return {"method": "elicitation/create", "params": {"message": "Please say", "requestedSchema": schema}}


def titled(count):
    return [{"const": f"value{number}", "title": f"Number {number}"} for number in range(1, count + 1)]


OPTIONS = {"type": "string", "enum": ["option1", "option2", "option3"]}
FORMS = {
    "test_elicitation": strings("username", "email")["properties"],
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": OPTIONS,
        "titledSingle": {"type": "string", "oneOf": titled(3)},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
        "untitledMulti": {"type": "array", "items": OPTIONS},
        "titledMulti": {"type": "array", "items": {"anyOf": titled(3)}},
    },
}
CONTENT = {
    "test_simple_text": [text("Some text.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": BYTES, "mimeType": "audio/wav"}],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Several:"), IMAGE, embedded("test://mixed-content-resource")],
}
NAME = {"user_name": form(strings("name"))}
CONFIRM = {"confirm": form({"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]})}
# For each tool that asks for input: its rounds, each with a state or none.
ROUNDS = {
    "test_streaming_elicitation": [(None, NAME)],
    "test_input_required_result_elicitation": [(None, NAME)],
    "test_input_required_result_sampling": [(None, {"capital_question": SAMPLE})],
    "test_input_required_result_list_roots": [(None, {"client_roots": ROOTS})],
    "test_input_required_result_request_state": [("only", CONFIRM)],
    "test_input_required_result_tampered_state": [("only", CONFIRM)],
    "test_input_required_result_multiple_inputs": [("only", NAME | {"greeting": SAMPLE, "client_roots": ROOTS})],
    "test_input_required_result_multi_round": [
        ("1", {"step1": form(strings("name"))}),
        ("2", {"step2": form(strings("color"))}),
    ],
}
SCHEMAS = {
    "test_sampling": strings("prompt"),
    "test_elicitation": strings("message"),
    "test_header": {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
}
OTHERS = (
    *("test_tool_with_logging", "test_logging_tool", "test_error_handling", "test_tool_with_progress"),
    *("test_missing_capability", "test_input_required_result_capabilities"),
    *("test_trigger_tool_change", "test_trigger_prompt_change"),
)
PROMPTS = {
    "test_simple_prompt": lambda given: [text("A prompt.")],
    "test_prompt_with_arguments": lambda given: [text(f"arg1='{given['arg1']}', arg2='{given['arg2']}'")],
    "test_prompt_with_embedded_resource": lambda given: [embedded(given["resourceUri"]), text("Read it.")],
    "test_prompt_with_image": lambda given: [IMAGE, text("Look at it.")],
    "test_input_required_result_prompt": lambda given: [text("With context.")],
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Static text."},
    "test://static-binary": {"mimeType": "image/png", "blob": BYTES},
    "test://template/123/data": {"mimeType": "application/json", "text": json.dumps({"id": "123"})},
}


def still_wanted(rounds, params):
    """The result that asks for the next round, or None after the last."""
    states = [state for state, _ in rounds]
    if params.request_state not in (None, *states):
        raise MCPError(types.INVALID_PARAMS, "that state is not ours")
    at = states.index(params.request_state) if params.request_state else 0
    at += rounds[at][1].keys() <= (params.input_responses or {}).keys()
    if at == len(rounds):
        return None
    return types.InputRequiredResult.model_validate({"inputRequests": rounds[at][1], "requestState": rounds[at][0]})


async def list_tools(context, params):
    names = dict.fromkeys((*CONTENT, *FORMS, *ROUNDS, *SCHEMAS, *OTHERS))
    tools = [
        {"name": name, "description": name, "inputSchema": SCHEMAS.get(name, {"type": "object"})} for name in names
    ]
    return types.ListToolsResult.model_validate({"tools": tools})


async def call_tool(context, params):
    name, session = params.name, context.session
    offered = (context.params or {}).get("_meta", {}).get("io.modelcontextprotocol/clientCapabilities", {})
    content, rounds = CONTENT.get(name, [text("Done, state-ok.")]), ROUNDS.get(name)
    if name == "test_input_required_result_capabilities":
        rounds = [
            (
                None,
                {
                    key: each
                    for key, each in (("sampling", SAMPLE), ("elicitation", form(strings("a"))))
                    if key in offered
                },
            )
        ]
    if rounds and (wanted := still_wanted(rounds, params)):
        return wanted
    if name in FORMS:
        answer = await session.elicit_form(
            "Please say", {"type": "object", "properties": FORMS[name]}, context.request_id
        )
        content = [text(f"Elicitation completed: action={answer.action}, content={answer.content}")]
    elif name == "test_sampling":
        messages = [types.SamplingMessage(role="user", content=types.TextContent(text=params.arguments["prompt"]))]
        answer = await session.create_message(messages, max_tokens=100, related_request_id=context.request_id)
        content = [text(f"LLM response: {answer.content.text}")]
    elif name == "test_missing_capability" and "sampling" not in offered:
        raise MCPError(-32021, "it needs sampling", {"requiredCapabilities": {"sampling": {}}})
    elif name.startswith("test_trigger"):
        await BUS.publish(ToolsListChanged() if "tool" in name else PromptsListChanged())
    for step in (0, 50, 100) if "logging" in name or "progress" in name else ():
        if "logging" in name:
            await session.send_log_message("info", f"step {step}", related_request_id=context.request_id)
        else:
            await session.report_progress(step, 100)
        await asyncio.sleep(0.05)
    return types.CallToolResult.model_validate({"content": content, "isError": name == "test_error_handling"})


async def get_prompt(context, params):
    if "input_required" in params.name and (
        wanted := still_wanted([(None, {"user_context": form(strings("context"))})], params)
    ):
        return wanted
    messages = [{"role": "user", "content": each} for each in PROMPTS[params.name](params.arguments)]
    return types.GetPromptResult.model_validate({"messages": messages})


async def read_resource(context, params):
    if (uri := str(params.uri)) not in RESOURCES:
        raise MCPError(types.INVALID_PARAMS, "no such resource", {"uri": uri})
    return types.ReadResourceResult.model_validate({"contents": [{"uri": uri, **RESOURCES[uri]}]})


def always(kind, **members):
    async def handler(context, params):
        return kind.model_validate(members)

    return handler


server = Server(
    "fixture",
    version="1",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_prompts=always(types.ListPromptsResult, prompts=[{"name": name, "description": name} for name in PROMPTS]),
    on_get_prompt=get_prompt,
    on_list_resources=always(
        types.ListResourcesResult, resources=[{"uri": uri, "name": uri, "description": uri} for uri in RESOURCES]
    ),
    on_list_resource_templates=always(
        types.ListResourceTemplatesResult,
        resourceTemplates=[{"uriTemplate": "test://template/{id}/data", "name": "data"}],
    ),
    on_read_resource=read_resource,
    on_subscribe_resource=always(types.EmptyResult),
    on_unsubscribe_resource=always(types.EmptyResult),
    on_set_logging_level=always(types.EmptyResult),
    on_completion=always(types.CompleteResult, completion={"values": []}),
    on_subscriptions_listen=ListenHandler(BUS),
)


async def on_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options(NotificationOptions(True, True, True)))


if __name__ == "__main__":
    if sys.argv[1:]:
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical", timeout_graceful_shutdown=1)
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        asyncio.run(on_stdio())
