"""Conversations for tests, written once and spelled in each API format."""

import json
from dataclasses import dataclass, field

API_FORMATS = ("anthropic", "chat", "responses")
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501


@dataclass
class Use:
    """One tool call and its result."""

    id: str
    output: str
    name: str = "read"
    arguments: dict = field(default_factory=dict)
    image: bool = False


def source(name, functions=30):
    """A plausible source file in which every line is unique."""
    return "".join(
        f"def {name}_step_{n}(order):\n"
        f"    total_{name}_{n} = order.price * {n} + order.shipping\n"
        f"    return round(total_{name}_{n}, 2)\n\n"
        for n in range(functions)
    )


def reads(count, functions=30, first=0):
    return [
        Use(f"call_{n}", source(f"part{n}", functions), "read", {"path": f"src/part{n}.py"})
        for n in range(first, first + count)
    ]


def conversation(steps, api="chat", closing="Done.", thinking=False):
    """Each step is a `Use`, a list of parallel ones, or something the user says."""
    messages = [{"role": "user", "content": "Fix the totals. Never touch the schema."}]
    for step in steps:
        if isinstance(step, str):
            messages.append({"role": "user", "content": step})
        else:
            messages += _TURNS[api](step if isinstance(step, list) else [step], thinking)
    if closing:
        messages.append({"role": "assistant", "content": closing})
    return messages


def _anthropic(uses, thinking):
    thought = {"type": "thinking", "thinking": "Next step.", "signature": f"sig-{uses[0].id}"}
    image = {"type": "base64", "media_type": "image/png", "data": PIXEL}
    calls = [{"type": "tool_use", "id": u.id, "name": u.name, "input": u.arguments} for u in uses]
    results = [
        {
            "type": "tool_result",
            "tool_use_id": use.id,
            "content": _content(use, "text", {"type": "image", "source": image}),
            "x_unknown": 1,
        }
        for use in uses
    ]
    return [
        {"role": "assistant", "content": [thought] * thinking + calls},
        {"role": "user", "content": results},
    ]


def _chat(uses, thinking):
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}}
    calls = [
        {
            "id": use.id,
            "type": "function",
            "function": {"name": use.name, "arguments": json.dumps(use.arguments)},
        }
        for use in uses
    ]
    return [
        {"role": "assistant", "content": None, "tool_calls": calls},
        *(
            {"role": "tool", "tool_call_id": u.id, "content": _content(u, "text", image), "x": 1}
            for u in uses
        ),
    ]


def _responses(uses, thinking):
    thought = {"type": "reasoning", "summary": [], "encrypted_content": f"sealed-{uses[0].id}"}
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"}
    calls = [
        {
            "type": "function_call",
            "call_id": use.id,
            "name": use.name,
            "arguments": json.dumps(use.arguments),
        }
        for use in uses
    ]
    results = [
        {
            "type": "function_call_output",
            "call_id": use.id,
            "output": _content(use, "input_text", image),
            "x_unknown": 1,
        }
        for use in uses
    ]
    return [thought] * thinking + calls + results


def _content(use, text_type, image):
    if not use.image:
        return use.output
    return [{"type": text_type, "text": use.output}] * bool(use.output) + [image]


_TURNS = {"anthropic": _anthropic, "chat": _chat, "responses": _responses}


def results_in(messages):
    """Each tool result's holder and the key of its content, found without the product's help."""
    for message in messages:
        if message.get("role") == "tool":
            yield message, "content"
        elif message.get("type") == "function_call_output":
            yield message, "output"
        elif isinstance(message.get("content"), list):
            yield from ((b, "content") for b in message["content"] if b["type"] == "tool_result")


def texts_in(messages):
    contents = (holder[key] for holder, key in results_in(messages))
    return [c if isinstance(c, str) else "".join(p.get("text", "") for p in c) for c in contents]


def blocks(call=(), result=()):
    """Explicit blocks: an old verified read that has nothing to do with the goal, then talk."""
    pair = [
        {"id": "call", "kind": "tool_call", "text": "weather", "tool": "web_search"},
        {"id": "result", "kind": "tool_result", "text": "Sunny spells."},
    ]
    pair[0] |= {"call_id": "c1", "verified_read": True, **dict(call)}
    pair[1] |= {"call_id": "c1", **dict(result)}
    talk = [{"id": f"m{n}", "kind": "user", "text": f"Remark {n}."} for n in range(6)]
    return {"goal": "Fix the invoice rounding", "blocks": pair + talk}
