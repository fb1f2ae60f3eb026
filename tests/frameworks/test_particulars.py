"""Each framework's own traps."""

import asyncio

import agents
import fastapi
import litellm
import openai
import pydantic_ai
import pytest
import strands
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI
from strands.models.openai import OpenAIModel
from strands.session import SnapshotSessionManager
from strands.storage import LocalFileStorage

import jev_prune
from jev_prune import InputError
from jev_prune.integrations import langchain as for_langchain
from jev_prune.integrations import litellm as for_litellm
from jev_prune.integrations import openai_agents as for_agents
from jev_prune.integrations import pydantic_ai as for_pydantic_ai
from jev_prune.integrations import strands as for_strands
from tests.frameworks import story
from tests.frameworks.driver import load, read
from tests.frameworks.drivers.litellm import TOOLS
from tests.hosts.provider import DONE, Call, Reply
from tests.hosts.task import PROMPT

LIMIT = 14_000


@pytest.fixture(autouse=True)
def default_endpoint(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{provider.url}/v1")


def recall(topic: str) -> str:
    """Remember something."""
    return topic


def test_a_session_recognises_langchains_messages():
    history = [HumanMessage(PROMPT)]
    for n in range(12):
        history.append(AIMessage("", tool_calls=[{"id": f"c{n}", "name": "read", "args": {}}]))
        history.append(ToolMessage(read(n), tool_call_id=f"c{n}", artifact=n))
    sent = jev_prune.Session("s", LIMIT).fit(history)
    assert "recall" in sent[2].content and (sent[2].artifact, history[2].content) == (0, read(0))
    assert sent[-1] is history[-1]


def test_a_session_recognises_pydantic_ais_messages(provider):
    provider.window = 100_000
    provider.script(*story.reads(range(12)))
    history = pydantic_ai.Agent("openai:gpt-5.5", tools=[read]).run_sync(PROMPT).all_messages()
    sent = jev_prune.Session("s", LIMIT).fit(history)
    assert "recall" in sent[2].parts[0].content and history[2].parts[0].content == read(0)


def test_a_model_without_recall_is_sent_nothing(provider):
    with pytest.raises(InputError, match="does not have jev-prune's `recall`"):
        for_langchain.JevPrune(LIMIT).invoke(ChatOpenAI().bind_tools([read, recall]), [PROMPT])
    hidden = pydantic_ai.capabilities.PrepareTools(lambda context, tools: [])
    agent = pydantic_ai.Agent(
        "openai:gpt-5.5", capabilities=[for_pydantic_ai.JevPrune(LIMIT), hidden]
    )
    with pytest.raises(InputError, match="does not have jev-prune's `recall`"):
        agent.run_sync(PROMPT)
    assert not provider.requests


def test_another_tool_named_recall_is_refused():
    with pytest.raises(InputError, match="tool name `recall`"):
        agent = agents.Agent("a", tools=[agents.function_tool(recall)])
        for_agents.JevPrune(LIMIT).run_sync(agent, PROMPT, run_config={"group_id": "g"})
    with pytest.raises(InputError, match="tool name `recall`"):
        strands_agent(tools=[strands.tool(recall)], context_manager=False)
    with pytest.raises(InputError, match="tool name `recall`"):
        tools = [{"type": "function", "function": {"name": "recall"}}]
        for_litellm.JevPrune(LIMIT).completion("gpt-4.1", [], tools=tools, litellm_session_id="s")


def test_a_history_that_the_provider_holds_is_refused():
    with pytest.raises(InputError, match="use_previous_response_id"):
        model = ChatOpenAI(use_previous_response_id=True).bind_tools([read])
        for_langchain.JevPrune(LIMIT).invoke(model, [PROMPT])
    with pytest.raises(InputError, match="previous_response_id"):
        for_agents.JevPrune(LIMIT).run_sync(agents.Agent("a"), PROMPT, previous_response_id="r")
    with pytest.raises(InputError, match="openai_previous_response_id"):
        agent = pydantic_ai.Agent("openai:gpt-5.5", capabilities=[for_pydantic_ai.JevPrune(LIMIT)])
        agent.run_sync(PROMPT, model_settings={"openai_previous_response_id": "auto"})


def test_namespaces_keep_one_id_apart():
    sessions = [
        for_langchain.JevPrune(LIMIT, namespace=namespace).session(conversation)
        for namespace, conversation in [("a", "b/c"), ("a/b", "c"), ("", "a/b/c"), ("a%2Fb", "c")]
    ]
    assert len({session.name for session in sessions}) == len(sessions)


def test_a_bad_argument_is_refused_before_any_run():
    with pytest.raises(InputError, match="keep_output"):
        for_pydantic_ai.JevPrune(LIMIT, keep_output=7)


def test_an_adapters_session_reports_and_forgets(provider):
    driver, lookup = load("strands")(provider, "chat", LIMIT), story.Lookup()
    provider.script(*story.reads(range(16)), lookup)
    driver.say(PROMPT, "ticket")
    session = driver.prune.session("ticket")
    assert session.last_prune.tokens_after < session.last_prune.tokens_before
    session.forget()
    assert "forgotten" in session.run_recall_tool(lookup.recall.arguments)


def openai_agent(name, **options):
    model = agents.OpenAIResponsesModel("gpt-5.5", openai.AsyncOpenAI())
    return agents.Agent(name, model=model, **options)


@pytest.mark.parametrize("way", ["agent", "handoff", "tool"])
def test_a_second_openai_agent_is_pruned_too(provider, way):
    reader, lookup = openai_agent("reader", tools=[agents.function_tool(read)]), story.Lookup()
    if way == "tool":
        first = openai_agent("first", tools=[reader.as_tool("reader", "Reads.", max_turns=50)])
        passing = Call("reader", {"input": "Read."})
    else:
        first = openai_agent(
            "first", handoffs=[agents.handoff(reader) if way != "agent" else reader]
        )
        passing = Call("transfer_to_reader", {})
    provider.script(passing, *story.reads(range(16)), lookup)
    options = {"run_config": agents.RunConfig(group_id="ticket"), "max_turns": 50}
    assert for_agents.JevPrune(LIMIT).run_sync(first, PROMPT, **options).final_output == DONE
    assert not provider.refused and lookup.recall


def test_an_openai_agent_is_as_before_under_a_plain_runner(provider):
    agent = openai_agent("reader", tools=[agents.function_tool(read)])
    for_agents.JevPrune(LIMIT).run_sync(agent, PROMPT, run_config={"group_id": "ticket"})
    provider.window = 100_000
    provider.script(*story.reads(range(9)))
    agents.Runner.run_sync(agent, PROMPT)
    assert provider.tasks[0].tools == ["read", "recall"] and provider.tasks[-1].tools == ["read"]
    assert list(provider.tasks[-1].outputs.values()) == list(map(read, range(9)))
    assert isinstance(agent.model, agents.OpenAIResponsesModel)


def strands_agent(**options):
    model = OpenAIModel(model_id="gpt-4.1")
    plugins = [for_strands.JevPrune(LIMIT)]
    return strands.Agent(model, plugins=plugins, callback_handler=None, **options)


def test_strands_own_manager_must_be_off():
    with pytest.raises(InputError, match="context_manager=False"):
        strands_agent()


def test_strands_session_manager_names_the_conversation_and_stores_it_whole(provider, tmp_path):
    def agent():
        manager = SnapshotSessionManager("ticket", storage=LocalFileStorage(str(tmp_path)))
        tools = [strands.tool(read)]
        return strands_agent(tools=tools, session_manager=manager, context_manager=False)

    steps, lookup = story.reads(range(25)), story.Lookup()
    provider.script(*steps, Reply("Read."), lookup)
    agent()(PROMPT)
    restored = agent()
    restored("Who signed?")
    assert lookup.recall.id in provider.tasks[-1].outputs and not provider.refused
    story.assert_untouched(repr(restored.messages), steps)


def test_strands_default_session_id_is_no_id(tmp_path):
    manager = SnapshotSessionManager(storage=LocalFileStorage(str(tmp_path)))
    with pytest.raises(InputError, match="needs a conversation id"):
        strands_agent(session_manager=manager, context_manager=False)(PROMPT)


def test_the_proxy_logs_an_unusable_archive_and_tells_the_client_less(tmp_path, caplog):
    (tmp_path / "file").touch()
    callback = for_litellm.JevPruneProxy(LIMIT, store=tmp_path / "file/archive.sqlite")
    data = {"messages": [], "tools": TOOLS, "litellm_session_id": "ticket"}
    with pytest.raises(fastapi.HTTPException) as raised:
        asyncio.run(callback.async_pre_call_hook(None, None, data, "acompletion"))
    assert raised.value.status_code == 503 and "archive.sqlite" not in raised.value.detail
    assert "archive.sqlite" in caplog.text


def test_litellms_router_can_stand_behind_the_adapter(provider):
    driver = load("litellm")(provider, "chat", LIMIT)
    name = f"openai/{driver.model}"
    router = litellm.Router([{"model_name": name, "litellm_params": {"model": name}}])
    driver.prune = for_litellm.JevPrune(LIMIT, client=router)
    provider.script(*story.reads(range(12)))
    assert driver.say(PROMPT, "ticket") == DONE and not provider.refused
