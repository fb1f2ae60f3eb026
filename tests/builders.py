"""Conversations for tests, written once and spelled in each API format."""

import copy
import json
from dataclasses import dataclass, field

from tests.hosts import rules

API_FORMATS = ("anthropic", "chat", "responses")
ALL_FORMATS = tuple(rules.BY_FORMAT)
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
    """Each step is a `Use`, a list of parallel ones, or something the user says.

    With `thinking` each step has some, sealed so that the scripted provider accepts it. A string
    is taken as its text.
    """
    wire, signer, messages = rules.BY_FORMAT[api], rules.Signer(), []
    thought = "Next step." if thinking is True else thinking

    for step in ["Fix the totals. Never touch the schema.", *steps]:
        if isinstance(step, str):
            new = [said("user", step, api)]
        else:
            uses = step if isinstance(step, list) else [step]
            # The rules read only the start of a seal. Its end lets a test tell whose it is.
            seal = f"{signer.sign(thought)}sig-{uses[0].id}"
            new = _TURNS[api](uses, thought and (thought, seal))
        for part in wire.parts({wire.history: new}) if thought else ():
            signer.add(part)
        if api == "converse" and messages and messages[-1]["role"] == new[0]["role"]:
            messages[-1]["content"] += new.pop(0)["content"]
        messages += new
    if closing:
        messages.append(said("assistant", closing, api))
    return messages


def said(role, text, api="chat"):
    if api == "gemini":
        return {"role": "model" if role == "assistant" else role, "parts": [{"text": text}]}
    return {"role": role, "content": [{"text": text}] if api == "converse" else text}


def history_key(api):
    """The field of a request body that holds the messages."""
    return rules.BY_FORMAT[api].history


def _anthropic(uses, thinking):
    thought = (
        [{"type": "thinking", "thinking": thinking[0], "signature": thinking[1]}]
        if thinking
        else []
    )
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
        {"role": "assistant", "content": thought + calls},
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
    reply = {"role": "assistant", "content": None, "tool_calls": calls}
    if thinking:
        detail = {"type": "reasoning.text", "text": thinking[0], "signature": thinking[1]}
        reply["reasoning_details"] = [detail]
    return [
        reply,
        *(
            {"role": "tool", "tool_call_id": u.id, "content": _content(u, "text", image), "x": 1}
            for u in uses
        ),
    ]


def _responses(uses, thinking):
    thought = []
    if thinking:
        summary = [{"type": "summary_text", "text": thinking[0]}]
        thought = [{"type": "reasoning", "summary": summary, "encrypted_content": thinking[1]}]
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
    return thought + calls + results


def _gemini(uses, thinking):
    calls, results = [], []
    for use in uses:
        named = {"name": use.name} | ({"id": use.id} if use.id else {})
        calls.append({"functionCall": named | {"args": use.arguments}})
        result = named | {"response": {"output": use.output}}
        if use.image:
            result["parts"] = [{"inlineData": {"mimeType": "image/png", "data": PIXEL}}]
        results.append({"functionResponse": result})
    if thinking:
        calls[0]["thoughtSignature"] = thinking[1]
        calls.insert(0, {"text": thinking[0], "thought": True})
    return [{"role": "model", "parts": calls}, {"role": "user", "parts": results}]


def _converse(uses, thinking):
    image = {"image": {"format": "png", "source": {"bytes": PIXEL}}}
    calls, results = [], []
    if thinking:
        thought = {"text": thinking[0], "signature": thinking[1]}
        calls.append({"reasoningContent": {"reasoningText": thought}})
    for use in uses:
        calls.append({"toolUse": {"toolUseId": use.id, "name": use.name, "input": use.arguments}})
        content = [{"text": use.output}] * bool(use.output) + [image] * use.image
        results.append({"toolResult": {"toolUseId": use.id, "content": content}})
    return [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]


def _vercel(uses, thinking):
    image = {"type": "media", "data": PIXEL, "mediaType": "image/png"}
    calls, results = [], []
    if thinking:
        options = {"anthropic": {"signature": thinking[1]}}
        calls.append({"type": "reasoning", "text": thinking[0], "providerOptions": options})
    for use in uses:
        named = {"toolCallId": use.id, "toolName": use.name}
        calls.append({"type": "tool-call", **named, "input": use.arguments})
        output = {"type": "content" if use.image else "text", "value": _content(use, "text", image)}
        results.append({"type": "tool-result", **named, "output": output, "x_unknown": 1})
    return [{"role": "assistant", "content": calls}, {"role": "tool", "content": results}]


def _ollama(uses, thinking):
    """With an empty id, a call is as the Python SDK has it. Newer servers give ids."""
    reply, results = {"role": "assistant", "content": "", "tool_calls": []}, []
    if thinking:
        reply["thinking"] = thinking[0]
    for use in uses:
        call = {"function": {"name": use.name, "arguments": use.arguments}}
        result = {"role": "tool", "tool_name": use.name, "content": use.output}
        if use.id:
            call["id"] = result["tool_call_id"] = use.id
        if use.image:
            result["images"] = [PIXEL]
        reply["tool_calls"].append(call)
        results.append(result)
    return [reply, *results]


def _content(use, text_type, image):
    if not use.image:
        return use.output
    return [{"type": text_type, "text": use.output}] * bool(use.output) + [image]


_TURNS = {
    "anthropic": _anthropic,
    "chat": _chat,
    "responses": _responses,
    "gemini": _gemini,
    "converse": _converse,
    "vercel": _vercel,
    "ollama": _ollama,
}


def results_in(messages):
    """Each tool result's holder and the key of its content, found without the product's help."""
    for message in messages:
        blocks = message.get("parts") or message.get("content")
        blocks = blocks if isinstance(blocks, list) else []
        if message.get("role") == "tool" and not any("toolCallId" in block for block in blocks):
            yield message, "content"
        elif message.get("type") == "function_call_output":
            yield message, "output"
        for block in blocks:
            if block.get("type") == "tool_result":
                yield block, "content"
            elif block.get("type") == "tool-result":
                yield block["output"], "value"
            elif "toolResult" in block:
                yield block["toolResult"], "content"
            elif "functionResponse" in block:
                yield block["functionResponse"], "response"


def texts_in(messages):
    contents = (holder[key] for holder, key in results_in(messages))
    contents = (c["output"] if isinstance(c, dict) else c for c in contents)
    return [c if isinstance(c, str) else "".join(p.get("text", "") for p in c) for c in contents]


def without_outputs(messages):
    """A copy in which every result's text and images are blanked."""
    messages = copy.deepcopy(messages)
    for holder, key in results_in(messages):
        holder[key] = None
        holder.pop("images", None)  # Ollama's
        holder.pop("parts", None)  # Gemini's
    return messages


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
