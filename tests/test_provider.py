"""The scripted provider judges the hosts, so it must refuse what the real ones refuse."""

import anthropic
import openai
import pytest

from tests.hosts.provider import DONE, Call, Provider, Reply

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
