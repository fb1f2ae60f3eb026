"""The scripted provider judges the hosts, so it must refuse what the real ones refuse."""

import json
import os

import anthropic
import openai
import pytest

from tests.builders import ALL_FORMATS, Use, conversation, reads, said
from tests.hosts.provider import DONE, Call, Provider, Reply
from tests.hosts.rules import refusal
from tests.hosts.wires import FOLLOWS_REASONING

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def provider():
    with Provider(window=1000) as provider:
        yield provider


@pytest.fixture
def gpt(provider):
    with openai.OpenAI(base_url=f"{provider.url}/v1", api_key="dummy", max_retries=0) as client:
        yield client


@pytest.fixture
def claude(provider):
    with anthropic.Anthropic(base_url=provider.url, api_key="dummy", max_retries=0) as client:

        def ask(messages):
            with client.messages.stream(model="m", max_tokens=9, messages=messages) as stream:
                return [block.to_dict() for block in stream.get_final_message().content]

        yield ask


def test_official_client_reads_chat_and_responses(provider, gpt):
    provider.script(*[Reply("Looking.", [Call("read", {"path": "a"})])] * 4)
    with gpt.chat.completions.stream(model="m", messages=HELLO) as stream:
        chats = [
            stream.get_final_completion(),
            gpt.chat.completions.create(model="m", messages=HELLO),
        ]
    for chat in chats:
        assert chat.choices[0].message.content == "Looking."
        assert chat.choices[0].message.tool_calls[0].function.arguments == '{"path": "a"}'
        assert chat.usage.prompt_tokens == provider.tasks[0].tokens
    with gpt.responses.stream(model="m", input="Hello") as stream:
        responses = [stream.get_final_response(), gpt.responses.create(model="m", input="Hello")]
    for response in responses:
        assert (response.output_text, response.output[1].name) == ("Looking.", "read")


def test_window(gpt, claude):
    long = [{"role": "user", "content": "word " * 1000}]
    with pytest.raises(openai.BadRequestError, match="maximum context length"):
        gpt.chat.completions.create(model="m", messages=long)
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        claude(long)


def test_pairing(gpt):
    call = {"id": "a", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    asked = {"role": "assistant", "tool_calls": [call]}
    result = {"role": "tool", "tool_call_id": "a", "content": "text"}
    gpt.chat.completions.create(model="m", messages=[*HELLO, asked, result])
    for rest in ([asked], [result], [asked, *HELLO, result], [asked, result, result]):
        with pytest.raises(openai.BadRequestError, match="tool"):
            gpt.chat.completions.create(model="m", messages=[*HELLO, *rest])


def test_thinking_is_bound_to_its_prefix(provider, claude):
    provider.script(*(Reply(calls=[Call("read", {})], thinking=f"Step {n}.") for n in range(3)))
    turns = []

    def history(thinking=(0, 1, 2), edited=None):
        messages = list(HELLO)
        for n, (thought, call) in enumerate(turns):
            text = "cut" if n == edited else "whole"
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": text}
            messages.append({"role": "assistant", "content": [thought] * (n in thinking) + [call]})
            messages.append({"role": "user", "content": [result]})
        return messages

    for _ in range(3):
        turns.append(claude(history()))
    for allowed in (history(), history((1, 2)), history((0,), edited=0), history((), edited=0)):
        assert claude(allowed)[0]["text"] == DONE
    for refused in (history(edited=0), history((0, 2)), history((2,), edited=1)):
        with pytest.raises(anthropic.BadRequestError, match="signature"):
            claude(refused)


def test_googles_client_reads_gemini(provider):
    from google import genai

    provider.script(*[Reply("Looking.", [Call("read", {"path": "a"})], "Hm.")] * 2)
    with genai.Client(api_key="dummy", http_options={"base_url": provider.url}) as client:
        asked = {"model": "gemini-3.5-flash", "contents": "Hello"}
        replies = [client.models.generate_content(**asked)]
        replies += list(client.models.generate_content_stream(**asked))[-1:]
        with pytest.raises(genai.errors.ClientError, match="exceeds the maximum"):
            client.models.generate_content(**asked | {"contents": "word " * 1000})
    for reply in replies:
        assert reply.function_calls[0].args == {"path": "a"}
        assert reply.parts[-1].thought_signature
    assert provider.tasks[0].model == "gemini-3.5-flash"


def test_boto3_reads_converse_and_invoke(provider, monkeypatch):
    import boto3

    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(variable, os.devnull)
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=provider.url, **keys)
    provider.script(*[Reply("Looking.", [Call("read", {"path": "a"})], "Hm.")] * 3)
    model = "us.anthropic.claude-opus-5-v1:0"
    asked = {"modelId": model, "messages": [said("user", "Hello", "converse")]}
    content = client.converse(**asked)["output"]["message"]["content"]
    assert content[2]["toolUse"]["input"] == {"path": "a"}
    *_, last = client.converse_stream(**asked)["stream"]
    assert last["metadata"]["usage"]["inputTokens"] == provider.tasks[0].tokens
    body = json.dumps({"messages": HELLO})
    *_, last = client.invoke_model_with_response_stream(modelId=model, body=body)["body"]
    assert json.loads(last["chunk"]["bytes"]) == {"type": "message_stop"}
    with pytest.raises(client.exceptions.ValidationException, match="too long"):
        client.converse(**asked | {"messages": [said("user", "word " * 1000, "converse")]})
    assert {request.model for request in provider.requests} == {model}


@pytest.mark.parametrize("api", ALL_FORMATS)
def test_the_rules_accept_what_the_builders_make_and_miss_a_result(api):
    steps = [reads(2, 1), "And the tax.", Use("last", "ok", image=True)]
    messages = conversation(steps, api, closing=None, thinking=True)
    for model in ("claude-opus-5-5", "claude-opus-4-5", "deepseek-v4-pro"):
        assert refusal(messages, api, model, original=messages) == ""
    assert "no result" in refusal(messages[:-1], api)


def broken_histories():
    def steps(api, thinking=True):
        return conversation(reads(2, 1), api, closing=None, thinking=thinking)

    for api in ("anthropic", "chat", "converse", "vercel"):
        folded = [said("user", "A record.", api), *steps(api)[3:]]
        yield "signature", folded, api, "claude-opus-5-5"
        yield "passed back", steps(api, thinking=False), api, "claude-opus-5"
        yield "passed back", steps(api, thinking=False), api, "kimi-k2.6"
    yield "thought_signature", steps("gemini", thinking=False), "gemini", "gemini-3.5-flash"
    yield "thought_signature", steps("chat"), "chat", "gemini-3.5-flash"
    yield "right after", steps("gemini")[1:], "gemini", ""
    yield "start with", steps("converse", thinking=False)[1:], "converse", ""
    twice = [said("user", "A record.", "converse"), *steps("converse", thinking=False)]
    yield "alternate", twice, "converse", ""
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    yield "following item", [*HELLO, reasoning, *HELLO], "responses", ""
    follower = said("assistant", "Done.") | {"id": f"msg_1{FOLLOWS_REASONING}"}
    yield "'reasoning' item", [*HELLO, follower], "responses", ""
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    yield "server_tool_use", [*HELLO, said("assistant", [found])], "anthropic", ""
    yield "non-empty", [*HELLO, said("assistant", []), *HELLO], "anthropic", ""
    marked = {"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral"}}
    yield "maximum of 4", [said("user", [marked] * 5)], "anthropic", ""


@pytest.mark.parametrize(("cause", "messages", "api", "model"), list(broken_histories()))
def test_each_makers_rules(cause, messages, api, model):
    original = conversation(reads(2, 1), api, closing=None, thinking=True)
    assert cause in refusal(messages, api, model, original)
