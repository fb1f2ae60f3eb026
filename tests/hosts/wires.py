"""Anthropic's and OpenAI's wire formats as a provider sees them: read a request, write a reply.

Written apart from `jev_prune.formats`, so that a mistake there cannot hide itself here.
"""

import itertools
import json
import re
from dataclasses import dataclass, field

WANTS_THINKING = re.compile("deepseek|kimi|glm|minimax", re.IGNORECASE)
FOLLOWS_REASONING = "_reasoned"
"""Ends the id of an item that the model wrote right after a reasoning item."""

_serial = itertools.count(1)


@dataclass
class Call:
    name: str
    arguments: dict | str
    """A string makes it a Responses custom tool call."""
    id: str = field(default_factory=lambda: f"call{next(_serial):06}")
    extra: dict = field(default_factory=dict)
    """More fields for the Responses item, such as `namespace`."""


@dataclass
class Reply:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    thinking: str = ""


@dataclass(frozen=True)
class Part:
    kind: str
    """system, user, assistant, thinking, call, output, image, opaque, server call or result."""
    text: str
    id: str = ""
    """A call's id, or a thinking block's signature."""
    message: int = field(default=-1, compare=False, repr=False)
    seal: str = field(default="", compare=False, repr=False)
    """Gemini's signature, which stands on a call."""


def _content(kind, content, message, call_id=""):
    blocks = [{"text": content}] if isinstance(content, str) else content or []
    texts = [block["text"] for block in blocks if "text" in block]
    if texts or kind == "output":
        yield Part(kind, "\n".join(texts), call_id, message)
    for block in blocks:
        if block.get("type") in ("image", "image_url", "input_image"):
            yield Part("image", "", "", message)


def _role(message):
    return "system" if message["role"] == "developer" else message["role"]


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


class Wire:
    stream_type = "text/event-stream"
    streams_by_default = False
    error_headers = ()

    def tools(self, body):
        return [tool.get("function", tool) for tool in body.get("tools") or []]

    def framed(self, event):
        text = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
        return (f"event: {event['type']}\n{text}" if "type" in event else text).encode()


class Messages(Wire):
    name, route, history = "messages", "/messages$", "messages"

    def parts(self, body):
        yield from _content("system", body.get("system"), -1)
        for at, message in enumerate(body["messages"]):
            content = message["content"]
            for block in [{"type": "text", "text": content}] if type(content) is str else content:
                if block["type"] == "tool_use":
                    yield Part("call", block["name"] + json.dumps(block["input"]), block["id"], at)
                elif block["type"] == "tool_result":
                    yield from _content("output", block.get("content"), at, block["tool_use_id"])
                elif block["type"] == "thinking":
                    yield Part("thinking", block["thinking"], block.get("signature", ""), at)
                elif block["type"].endswith("_tool_use"):
                    yield Part("server call", json.dumps(block["input"]), block["id"], at)
                elif block["type"].endswith("_tool_result"):
                    text = json.dumps(block["content"])
                    yield Part("server result", text, block["tool_use_id"], at)
                else:
                    yield from _content(_role(message), [block], at)

    def overflow(self, tokens, window):
        return f"prompt is too long: {tokens} tokens > {window} maximum"

    def error(self, message, code):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def whole(self, request, reply, output_tokens):
        content = []
        if reply.thinking:
            signature = request.sign(reply.thinking)
            content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature})
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        for call in reply.calls:
            content.append(
                {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            )
        return {
            "id": f"msg_{next(_serial)}",
            "type": "message",
            "role": "assistant",
            "model": request.model,
            "content": content,
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": request.tokens, "output_tokens": output_tokens},
        }

    def events(self, whole):
        usage = {**whole["usage"], "output_tokens": 1}
        start = {**whole, "content": [], "stop_reason": None, "usage": usage}
        yield {"type": "message_start", "message": start}
        for index, block in enumerate(whole["content"]):
            if block["type"] == "tool_use":
                empty = {"input": {}}
                deltas = [("input_json", "partial_json", json.dumps(block["input"]))]
            else:
                keys = [key for key in block if key != "type"]
                empty = dict.fromkeys(keys, "")
                deltas = [(key, key, block[key]) for key in keys]
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            for kind, key, text in deltas:
                for piece in [text] if kind == "signature" else halves(text):
                    delta = {"type": f"{kind}_delta", key: piece}
                    yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        delta = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": whole["usage"]}
        yield {"type": "message_stop"}


class Chat(Wire):
    name, route, history = "chat", "/chat/completions$", "messages"

    def parts(self, body):
        for at, message in enumerate(body["messages"]):
            if message["role"] == "tool":
                yield from _content("output", message["content"], at, message["tool_call_id"])
                continue
            for block in message.get("thinking_blocks") or message.get("reasoning_details") or []:
                text = block.get("thinking") or block.get("text") or ""
                yield Part("thinking", text, block.get("signature") or "", at)
            if message.get("reasoning_content") and not message.get("thinking_blocks"):
                yield Part("thinking", message["reasoning_content"], "", at)
            yield from _content(_role(message), message.get("content") or None, at)
            for call in message.get("tool_calls") or []:
                function = call["function"]
                seal = call.get("extra_content", {}).get("google", {}).get("thought_signature", "")
                yield Part("call", function["name"] + function["arguments"], call["id"], at, seal)

    def overflow(self, tokens, window):
        return (
            f"This model's maximum context length is {window} tokens. However, your messages "
            f"resulted in {tokens} tokens. Please reduce the length of the messages."
        )

    def error(self, message, code):
        error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
        return {"error": error}

    def whole(self, request, reply, output_tokens):
        message = {"role": "assistant", "content": reply.text or None}
        for call in reply.calls:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            entry = {"id": call.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(entry)
        if reply.thinking and WANTS_THINKING.search(request.model):
            message["reasoning_content"] = reply.thinking
        elif reply.thinking and request.model.startswith("anthropic/"):  # As OpenRouter names it.
            detail = {"text": reply.thinking, "signature": request.sign(reply.thinking)}
            message["reasoning_details"] = [{"type": "reasoning.text", "index": 0, **detail}]
        elif reply.calls and "gemini" in request.model:
            seal = {"thought_signature": request.sign(reply.thinking)}
            message["tool_calls"][0]["extra_content"] = {"google": seal}
        reason = "tool_calls" if reply.calls else "stop"
        return {
            "id": f"chatcmpl-{next(_serial)}",
            "object": "chat.completion",
            "created": 1,
            "model": request.model,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {
                "prompt_tokens": request.tokens,
                "completion_tokens": output_tokens,
                "total_tokens": request.tokens + output_tokens,
            },
        }

    def events(self, whole):
        [choice] = whole["choices"]
        chunk = {**whole, "object": "chat.completion.chunk", "usage": None}
        thinking = {k: v for k, v in choice["message"].items() if k.startswith("reasoning")}
        deltas = [{"role": "assistant", **thinking}]
        deltas += [{"content": piece} for piece in halves(choice["message"]["content"] or "")]
        for index, call in enumerate(choice["message"].get("tool_calls", [])):
            deltas.append({"tool_calls": [{"index": index, **call}]})
        for delta in [*deltas, {}]:
            reason = None if delta else choice["finish_reason"]
            yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
        yield {**chunk, "choices": [], "usage": whole["usage"]}
        yield "[DONE]"


class Responses(Wire):
    name, route, history = "responses", "/responses$", "input"
    error = Chat.error

    def parts(self, body):
        yield from _content("system", body.get("instructions"), -1)
        items = body["input"]
        for at, item in enumerate(
            [{"role": "user", "content": items}] if type(items) is str else items
        ):
            kind = item.get("type", "message")
            if kind == "message":
                yield from _content(_role(item), item["content"], at)
            elif kind in ("function_call", "custom_tool_call"):
                text = item["name"] + item.get("arguments", item.get("input", ""))
                yield Part("call", text, item["call_id"], at)
            elif kind in ("function_call_output", "custom_tool_call_output"):
                yield from _content("output", item["output"], at, item["call_id"])
            elif kind == "reasoning":
                yield Part("thinking", item.get("encrypted_content") or "", "", at)
            elif kind == "agent_message":  # How Codex gives a sub-agent its task.
                yield Part("user", json.dumps(item["content"]), "", at)
            else:
                yield Part("opaque", json.dumps(item), "", at)

    def overflow(self, tokens, window):
        return "Your input exceeds the context window of this model. Please adjust your input."

    def whole(self, request, reply, output_tokens):
        output = []
        if reply.thinking:
            output.append({"type": "reasoning", "summary": [], "encrypted_content": reply.thinking})
        if request.asks_for_compaction_item:
            output.append({"type": "compaction", "encrypted_content": reply.text})
        elif reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            output.append(
                {"type": "message", "role": "assistant", "status": "completed", "content": content}
            )
        for call in reply.calls:
            if isinstance(call.arguments, str):
                item = {"type": "custom_tool_call", "input": call.arguments}
            else:
                item = {"type": "function_call", "arguments": json.dumps(call.arguments)}
            output.append({**item, "call_id": call.id, "name": call.name, **call.extra})
        output = [{"id": f"item_{next(_serial)}", **item} for item in output]
        if reply.thinking and output[1:]:
            output[1]["id"] += FOLLOWS_REASONING
        return {
            "id": f"resp_{next(_serial)}",
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": request.model,
            "output": output,
            "usage": {
                "input_tokens": request.tokens,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": request.tokens + output_tokens,
            },
        }

    def events(self, whole):
        for number, (kind, fields) in enumerate(self._events(whole)):
            yield {"type": f"response.{kind}", "sequence_number": number, **fields}

    def _events(self, whole):
        started = {**whole, "status": "in_progress", "output": [], "usage": None, "error": None}
        yield "created", {"response": started}
        for index, item in enumerate(whole["output"]):
            empty = {"content": []} if item["type"] == "message" else {}
            yield "output_item.added", {"output_index": index, "item": item | empty}
            for part in item.get("content", []):
                where = {"item_id": item["id"], "output_index": index, "content_index": 0}
                yield "content_part.added", {**where, "part": {**part, "text": ""}}
                for piece in halves(part["text"]):
                    yield "output_text.delta", {**where, "delta": piece, "logprobs": []}
            yield "output_item.done", {"output_index": index, "item": item}
        yield whole["status"], {"response": whole}
