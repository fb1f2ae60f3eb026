"""More wire formats: Gemini, Bedrock, Vertex and Ollama. See wires.py."""

import base64
import json
import struct
import zlib

from tests.hosts.wires import Messages, Part, Wire, halves


def _aws_event(kind, payload):
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(">B", len(name))
        + name.encode()
        + struct.pack(">BH", 7, len(value))
        + value.encode()
        for name, value in fields.items()
    )
    data = json.dumps(payload).encode()
    message = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + data
    return message + struct.pack(">I", zlib.crc32(message))


class _Bedrock:
    stream_type = "application/vnd.amazon.eventstream"
    error_headers = (("x-amzn-ErrorType", "ValidationException"),)

    def overflow(self, tokens, window):
        return "Input is too long for requested model."

    def error(self, message, code):
        return {"message": message}


class Invoke(_Bedrock, Messages):
    route = r"/model/(?P<model>.+)/invoke(?P<stream>-with-response-stream)?$"

    def framed(self, event):
        return _aws_event("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})


class RawPredict(Messages):
    route = r"/models/(?P<model>[^/]+):(?:rawPredict|(?P<stream>streamRawPredict))$"


class Converse(_Bedrock, Wire):
    name, history = "converse", "messages"
    route = r"/model/(?P<model>.+)/converse(?P<stream>-stream)?$"

    def tools(self, body):
        listed = body.get("toolConfig", {}).get("tools", [])
        return [tool["toolSpec"] for tool in listed if "toolSpec" in tool]

    def parts(self, body):
        yield from (Part("system", b["text"]) for b in body.get("system", []) if "text" in b)
        for at, message in enumerate(body["messages"]):
            for block in message["content"]:
                if call := block.get("toolUse"):
                    text = call["name"] + json.dumps(call["input"])
                    yield Part("call", text, call["toolUseId"], at)
                elif result := block.get("toolResult"):
                    blocks = result["content"]
                    said = (
                        b.get("text") or json.dumps(b["json"])
                        for b in blocks
                        if b.keys() & {"text", "json"}
                    )
                    yield Part("output", "\n".join(said), result["toolUseId"], at)
                    yield from (Part("image", "", "", at) for b in blocks if "image" in b)
                elif thought := block.get("reasoningContent", {}).get("reasoningText"):
                    yield Part("thinking", thought["text"], thought.get("signature", ""), at)
                elif "text" in block:
                    yield Part(message["role"], block["text"], "", at)
                elif "image" in block:
                    yield Part("image", "", "", at)

    def whole(self, request, reply, output_tokens):
        content = []
        if reply.thinking:
            thought = {"text": reply.thinking, "signature": request.sign(reply.thinking)}
            content.append({"reasoningContent": {"reasoningText": thought}})
        if reply.text:
            content.append({"text": reply.text})
        for call in reply.calls:
            use = {"toolUseId": call.id, "name": call.name, "input": call.arguments}
            content.append({"toolUse": use})
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use" if reply.calls else "end_turn",
            "usage": {
                "inputTokens": request.tokens,
                "outputTokens": output_tokens,
                "totalTokens": request.tokens + output_tokens,
            },
            "metrics": {"latencyMs": 1},
        }

    def events(self, whole):
        yield "messageStart", {"role": "assistant"}
        for index, block in enumerate(whole["output"]["message"]["content"]):
            where = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                start = {"toolUseId": use["toolUseId"], "name": use["name"]}
                yield "contentBlockStart", where | {"start": {"toolUse": start}}
                deltas = [{"toolUse": {"input": half}} for half in halves(json.dumps(use["input"]))]
            elif "text" in block:
                deltas = [{"text": half} for half in halves(block["text"])]
            else:
                thought = block["reasoningContent"]["reasoningText"]
                deltas = [{"reasoningContent": {key: value}} for key, value in thought.items()]
            yield from (("contentBlockDelta", where | {"delta": delta}) for delta in deltas)
            yield "contentBlockStop", where
        yield "messageStop", {"stopReason": whole["stopReason"]}
        yield "metadata", {"usage": whole["usage"], "metrics": whole["metrics"]}

    def framed(self, event):
        return _aws_event(*event)


class Gemini(Wire):
    name, history = "gemini", "contents"
    route = r"/models/(?P<model>[^/]+):(?:generateContent|(?P<stream>streamGenerateContent))$"

    def tools(self, body):
        return [
            one for tool in body.get("tools", []) for one in tool.get("functionDeclarations", [])
        ]

    def parts(self, body):
        instruction = body.get("systemInstruction", {}).get("parts", [])
        yield from (Part("system", part["text"]) for part in instruction)
        for at, message in enumerate(body["contents"]):
            for part in message["parts"]:
                if call := part.get("functionCall"):
                    text = call["name"] + json.dumps(call.get("args", {}))
                    seal = part.get("thoughtSignature", "")
                    yield Part("call", text, call.get("id") or call["name"], at, seal)
                elif result := part.get("functionResponse"):
                    values = result["response"].values()
                    text = "\n".join(v if isinstance(v, str) else json.dumps(v) for v in values)
                    yield Part("output", text, result.get("id") or result["name"], at)
                    yield from (Part("image", "", "", at) for _ in result.get("parts", []))
                elif "text" in part:
                    kind = "assistant" if message.get("role") == "model" else "user"
                    yield Part("thinking" if part.get("thought") else kind, part["text"], "", at)
                else:
                    yield Part("image", "", "", at)

    def overflow(self, tokens, window):
        return (
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed "
            f"({window})."
        )

    def error(self, message, code):
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}

    def whole(self, request, reply, output_tokens):
        said = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        said += [{"text": reply.text}] if reply.text else []
        calls = [{"functionCall": {"name": c.name, "args": c.arguments}} for c in reply.calls]
        if calls:
            calls[0]["thoughtSignature"] = request.sign(reply.thinking)
        content = {"role": "model", "parts": said + calls}
        return {
            "candidates": [{"content": content, "finishReason": "STOP", "index": 0}],
            "usageMetadata": {
                "promptTokenCount": request.tokens,
                "candidatesTokenCount": output_tokens,
                "totalTokenCount": request.tokens + output_tokens,
            },
            "modelVersion": request.model,
        }

    def events(self, whole):
        [candidate] = whole["candidates"]
        parts = candidate["content"]["parts"]
        for part in parts[:-1]:
            yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0}]}
        last = candidate | {"content": {"role": "model", "parts": parts[-1:]}}
        yield whole | {"candidates": [last]}


class Ollama(Wire):
    name, history, route = "ollama", "messages", r"/api/chat$"
    stream_type = "application/x-ndjson"
    streams_by_default = True

    def parts(self, body):
        """Results answer calls in their order, so neither has an id."""
        for at, message in enumerate(body["messages"]):
            if message.get("thinking"):
                yield Part("thinking", message["thinking"], "", at)
            if message["role"] == "tool":
                yield Part("output", message.get("content", ""), "", at)
            elif message.get("content"):
                yield Part(message["role"], message["content"], "", at)
            yield from (Part("image", "", "", at) for _ in message.get("images") or [])
            for call in message.get("tool_calls") or []:
                function = call["function"]
                yield Part("call", function["name"] + json.dumps(function["arguments"]), "", at)

    def overflow(self, tokens, window):
        """The real one drops the oldest messages without a word, which no test should allow."""
        return "the input length exceeds the context length"

    def error(self, message, code):
        return {"error": message}

    def whole(self, request, reply, output_tokens):
        message = {"role": "assistant", "content": reply.text}
        if reply.thinking:
            message["thinking"] = reply.thinking
        if reply.calls:
            functions = ({"name": call.name, "arguments": call.arguments} for call in reply.calls)
            message["tool_calls"] = [{"function": function} for function in functions]
        counts = {"prompt_eval_count": request.tokens, "eval_count": output_tokens}
        return {"model": request.model, "message": message, "done": True, **counts}

    def events(self, whole):
        yield {"model": whole["model"], "message": whole["message"], "done": False}
        yield whole | {"message": {"role": "assistant", "content": ""}}

    def framed(self, event):
        return json.dumps(event).encode() + b"\n"


class Vercel(Wire):
    """No provider speaks this. It is read so that the rules can judge such a list as well."""

    name, history = "vercel", "messages"

    def parts(self, body):
        for at, message in enumerate(body["messages"]):
            content = message["content"]
            for part in [{"type": "text", "text": content}] if type(content) is str else content:
                if part["type"] == "tool-call":
                    text = part["toolName"] + json.dumps(part["input"])
                    yield Part("call", text, part["toolCallId"], at)
                elif part["type"] == "tool-result":
                    yield Part("output", json.dumps(part["output"]), part["toolCallId"], at)
                elif part["type"] == "reasoning":
                    seal = part.get("providerOptions", {}).get("anthropic", {}).get("signature", "")
                    yield Part("thinking", part["text"], seal, at)
                else:
                    yield Part(message["role"], part.get("text", ""), "", at)
