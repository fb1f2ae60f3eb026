"""The least of a model provider that a host will talk to: one call or one sentence, streamed."""

import json
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
ToolCall = tuple[str, Json]
"""A tool's name and its arguments."""

_LAST_WORD = "The logs are read."
_OUTPUT_TOKENS = 30


@contextmanager
def serve(respond: Callable[[Json], tuple[int, ToolCall | None]]) -> Iterator[str]:
    """Yields the address. `respond` takes a request's body, and gives its size and the call."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

        def do_GET(self) -> None:
            # A 426 makes a client that prefers WebSockets fall back to HTTP at once.
            self.send_error(426 if self.headers.get("Upgrade") else 404)

        def do_POST(self) -> None:
            raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            wire = _WIRES.get(self.path.partition("?")[0].rpartition("/")[2])
            if wire is None:
                return self.send_error(404)
            body = json.loads(raw)
            events = wire(body.get("model", ""), *respond(body))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            return self.wfile.writelines(event.encode() for event in events)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _messages(model: str, size: int, call: ToolCall | None) -> Iterator[str]:
    usage = {"input_tokens": size, "output_tokens": _OUTPUT_TOKENS}
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": _LAST_WORD}
    if call:
        block = {"type": "tool_use", "id": _id("toolu"), "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model}
    yield _event("message_start", message=message | {"content": [], "usage": usage})
    yield _event("content_block_start", index=0, content_block=block)
    yield _event("content_block_delta", index=0, delta=delta)
    yield _event("content_block_stop", index=0)
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    yield _event("message_delta", delta=stop, usage=usage)
    yield _event("message_stop")


def _chat(model: str, size: int, call: ToolCall | None) -> Iterator[str]:
    delta: Json = {"role": "assistant", "content": _LAST_WORD}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        entry = {"index": 0, "id": _id("call"), "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [entry]}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": size, "completion_tokens": _OUTPUT_TOKENS}
    usage["total_tokens"] = size + _OUTPUT_TOKENS
    chunk = {"id": _id("chat"), "object": "chat.completion.chunk", "created": 1, "model": model}
    yield f"data: {json.dumps(chunk | {'choices': [choice]})}\n\n"
    yield f"data: {json.dumps(chunk | {'choices': [], 'usage': usage})}\n\n"
    yield "data: [DONE]\n\n"


def _responses(model: str, size: int, call: ToolCall | None) -> Iterator[str]:
    content = [{"type": "output_text", "text": _LAST_WORD, "annotations": []}]
    item: Json = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
    if call:
        item = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "name": call[0]}
        item["arguments"] = json.dumps(call[1])
    usage = {"input_tokens": size, "output_tokens": _OUTPUT_TOKENS}
    usage["total_tokens"] = size + _OUTPUT_TOKENS
    response: Json = {"id": _id("resp"), "object": "response", "created_at": 1, "model": model}
    yield _event("response.created", response=response | {"status": "in_progress", "output": []})
    yield _event("response.output_item.added", output_index=0, item=item)
    yield _event("response.output_item.done", output_index=0, item=item)
    done = {"status": "completed", "output": [item], "usage": usage}
    yield _event("response.completed", response=response | done)


def _event(kind: str, **fields: object) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def _id(prefix: str) -> str:
    return prefix + uuid.uuid4().hex[:16]


_WIRES = {"messages": _messages, "completions": _chat, "responses": _responses}
"""By the last part of the path."""
