"""Agents that take a base URL, pruned through the gateway."""

import itertools
import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from jev_prune import settings
from jev_prune.gateway.bodies import zstd
from jev_prune.gateway.clients import SESSION_HEADER
from jev_prune.store import Store, recalls
from tests.gateway_rig import DEADLINE, gateway
from tests.hosts.provider import DONE, Call, Provider, Reply
from tests.hosts.task import log, markers, shrank

WINDOW = 16_000
RECALL = "mcp__jev-prune__recall"


@pytest.fixture
def provider():
    with Provider(WINDOW) as provider:
        yield provider


@pytest.fixture
def near(provider):
    with gateway(provider.url, WINDOW) as near:
        yield near


def anthropic_agent(url, stream):
    from anthropic import Anthropic

    history = [{"role": "user", "content": "Read the logs."}]
    tools = [{"name": RECALL, "input_schema": {"type": "object"}}]
    with Anthropic(base_url=url, api_key="dummy", max_retries=0) as client:
        while True:
            request = {"model": "claude-x", "max_tokens": 999, "messages": history, "tools": tools}
            if stream:
                with client.messages.stream(**request) as events:
                    reply = events.get_final_message()
            else:
                reply = client.messages.create(**request)
            if (last := reply.content[-1]).type == "text":
                return last.text
            result = {"type": "tool_result", "tool_use_id": last.id, "content": output(last.id)}
            history += [{"role": "assistant", "content": reply.content}]
            history += [{"role": "user", "content": [result]}]


def chat_agent(url, stream):
    from openai import OpenAI

    history = [{"role": "user", "content": "Read the logs."}]
    tools = [{"type": "function", "function": {"name": RECALL, "strict": True}}]
    with OpenAI(base_url=url + "/v1", api_key="dummy", max_retries=0) as client:
        while True:
            request = {"model": "gpt-x", "messages": history, "tools": tools}
            if stream:
                with client.chat.completions.stream(**request) as events:
                    reply = events.get_final_completion().choices[0].message
            else:
                reply = client.chat.completions.create(**request).choices[0].message
            if not reply.tool_calls:
                return reply.content
            call = reply.tool_calls[0].id
            history += [reply, {"role": "tool", "tool_call_id": call, "content": output(call)}]


def responses_agent(url, stream):
    from openai import OpenAI

    history = [{"role": "user", "content": "Read the logs."}]
    tools = [{"type": "function", "name": RECALL}]
    with OpenAI(base_url=url + "/v1", api_key="dummy", max_retries=0) as client:
        while True:
            reply = client.responses.create(
                model="gpt-x", input=history, tools=tools, stream=stream
            )
            reply = list(reply)[-1].response if stream else reply
            if reply.output_text:
                return reply.output_text
            call = reply.output[-1].call_id
            result = {"type": "function_call_output", "call_id": call, "output": output(call)}
            history += [*reply.output, result]


def output(call_id):
    return log(int(call_id.removeprefix("call")), 7000)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("agent", [anthropic_agent, chat_agent, responses_agent])
def test_official_clients_run_past_the_window(provider, near, agent, stream):
    provider.script(*(Reply("", [Call("read", {})], f"Thought {n}.") for n in range(10)))
    assert agent(near.url, stream) == DONE
    assert not provider.refused
    pairs = list(itertools.pairwise(provider.tasks))
    steady = [(before, after) for before, after in pairs if not shrank(before, after)]
    assert len(pairs) > len(steady) > len(pairs) / 2
    for before, after in steady:
        assert after.prefix[: len(before.prefix)] == before.prefix
    with Store.open() as store:
        for call, recall_id in markers(provider.tasks[-1]).items():
            assert store.get(recall_id).output.text == output(call)


def body(reads, tool=RECALL, owner="someone", size=7000, **more):
    """Whoever the owner is, the prompt and the call ids are the same."""
    items = [{"role": "user", "content": "Read the logs."}]
    for n in range(reads):
        text = log(n, size).replace("worker", f"<{owner}>")
        items += [{"type": "function_call", "call_id": f"c{n}", "name": "read", "arguments": "{}"}]
        items += [{"type": "function_call_output", "call_id": f"c{n}", "output": text}]
    tools = [tool if isinstance(tool, dict) else {"type": "function", "name": tool}]
    return {"model": "gpt-x", "input": items, "tools": tools, **more}


@pytest.mark.parametrize(
    ("tool", "way"),
    [
        (RECALL, "pruned: recall "),
        (recalls.definition(), "pruned: recall "),
        ("Bash", "pruned: jev-prune recall "),
    ],
)
def test_a_marker_names_the_clients_own_way_to_recall(provider, near, tool, way):
    near.send("/responses", body(10, tool))
    assert way in provider.tasks[-1].outputs["c0"]


@pytest.mark.parametrize(
    ("request_body", "why"),
    [
        (body(10, "mcp__memory__recall"), "no way to recall"),
        (body(10, {"type": "shell"}), "no way to recall"),
        (body(10, previous_response_id="resp_1"), "previous_response_id"),
        (body(10, conversation="conv_1"), "provider holds its history"),
    ],
)
def test_a_session_that_cannot_be_pruned_is_passed_on_and_told(provider, near, request_body, why):
    provider.window = 10**6
    for _ in range(2):
        assert why in near.send("/responses", request_body).headers["X-Jev-Prune"]
    assert provider.tasks[-1].raw == json.dumps(request_body).encode()
    [told] = near.told
    assert why in told


def test_a_shell_that_lacks_the_command_is_no_way_to_recall(provider):
    with gateway(provider.url, WINDOW, shell_recall=False) as near:
        assert "no way" in near.send("/responses", body(2, "Bash")).headers["X-Jev-Prune"]


def test_the_projection_outlives_the_gateway_and_is_compressed_like_the_original(provider, near):
    near.send("/responses", body(10))
    with gateway(provider.url, 10**6) as restarted:
        packed = zstd.compress(json.dumps(body(10)).encode())
        restarted.send("/responses", packed, {"Content-Encoding": "zstd"})
    first, second = provider.tasks
    assert markers(first)
    assert second.body == first.body
    assert len(second.raw) < len(first.raw) / 2


def test_the_providers_count_decides_when_the_context_is_full(provider, near):
    provider.bytes_per_token = 1.6  # Over twice our estimate.
    for reads in range(1, 14):
        assert near.send("/responses", body(reads, size=2500)).status == 200
    assert markers(provider.tasks[-1])
    assert not provider.refused


@pytest.mark.parametrize("stream", [False, True])
def test_an_overflow_prunes(provider, stream):
    with gateway(provider.url, 10**6) as near:
        if stream:  # The client has had the start of that stream, so it must ask again.
            assert b"response.failed" in near.send("/responses", body(10, stream=True)).data
        assert DONE in near.send("/responses", body(10, stream=stream)).data.decode()
    assert len(provider.refused) == 1
    assert markers(provider.tasks[-1])


def test_when_a_prune_is_not_enough_the_setting_decides(provider, near):
    provider.window = 10**6
    full = body(3, instructions=log(1, 90_000))
    paused = near.send("/responses", full)
    assert paused.status == 400
    assert "when_full" in json.loads(paused.data)["error"]["message"]
    assert not provider.requests
    settings.save("when_full", "prune-then-compact")
    assert near.send("/responses", full).status == 200


def test_off_changes_nothing(provider, near):
    settings.save("when_full", "off")
    assert b"context_length_exceeded" in near.send("/responses", body(10)).data
    assert [request.body for request in provider.requests] == [body(10)]


def test_a_broken_archive_sends_no_marker_and_a_deleted_one_is_made_again(provider, near, home):
    provider.window = 10**6
    near.send("/responses", body(10))
    shutil.rmtree(home)
    (home / "archive.sqlite").mkdir(parents=True)
    assert "archive" in near.send("/responses", body(10)).headers["X-Jev-Prune"]
    assert not markers(provider.tasks[-1])
    shutil.rmtree(home)
    near.send("/responses", body(10))
    with Store.open() as store:
        assert store.get(markers(provider.tasks[-1])["c0"])


def test_fifty_sessions_at_once_stay_apart(provider, near):
    together = threading.Barrier(50)

    def run(number):
        together.wait(DEADLINE)
        for reads in (4, 9, 10):
            request = body(reads, owner=f"s{number}", metadata={"owner": f"s{number}"})
            assert near.send("/responses", request).status == 200

    with ThreadPoolExecutor(50) as pool:
        list(pool.map(run, range(50)))
    assert len(provider.tasks) == 150
    assert sum(bool(markers(request)) for request in provider.tasks) == 100
    with Store.open() as store:
        for request in provider.tasks:
            recalled = "".join(store.get(found).output.text for found in markers(request).values())
            owners = set(re.findall(r"<(s\d+)>", request.text() + recalled))
            assert owners == {request.body["metadata"]["owner"]}


def test_a_slow_prune_stalls_no_other_session(provider, near):
    engine, scoring, release = near.gateway.engine, threading.Event(), threading.Event()
    open_session = engine.session

    def held_up(snapshot):
        session = open_session(snapshot)
        propose = session.propose_prune
        if snapshot.session == "slow":
            session.propose_prune = lambda: scoring.set() or (release.wait(DEADLINE) and propose())
        return session

    engine.session = held_up
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(near.send, "/responses", body(10), {SESSION_HEADER: "slow"})
        assert scoring.wait(DEADLINE)
        assert b"response.completed" in near.send("/responses", body(10, stream=True)).data
        assert not slow.done()
        release.set()
        assert slow.result().status == 200
    assert all(markers(r) and SESSION_HEADER not in r.headers for r in provider.tasks)
