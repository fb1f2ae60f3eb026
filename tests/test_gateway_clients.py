"""The makers' own clients, each in a tool loop that outgrows its window, through the gateway."""

import itertools
import json
import os
import subprocess
from functools import partial

import pytest

from jev_prune.gateway.server import tls_context
from jev_prune.pruning.markers import recall_ids_in
from jev_prune.store import Store
from tests.gateway_rig import RECALL, WINDOW, gateway
from tests.hosts.provider import DONE, Call, Provider, Reply
from tests.hosts.task import PROMPT, log

CLAUDE = "claude-opus-5-5"
SCHEMA = {"type": "object"}


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    """The clients look for logins and proxies, and must find none."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("AWS_", "GOOGLE_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "dummy")


@pytest.fixture
def provider():
    with Provider(WINDOW) as provider:
        yield provider


@pytest.fixture
def tls(agent, tmp_path, monkeypatch):
    """boto3 sends an API key only over HTTPS. This is the command that the docs give."""
    if agent != "converse":
        return None
    file = tmp_path / "gateway.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 3650"
    names = "-subj /CN=jev-prune -addext subjectAltName=IP:127.0.0.1"
    arguments = [*command.split(), *names.split(), "-keyout", file, "-out", file]
    subprocess.run(arguments, check=True, capture_output=True)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(file))
    return tls_context(file)


def anthropic_agent(url, stream, outputs, cloud=""):
    import anthropic

    connect, model = {
        "": (partial(anthropic.Anthropic, api_key="dummy"), CLAUDE),
        "bedrock": (
            partial(anthropic.AnthropicBedrock, api_key="dummy", aws_region="us-east-1"),
            f"us.anthropic.{CLAUDE}-v1:0",
        ),
        "vertex": (
            partial(anthropic.AnthropicVertex, access_token="dummy", project_id="p", region="us"),
            f"{CLAUDE}@20260801",
        ),
    }[cloud]
    history = [{"role": "user", "content": PROMPT}]
    tools = [{"name": RECALL, "input_schema": SCHEMA}]
    with connect(base_url=url, max_retries=0) as client:
        for output in outputs:
            request = {"model": model, "max_tokens": 999, "messages": history, "tools": tools}
            if stream:
                with client.messages.stream(**request) as events:
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(**request)
            if (last := reply.content[-1]).type == "text":
                return last.text
            result = {"type": "tool_result", "tool_use_id": last.id, "content": output}
            history += [{"role": "assistant", "content": reply.content}]
            history += [{"role": "user", "content": [result]}]
    return None


def chat_agent(url, stream, outputs):
    from openai import OpenAI

    history = [{"role": "user", "content": PROMPT}]
    tools = [{"type": "function", "function": {"name": RECALL, "strict": True}}]
    with OpenAI(base_url=url + "/v1", api_key="dummy", max_retries=0) as client:
        for output in outputs:
            request = {"model": "gpt-5.6", "messages": history, "tools": tools}
            if stream:
                with client.chat.completions.stream(**request) as events:
                    reply = events.get_final_completion().choices[0].message
            else:
                reply = client.chat.completions.create(**request).choices[0].message
            if not reply.tool_calls:
                return reply.content
            call = reply.tool_calls[0].id
            history += [reply, {"role": "tool", "tool_call_id": call, "content": output}]
    return None


def responses_agent(url, stream, outputs):
    from openai import OpenAI

    history = [{"role": "user", "content": PROMPT}]
    request = {"model": "gpt-6.1-sol", "tools": [{"type": "function", "name": RECALL}]}
    with OpenAI(base_url=url + "/v1", api_key="dummy", max_retries=0) as client:
        for output in outputs:
            reply = client.responses.create(**request, input=history, stream=stream)
            reply = list(reply)[-1].response if stream else reply
            if reply.output_text:
                return reply.output_text
            result = {"type": "function_call_output", "call_id": reply.output[-1].call_id}
            history += [*reply.output, result | {"output": output}]
    return None


def gemini_agent(url, stream, outputs, vertexai=False):
    from google import genai
    from google.genai import types

    history = [types.UserContent(PROMPT)]
    config = {"tools": [{"function_declarations": [{"name": RECALL}]}]}
    with genai.Client(vertexai=vertexai, api_key="dummy", http_options={"base_url": url}) as client:
        for output in outputs:
            request = {"model": "gemini-3.5-flash", "contents": history, "config": config}
            if stream:
                chunks = list(client.models.generate_content_stream(**request))
            else:
                chunks = [client.models.generate_content(**request)]
            parts = [part for chunk in chunks for part in chunk.parts or []]
            if not (call := parts[-1].function_call):
                return "".join(part.text or "" for part in parts if not part.thought)
            result = types.FunctionResponse(id=call.id, name=call.name, response={"output": output})
            history += [types.ModelContent(parts)]
            history += [types.UserContent([types.Part(function_response=result)])]
    return None


def converse_agent(url, stream, outputs, **keys):
    import boto3

    client = boto3.Session(**keys).client("bedrock-runtime", "us-east-1", endpoint_url=url)
    history = [{"role": "user", "content": [{"text": PROMPT}]}]
    tools = {"tools": [{"toolSpec": {"name": RECALL, "inputSchema": {"json": SCHEMA}}}]}
    for output in outputs:
        request = {"modelId": f"us.anthropic.{CLAUDE}-v1:0", "messages": history}
        if stream:
            content = gathered(client.converse_stream(**request, toolConfig=tools)["stream"])
        else:
            content = client.converse(**request, toolConfig=tools)["output"]["message"]["content"]
        if "text" in content[-1]:
            return content[-1]["text"]
        result = {"toolUseId": content[-1]["toolUse"]["toolUseId"], "content": [{"text": output}]}
        history += [{"role": "assistant", "content": content}]
        history += [{"role": "user", "content": [{"toolResult": result}]}]
    return None


def gathered(events):
    """boto3 leaves it to its caller to put a streamed message together."""
    text, call, thought = "", {}, {}
    for event in events:
        call |= event.get("contentBlockStart", {}).get("start", {}).get("toolUse", {})
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        for field, piece in (delta.get("toolUse") or delta.get("reasoningContent") or {}).items():
            whole = call if "toolUse" in delta else thought
            whole[field] = whole.get(field, "") + piece
    blocks = [{"reasoningContent": {"reasoningText": thought}}] if thought else []
    if call:
        return [*blocks, {"toolUse": call | {"input": json.loads(call["input"])}}]
    return [*blocks, {"text": text}]


def ollama_agent(url, stream, outputs):
    from ollama import Client

    history = [{"role": "user", "content": PROMPT}]
    request = {"model": "qwen3", "tools": [{"type": "function", "function": {"name": RECALL}}]}
    for output in outputs:
        reply = Client(url).chat(**request, messages=history, stream=stream)
        pieces = [piece.message for piece in (reply if stream else [reply])]
        calls = [call for piece in pieces for call in piece.tool_calls or []]
        if not calls:
            return "".join(piece.content or "" for piece in pieces)
        thinking = "".join(piece.thinking or "" for piece in pieces)
        history += [{"role": "assistant", "thinking": thinking, "tool_calls": calls}]
        history += [{"role": "tool", "tool_name": calls[0].function.name, "content": output}]
    return None


AGENTS = {
    "anthropic": anthropic_agent,
    "anthropic-bedrock": partial(anthropic_agent, cloud="bedrock"),
    "anthropic-vertex": partial(anthropic_agent, cloud="vertex"),
    "chat": chat_agent,
    "responses": responses_agent,
    "gemini": gemini_agent,
    "gemini-vertex": partial(gemini_agent, vertexai=True),
    "converse": converse_agent,
    "ollama": ollama_agent,
}


def count_prunes(provider):
    """Between prunes, each request starts with the whole of the one before it."""
    pairs = itertools.pairwise(provider.tasks)
    return sum(after.prefix[: len(before.prefix)] != before.prefix for before, after in pairs)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("agent", AGENTS)
def test_output_is_cut_by_the_providers_own_count(provider, agent, stream, tls):
    provider.bytes_per_token = 2  # An estimate alone would let it overflow.
    provider.script(*(Reply("", [Call("read", {"n": n})], f"Thought {n}.") for n in range(14)))
    outputs = [log(n, 3500) for n in range(15)]
    with gateway(provider.url, WINDOW, tls=tls) as near:
        assert AGENTS[agent](near.url, stream, outputs) == DONE
    assert not provider.refused
    with Store.open() as store:
        assert 0 < count_prunes(provider) == len(store.events(99)) < 5
        recall_ids = set(recall_ids_in(provider.tasks[-1].text("output")))
        assert recall_ids
        assert {store.get(recall_id).output.text for recall_id in recall_ids} <= set(outputs)


@pytest.mark.parametrize("agent", AGENTS)
def test_calls_are_folded_within_a_window_that_only_a_refusal_tells(provider, agent, tls):
    writes = [Call("write", {"path": f"out{n}.txt", "content": log(n, 5000)}) for n in range(26)]
    provider.script(*(Reply("", [call], f"Next is {call.id}.") for call in writes))
    with gateway(provider.url, window=0, tls=tls) as near:
        assert AGENTS[agent](near.url, True, ["Written."] * 27) == DONE
    assert 0 < len(provider.refused) <= 2
    assert all(request.overflowed for request in provider.refused)
    record = provider.tasks[-1].text("user")
    assert record.count(PROMPT) == 1
    assert "out0.txt" in record
    assert count_prunes(provider) < len(writes) / 3


def test_a_sigv4_request_arrives_as_it_was_signed_and_the_user_is_told(provider, monkeypatch):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    provider.window = 10**6
    provider.script(*(Call("read", {"n": n}) for n in range(3)))
    outputs = [log(n, 30_000) for n in range(4)]
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    with gateway(provider.url, WINDOW) as near:
        assert converse_agent(near.url, False, outputs, **keys) == DONE
    assert list(provider.tasks[-1].outputs.values()) == outputs[:3]
    [told] = near.told
    assert "SigV4" in told
    assert "API key" in told
