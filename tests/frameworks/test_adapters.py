"""What every adapter must do, with a real agent of its framework."""

import contextlib
from itertools import product

import pytest

from jev_prune import ContextFullError, InputError
from tests.frameworks import story
from tests.frameworks.driver import load
from tests.hosts.provider import DONE, Call, Reply
from tests.hosts.task import PROMPT, RECALL_ID, needle, once

LIMIT = 14_000
WIRES = {
    "langchain": ("chat", "responses", "messages"),
    "langgraph": ("chat", "messages"),
    "openai_agents": ("responses", "chat"),
    "pydantic_ai": ("chat", "responses", "messages"),
    "strands": ("chat", "messages", "converse"),
    "litellm": ("chat", "messages"),
}
MODES = ("sync", "async", "stream")
EVERY_WAY = [(name, wire, mode) for name in WIRES for wire in WIRES[name] for mode in MODES]


@pytest.fixture
def start(provider):
    with contextlib.ExitStack() as stack:

        def start(framework, wire=None, mode="sync", limit=LIMIT):
            driver = load(framework)(provider, wire or WIRES[framework][0], limit, mode)
            stack.callback(driver.close)
            return driver

        yield start


@pytest.mark.parametrize(("framework", "wire", "mode"), EVERY_WAY)
def test_an_agent_runs_to_five_times_the_window_and_recalls(start, provider, framework, wire, mode):
    driver, lookup = start(framework, wire, mode), story.Lookup()
    steps = story.work(provider, thinks=wire != "chat")
    provider.script(*steps, Reply("All read."), lookup)
    assert driver.say(PROMPT, "ticket") == "All read."
    driver.restart()
    assert driver.say("Who signed the first batch?", "ticket") == DONE
    story.assert_it_outlasted_the_window(provider, lookup, len(steps) + 4)
    story.assert_untouched(driver.stored("ticket"), steps)


@pytest.mark.parametrize(("framework", "wire", "mode"), EVERY_WAY)
def test_an_overflow_is_recovered_from(start, provider, framework, wire, mode):
    driver = start(framework, wire, mode, limit=1_000_000)
    steps = story.reads(range(12), thinks=wire != "chat")
    provider.script(*steps)
    assert driver.say(PROMPT, "ticket") == DONE
    assert [request.overflowed for request in provider.refused] == [True]
    assert len(provider.tasks) == len(steps) + 1
    story.assert_untouched(driver.stored("ticket"), steps)


@pytest.mark.parametrize(
    ("framework", "mode"), sorted(set(product(WIRES, MODES)) - {("litellm", "stream")})
)
def test_the_providers_count_is_used(start, provider, framework, mode):
    """This provider counts twice what we would estimate. LiteLLM's streams give us no count."""
    provider.bytes_per_token, provider.window = 1.6, 32_000
    provider.script(*story.reads(range(12)))
    assert start(framework, mode=mode, limit=28_000).say(PROMPT, "ticket") == DONE
    assert not provider.refused and story.cache_breaks(provider.tasks)


@pytest.mark.parametrize("framework", WIRES)
def test_a_restart_sends_the_same_prefix(start, provider, framework):
    driver = start(framework)
    provider.script(*story.reads(range(9)))
    driver.say(PROMPT, "ticket")
    driver.restart()
    driver.say("Thanks.", "ticket")
    assert story.cache_breaks(provider.tasks[:-1]) == 1 == story.cache_breaks(provider.tasks)


@pytest.mark.parametrize("framework", WIRES)
def test_conversations_at_once_never_see_each_other(start, provider, framework):
    searches = {}
    for name, mine, theirs in (("ann", 100, 200), ("bob", 200, 100)):
        searches[name] = [Call("recall", {"search": needle(n)}) for n in (mine, theirs)]
        steps = story.reads(range(mine, mine + 16))
        provider.script(*steps, Reply("Read."), Reply(calls=searches[name]), when=f"I am {name}.")
    driver = start(framework, mode="async")
    assert driver.say_at_once({name: f"I am {name}." for name in searches}) == ["Read."] * 2
    for name, (own, other) in searches.items():
        driver.say("Search.", name)
        outputs = provider.tasks[-1].outputs
        assert RECALL_ID.match(outputs[own.id])
        assert outputs[other.id] == "No pruned output of this session contains that."


@pytest.mark.parametrize("framework", sorted(WIRES.keys() - {"pydantic_ai"}))
def test_with_no_conversation_id_it_asks_for_one(start, provider, framework):
    """Pydantic AI always has one, as the test above relies on."""
    with pytest.raises(InputError, match=r"needs a conversation id: (pass|give) "):
        start(framework).say(PROMPT, None)
    assert not provider.requests


@pytest.mark.parametrize("framework", WIRES)
def test_words_that_cannot_fit_raise_the_typed_error(start, provider, framework):
    with pytest.raises(ContextFullError, match="your messages"):
        start(framework).say("An essay. " * 9000, "ticket")
    assert not provider.requests


@pytest.mark.parametrize("framework", WIRES)
def test_another_refusal_is_not_taken_for_an_overflow(start, provider, framework):
    def refuse(request):
        raise ValueError("out of credit")

    provider.script(*story.reads(range(3)), refuse)
    with pytest.raises(Exception, match="out of credit"):
        start(framework).say(PROMPT, "ticket")
    assert len(provider.crashes) == 1
    provider.crashes.clear()


@pytest.mark.parametrize("framework", WIRES)
def test_a_mistaken_recall_is_answered_in_words(start, provider, framework):
    mistakes = [{}, {"id": "nonsense"}, {"unheard_of": 1, "search": 5}]
    provider.script(Reply(calls=[Call("recall", arguments) for arguments in mistakes]))
    assert start(framework).say(PROMPT, "ticket") == DONE
    empty, unknown, odd = provider.tasks[-1].outputs.values()
    assert "give an id" in empty and "no archived output" in unknown and "No pruned" in odd


@pytest.mark.parametrize(
    ("framework", "wire"),
    [
        ("langchain", "messages"),
        ("openai_agents", "responses"),
        ("pydantic_ai", "messages"),
        ("strands", "converse"),
    ],
)
def test_a_pruned_picture_comes_back(start, provider, framework, wire):
    look = Call("look", {})

    def pictures(request):
        return sum(part.kind == "image" for part in request.parts)

    def recall(request):
        assert pictures(request) == 0
        return Call("recall", {"id": RECALL_ID.findall(request.outputs[look.id])[-1]})

    provider.script(look, *story.reads(range(8)), once(recall))
    assert start(framework, wire).say(PROMPT, "ticket") == DONE
    assert pictures(provider.tasks[1]) == 1 == pictures(provider.tasks[-1])
