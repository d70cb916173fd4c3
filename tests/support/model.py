"""A language model that does as it is told, behind OpenAI's two APIs, Anthropic's and Gemini's, streamed or not."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_USAGE = {"input_tokens": 1, "output_tokens": 1}


class Model(ThreadingHTTPServer):
    """It makes `calls` one a turn, then says "done". A call is the end of a tool's name, and the arguments.

    A call to a tool that was not offered is passed over, unless it is = and the whole name.
    `turns` has the body of each request that offered any tool.
    """

    def __init__(self, calls=(), port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.turns = list(calls), []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def next_call(self, body):
        tools = offered(body)
        self.turns += [body] if tools else []
        possible = [(name, arguments) for end, arguments in self.calls for name in tools if name.endswith(end)]
        possible += [(end[1:], arguments) for end, arguments in self.calls if end.startswith("=") and tools]
        done = len(results(body))
        return (f"call_{done}", *possible[done]) if done < len(possible) else None


def offered(body):
    """The input schema of each tool in a request. Codex groups tools, and those are named `namespace/name`."""
    found = {}
    for tool in body.get("tools") or ():
        prefix = f"{tool['name']}/" if "tools" in tool else ""
        for each in tool.get("functionDeclarations") or tool.get("tools") or [tool.get("function", tool)]:
            schemas = [each[key] for key in ("parameters", "input_schema", "parametersJsonSchema") if key in each]
            found |= {prefix + each["name"]: next(iter(schemas), None)} if "name" in each else {}
    return found


def results(body):
    """What a request tells the model of its earlier calls, each as JSON text."""
    items = [each for key in ("input", "messages", "contents") if isinstance(body.get(key), list) for each in body[key]]
    parts = [
        part for each in items for key in ("content", "parts") if isinstance(each.get(key), list) for part in each[key]
    ]
    kinds = ("tool", "function_call_output", "tool_result")
    return [
        json.dumps(each)
        for each in items + parts
        if each.get("type") in kinds or each.get("role") in kinds or "functionResponse" in each
    ]


# Each API gives the whole answer, and the events that stream it.
def _chat(call):
    message = {"role": "assistant", "content": None if call else "done"}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        message["tool_calls"] = [{"index": 0, "id": call[0], "type": "function", "function": function}]
    head = {"id": "c", "created": 1, "model": "mock"}
    head["usage"] = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    chunk = head | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
    return head | {"object": "chat.completion", "choices": [choice | {"message": message}]}, [chunk, "[DONE]"]


def _responses(call):
    text = {"type": "output_text", "text": "done", "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [text]}
    if call:
        namespace, _, name = call[1].rpartition("/")
        item = {"type": "function_call", "id": f"fc_{call[0]}", "call_id": call[0], "name": name}
        item |= {"arguments": json.dumps(call[2])} | ({"namespace": namespace} if namespace else {})
    whole = {"id": "r", "object": "response", "created_at": 1, "model": "mock", "status": "completed", "output": [item]}
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole["usage"] = _USAGE | details | {"total_tokens": 2}
    return whole, [
        {"type": "response.created", "response": whole | {"output": []}},
        *({"type": f"response.output_item.{step}", "output_index": 0, "item": item} for step in ("added", "done")),
        {"type": "response.completed", "response": whole},
    ]


def _messages(call):
    block, delta = {"type": "text", "text": "done"}, {"type": "text_delta", "text": ""}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    end = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    start = {"id": f"m_{call and call[0]}", "type": "message", "role": "assistant", "model": "mock", "usage": _USAGE}
    return start | end | {"content": [block]}, [
        {"type": "message_start", "message": start | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block | ({"input": {}} if call else {})},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": _USAGE},
        {"type": "message_stop"},
    ]


def _gemini(call):
    part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": "done"}
    whole = {"candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    return whole, [whole]


_APIS = {"/chat/completions": _chat, "/responses": _responses, "/messages": _messages, "enerateContent": _gemini}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        data, path = self.rfile.read(int(self.headers["Content-Length"])), self.path.partition("?")[0]
        if not (api := next((api for end, api in _APIS.items() if path.endswith(end)), None)):
            return self.send_error(404)
        body = json.loads(data)
        whole, events = api(self.server.next_call(body))
        is_streamed = body.get("stream") or ":stream" in path
        text = "".join(map(_event, events)) if is_streamed else json.dumps(whole)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_streamed else "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        return self.wfile.write(text.encode())


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
