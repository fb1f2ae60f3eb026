"""The real proxy, set up as the docs say, with the makers' own clients. None knows `recall`."""

import json
import socket
import subprocess

import anthropic
import openai
import pytest

from tests.frameworks import story
from tests.frameworks.driver import MODELS, read, write
from tests.frameworks.test_examples import example
from tests.hosts.provider import DONE, Call, Provider, Reply
from tests.hosts.sandbox import until
from tests.hosts.task import PROMPT, RECALL_ID, needle

pytestmark = pytest.mark.xdist_group("proxy")

HANDLERS = {"read": read, "write": write}
SCHEMA = {"type": "object", "properties": {}}
UNKNOWN = "There is no such tool."
# Real keys would need a database.
AUTH = """
from litellm.proxy._types import UserAPIKeyAuth

async def anyone(request, api_key):
    return UserAPIKeyAuth(api_key=api_key)
"""


@pytest.fixture(scope="module")
def served(pytestconfig):
    sandbox = pytestconfig.sandbox
    with Provider() as provider, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        sandbox.write("pruning.py", example("LiteLLM proxy"))
        sandbox.write("auth.py", AUTH)
        config = sandbox.write("config.yaml", example("LiteLLM proxy", "yaml") + _rest(provider))
        log = sandbox.root / "proxy.log"
        command = "-c", "import litellm; litellm.run_server()", "--config", config
        with log.open("w") as out:
            process = sandbox.spawn(
                *(sandbox.python, *command, "--host", "127.0.0.1", "--port", port),
                env={"LITELLM_MASTER_KEY": "sk-dummy-master-key-for-these-tests"},
                stdout=out,
                stderr=subprocess.STDOUT,
            )

        def is_up():
            assert process.poll() is None, log.read_text()
            return "Uvicorn running" in log.read_text()

        until(is_up, log.read_text)
        yield provider, f"http://127.0.0.1:{port}"


def _rest(provider):
    openais = {"api_base": f"{provider.url}/v1"}
    routes = {
        MODELS["chat"]: openais | {"model": f"openai/{MODELS['chat']}"},
        MODELS["responses"]: openais | {"model": f"openai/{MODELS['responses']}"},
        MODELS["messages"]: {"model": f"anthropic/{MODELS['messages']}", "api_base": provider.url},
    }
    models = [{"model_name": name, "litellm_params": route} for name, route in routes.items()]
    return f"model_list: {json.dumps(models)}\ngeneral_settings: {{custom_auth: auth.anyone}}\n"


@pytest.fixture
def provider(served):
    provider = served[0]
    provider.requests.clear()
    provider.window, provider.bytes_per_token = 16_000, 3.3
    return provider


@pytest.fixture
def client(served, request):
    def make(kind, key="sk-ann", session=request.node.name, streams=False):
        headers = {"x-litellm-session-id": session} if session else {}
        return kind(served[1], {"api_key": key, "default_headers": headers}, streams)

    return make


def result_of(name, arguments):
    return HANDLERS[name](**arguments) if name in HANDLERS else UNKNOWN


class Client:
    def __init__(self, url, options, streams):
        self.sdk = self.SDK(base_url=url, max_retries=0, **options)
        self.streams, self.history = streams, []
        self.tools = [self.tool(name) for name in HANDLERS]

    def say(self, prompt):
        self.history.append({"role": "user", "content": prompt})
        self.carry_on()

    def carry_on(self):
        while self.step():
            pass


class Chat(Client):
    SDK = openai.OpenAI

    def tool(self, name):
        return {"type": "function", "function": {"name": name, "parameters": SCHEMA}}

    def step(self):
        request = {"model": MODELS["chat"], "messages": self.history, "tools": self.tools}
        reply = self.sdk.chat.completions.create(**request, stream=self.streams)
        message = _joined(reply) if self.streams else reply.choices[0].message
        self.history.append(message.to_dict(exclude_none=True))
        for call in message.tool_calls or ():
            text = result_of(call.function.name, json.loads(call.function.arguments))
            self.history.append({"role": "tool", "tool_call_id": call.id, "content": text})
        return message.tool_calls


def _joined(chunks):
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in chunks:
        state.handle_chunk(chunk)
    return state.current_completion_snapshot.choices[0].message


class Responses(Client):
    SDK = openai.OpenAI

    def tool(self, name):
        return {"type": "function", "name": name, "parameters": SCHEMA}

    def step(self):
        request = {"model": MODELS["responses"], "input": self.history, "tools": self.tools}
        reply = self.sdk.responses.create(**request, stream=self.streams)
        output = list(reply)[-1].response.output if self.streams else reply.output
        self.history += [item.to_dict(exclude_none=True) for item in output]
        calls = [item for item in output if item.type == "function_call"]
        for call in calls:
            text = result_of(call.name, json.loads(call.arguments))
            result = {"type": "function_call_output", "call_id": call.call_id, "output": text}
            self.history.append(result)
        return calls


class Messages(Client):
    SDK = anthropic.Anthropic

    def tool(self, name):
        return {"name": name, "input_schema": SCHEMA}

    def step(self):
        request = {"model": MODELS["messages"], "messages": self.history, "tools": self.tools}
        if self.streams:
            with self.sdk.messages.stream(**request, max_tokens=1000) as stream:
                blocks = stream.get_final_message().content
        else:
            blocks = self.sdk.messages.create(**request, max_tokens=1000).content
        content = [block.to_dict(exclude_none=True) for block in blocks]
        self.history.append({"role": "assistant", "content": content})
        results = [
            {
                "type": "tool_result",
                "tool_use_id": call.id,
                "content": result_of(call.name, call.input),
                "is_error": call.name not in HANDLERS,
            }
            for call in blocks
            if call.type == "tool_use"
        ]
        if results:
            self.history.append({"role": "user", "content": results})
        return results


every_client = pytest.mark.parametrize("kind", [Chat, Responses, Messages])
whole_and_streamed = pytest.mark.parametrize("streams", [False, True])


@every_client
@whole_and_streamed
def test_a_client_runs_to_five_times_the_window_and_recalls(client, provider, kind, streams):
    agent, lookup = client(kind, streams=streams), story.Lookup()
    steps = story.work(provider, thinks=kind is not Chat)
    provider.script(*steps, lookup)
    agent.say(PROMPT)
    story.assert_it_outlasted_the_window(provider, lookup, len(steps) + 3)
    assert UNKNOWN in repr(agent.history) and UNKNOWN not in provider.tasks[-1].text()
    assert b'"is_error":true' not in provider.tasks[-1].raw.replace(b" ", b"")


@every_client
def test_the_retry_after_an_overflow_is_pruned(client, provider, kind):
    agent, provider.window = client(kind), 8_000
    provider.script(*story.reads(range(5)))
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)):
        agent.say(PROMPT)
    agent.carry_on()
    assert len(provider.refused) == 1 and DONE in repr(agent.history)


@every_client
@whole_and_streamed
def test_the_providers_count_is_used(client, provider, kind, streams):
    """By our estimate these reads never reach the limit."""
    provider.bytes_per_token, provider.window = 1.6, 100_000
    provider.script(*story.reads(range(6)), *[Call("write", {"text": "."}) for _ in range(5)])
    client(kind, streams=streams).say(PROMPT)
    assert not provider.refused and story.cache_breaks(provider.tasks)


def test_one_id_under_two_keys_is_two_conversations(client, provider):
    ann, bob = client(Chat, "sk-ann"), client(Chat, "sk-bob")
    searches = [Call("recall", {"search": needle(0)}) for _ in range(2)]
    provider.script(*story.reads(range(16)), searches[0], Reply("Found."), searches[1])
    ann.say(PROMPT)
    assert RECALL_ID.match(provider.tasks[-1].outputs[searches[0].id])
    bob.say(PROMPT)
    assert provider.tasks[-1].outputs[searches[1].id].startswith("No pruned output")


def test_with_no_session_id_a_request_passes_until_it_needs_one(client, provider):
    provider.script(*story.reads(range(16)))
    with pytest.raises(openai.BadRequestError, match="x-litellm-session-id"):
        client(Chat, session=None).say(PROMPT)
    assert len(provider.tasks) > 5 and not provider.refused
    assert all(request.tools == list(HANDLERS) for request in provider.tasks)


def test_a_client_with_a_recall_tool_of_its_own_is_left_alone(client, provider):
    agent, call = client(Chat), Call("recall", {"search": "my birthday"})
    agent.tools.append(agent.tool("recall"))
    provider.script(call)
    agent.say(PROMPT)
    assert provider.tasks[-1].outputs[call.id] == UNKNOWN
