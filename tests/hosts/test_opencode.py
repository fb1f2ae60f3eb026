"""What is particular to OpenCode 1, on the real program."""

import json

import pytest

from tests.hosts.drivers.opencode import OpenCode
from tests.hosts.provider import DONE, SUMMARY
from tests.hosts.sandbox import until
from tests.hosts.task import PROMPT, markers, needle
from tests.hosts.test_scenarios import (
    GO_ON,
    assert_pruned,
    prunes_logged,
    reach_question,
    standing,
)

STUB = "[Old tool result content cleared]"


class Claude(OpenCode):
    package = "@ai-sdk/anthropic"
    thinking = True


class Bedrock(Claude):
    package = "@ai-sdk/amazon-bedrock"


class OpenRouter(Claude):
    package = "@openrouter/ai-sdk-provider"
    model = "anthropic/claude-opus-5.5"


@pytest.fixture
def driver():
    return OpenCode


def wrap(host, before="", after=""):
    """Load the plugin with JavaScript run `before` it, on `input`, and `after` it, on `hooks`."""
    loader = host.config / "plugins/jev-prune.js"
    original = loader.read_text()
    loader.write_text(f"""import plugin from "../jev-prune/server.js";
        export default {{ id: "wrapped", async server(input) {{
            {before}; const hooks = await plugin.server(input); {after}; return hooks }} }};""")
    return lambda: loader.write_text(original)


def stored(session):
    """The state of each tool part in OpenCode's own store, by call id."""
    parts = [part for message in session.messages() for part in message["parts"]]
    return {part["callID"]: part["state"] for part in parts if part["type"] == "tool"}


def cleared(session):
    return {call for call, state in stored(session).items() if state["time"].get("compacted")}


def read_and_explore(host, task, provider):
    """The session and its sub-agent's request. It also has an agent, "narrow", with no recall."""
    host.set(agent={"narrow": {"mode": "primary", "permission": {"*": "deny", "read": "allow"}}})
    errand = "Errand: look around."
    provider.script(*small_reads(task), host.delegate(errand, "explore"))
    provider.script(when=errand)
    session = host.open()
    session.turn(PROMPT)
    [explorer] = [request for request in provider.tasks if errand in request.text("user")]
    return session, explorer


def small_reads(task):
    return [task.reply(*(task.read(8000) for _ in range(6)))]


def test_a_plugin_that_does_not_load_leaves_compaction_on(host, task, provider):
    (host.config / "jev-prune/server.js").write_text("export default {")
    provider.script(task.fill())
    host.open().turn(PROMPT)
    assert SUMMARY in provider.tasks[-1].text()

    (host.config / "plugins/jev-prune.js").unlink()
    assert "does not load" in host.sandbox.cli("doctor", "opencode", check=False).stdout


def test_the_experimental_hook_is_gone(host, task, provider):
    wrap(host, after='delete hooks["experimental.chat.messages.transform"]')
    provider.script(task.read_to(host.limit))
    session = host.open()
    session.turn(PROMPT)
    assert session.notices().count("Use /compact") == 1
    assert not provider.summaries
    session.command("/compact")
    assert provider.summaries


def test_the_private_client_is_gone(host, task, provider):
    public = "const { session, tui, config, app } = input.client"
    wrap(host, before=f"{public}; input = {{ client: {{ session, tui, config, app }} }}")
    provider.script(task.fill())
    session = host.open()
    assert session.turn(PROMPT, "Prune") == 1
    pruned = provider.tasks[-1]
    assert "did not store" in session.notices()
    assert not cleared(session)

    session.id = session.post("fork")["id"]
    session.turn(GO_ON)
    assert provider.tasks[-1].outputs == pruned.outputs
    assert_pruned(provider)


def test_a_half_saved_prune_is_finished_on_restart(host, task, provider):
    unwrap = wrap(
        host,
        before="""const raw = input.client._client, patch = raw.patch;
            raw.patch = async (call) => {
                const reply = await patch(call);
                if (call.url.includes("/part/")) process.kill(process.pid, "SIGKILL");
                return reply }""",
    )
    provider.script(*small_reads(task))
    session = host.open()
    session.turn(PROMPT)
    whole = provider.tasks[-1].outputs
    with pytest.raises(ConnectionError):
        session.command("/prune")
    unwrap()

    session = host.open(resume=session.id)
    assert len(cleared(session)) == 1
    session.turn(GO_ON)
    pruned = set(markers(provider.tasks[-1]))
    assert len(pruned) > 1
    assert cleared(session) == pruned
    assert {call: state["output"] for call, state in stored(session).items()} == whole
    session.close()

    # With no plugin there is no recall tool, and so there must be no marker.
    host.open(resume=session.id, options=["--pure"]).turn(GO_ON)
    assert provider.tasks[-1].outputs == whole | dict.fromkeys(pruned, STUB)


def test_after_a_compaction(host, task, provider):
    """The kept tail, with its counts of a full context, then stands after the summary."""
    provider.script(task.read_to(host.limit), *[task.read(9000) for _ in range(3)])
    session = host.open(model=host.large_model)
    session.turn(PROMPT)
    session.switch_model(host.model)
    assert session.turn(GO_ON, "Compact") == 1
    assert len(provider.summaries) == 1
    before = provider.requests[provider.requests.index(provider.summaries[0]) - 1]
    tail = set(before.outputs) & set(provider.tasks[-1].outputs)
    assert tail

    session.command("/prune")
    session.turn(GO_ON)
    assert set(markers(provider.tasks[-1])) & tail
    assert cleared(session) == set(markers(provider.tasks[-1]))

    # Search follows a fork, but not into another session of the same server.
    for new, found in ((session.post("fork"), True), (session.request("POST", "/session"), False)):
        session.id, search = new["id"], host.recall({"search": needle(1)})
        provider.script(search)
        session.turn("Who signed the first batch?")
        assert (f"signed by {needle(1)}" in provider.tasks[-1].outputs[search.id]) == found
    assert len(provider.summaries) == 1


def test_no_marker_goes_to_an_agent_that_cannot_recall(host, task, provider):
    session, explorer = read_and_explore(host, task, provider)
    assert "recall" in explorer.tools
    [recall] = [t["function"] for t in explorer.body["tools"] if t["function"]["name"] == "recall"]
    assert not recall["parameters"].get("required")
    session.command("/prune")

    session.agent = "narrow"
    provider.script(task.fill())
    session.send(GO_ON)
    assert session.wait() == ["Compact", "Pause"]
    assert "recall" not in provider.tasks[-1].tools
    assert STUB in provider.tasks[-1].outputs.values()
    assert not any(map(markers, provider.requests))


@pytest.mark.parametrize("driver", [Bedrock, OpenRouter])
def test_thinking_that_came_through_another_provider(host, task, provider):
    host.sandbox.env["AWS_REGION"] = "us-east-1"
    session, choices = reach_question(host, task)
    assert provider.tasks[-1].text("thinking")
    session.choose(choices, "Prune")
    session.finish()
    assert "thinking blocks" in session.notices()
    assert_pruned(provider)


def test_a_question_that_nobody_answers(host, task, provider):
    session, _ = reach_question(host, task)
    sent = len(provider.tasks)
    session.post("abort")
    session.finish()
    until(lambda: '\\"close\\"' in json.dumps(session.events[:]), "the dialog to be closed")

    session.send(GO_ON)
    assert session.wait()
    session.terminal = False
    session.finish()
    assert "paused" in session.notices()
    assert len(provider.tasks) == sent
    assert not prunes_logged(host)

    # From then on there is nobody to ask.
    session.turn(GO_ON)
    assert_pruned(provider)


def test_an_overflow_ends_a_headless_run_and_the_next_prunes(host, task, provider):
    provider.window = int(host.limit * 0.8)
    provider.script(task.fill())
    result = host.headless(PROMPT)
    assert result.returncode == 1
    assert "--continue" in result.stderr
    assert DONE in host.headless(GO_ON, "--continue").stdout
    assert len(provider.refused) == 1
    assert_pruned(provider)


def talk_past_the_window(host, task):
    """A reply that no prune can cut, and after which only a summary request is accepted."""
    provider = host.provider

    def classify(request):
        kind = host.classify(request)
        provider.window = host.large_window if kind == "summary" else host.limit
        return kind

    provider.classify = classify
    return task.reply(task.read(100), text="word " * int(host.limit * host.bytes_per_token / 5))


@standing("prune-then-compact")
def test_the_request_before_a_headless_compaction_is_refused(host, task, provider):
    provider.script(talk_past_the_window(host, task))
    assert DONE in host.headless(PROMPT).stdout
    assert provider.refused
    assert len(provider.summaries) == 1


@standing("prune-then-compact")
def test_a_subagent_that_overflows_can_be_resumed(host, task, provider):
    errand = "Errand: read all the logs."
    provider.script(talk_past_the_window(host, task), when=errand)
    provider.script(call := host.delegate(errand))
    session = host.open()
    session.turn(PROMPT)
    [child] = session.request("GET", f"/session/{session.id}/children")
    assert child["id"] in stored(session)[call.id]["error"]
    until(lambda: provider.summaries and not session.request("GET", "/session/status"))

    again = host.delegate(GO_ON)
    again.arguments["task_id"] = child["id"]
    provider.script(again)
    session.turn(GO_ON)
    assert DONE in provider.tasks[-1].outputs[again.id]
    assert len(provider.summaries) == len(provider.refused) == 1
