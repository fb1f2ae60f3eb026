"""What is known of each model, and what follows for its thinking."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jev_prune
from jev_prune import formats
from jev_prune.model import facts, thinking, tokens
from jev_prune.model.conversation import Thinking
from jev_prune.model.edits import DropThinking
from tests.builders import ALL_FORMATS, Use, conversation, reads, said, source
from tests.hosts.rules import refusal

CARRY_CLAUDES = ("anthropic", "chat", "converse", "vercel")
PAIRINGS = [
    *((api, model) for api in CARRY_CLAUDES for model in ("", "claude-opus-5-5", "claude-opus-5")),
    *((api, "deepseek-v4-pro") for api in ("anthropic", "chat", "ollama")),
    ("anthropic", "claude-sonnet-4-5"),
    ("responses", "gpt-6.1-sol"),
    ("gemini", "gemini-3.5-flash"),
]


def read(messages, model):
    found = formats.read(messages)
    found.model = model
    return found


@pytest.mark.parametrize(
    ("model", "window", "stale", "keeps"),
    [
        ("claude-opus-5-5", 1_000_000, "refused", True),
        ("anthropic/claude-opus-5.5", 1_000_000, "refused", True),
        ("claude-fable-5-1", 1_000_000, "refused", True),
        ("claude-mythos-5", None, "accepted", True),
        ("claude-opus-12", None, "refused", True),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", 200_000, "accepted", True),
        ("claude-haiku-4-5@20251001", 200_000, "accepted", False),
        ("claude-3-7-sonnet-latest", 200_000, "accepted", False),
        ("claude-sonnet-4-20250514[1m]", 1_000_000, "accepted", False),
        ("gpt-4o-2024-08-06", 128_000, "accepted", False),
        ("gpt-5.6", 1_050_000, "accepted", True),
        ("gpt-6.1-sol", 1_050_000, "discarded", True),
        ("models/gemini-3.5-flash", 1_000_000, "accepted", True),
        ("MiniMax-M3", 1_000_000, "accepted", True),
        ("qwen3.5-27b-claude-opus-distilled", None, "accepted", True),
        ("us.deepseek.r1-v1:0", None, "accepted", True),
        ("our-own-alias", None, "refused", True),
    ],
)
def test_a_model_is_known_under_any_of_its_names(model, window, stale, keeps):
    known = facts.of(model)
    assert (known.window, known.stale_thinking, known.keeps_thinking) == (window, stale, keeps)


def test_prices_are_relative_to_uncached_input():
    opus = facts.of("claude-opus-5-5")
    assert (opus.read_price, opus.write_price, opus.output_price) == (0.05, 1.25, 5)
    assert facts.of("our-own-alias").dollars_per_million is None


@pytest.mark.parametrize(("api", "model"), PAIRINGS)
@pytest.mark.parametrize("fold", [False, True])
def test_a_pruned_history_is_accepted(api, model, fold):
    steps = [Use("tiny", "ok"), *reads(3), "And the tax.", *reads(3, first=3)]
    messages = conversation(steps, api, closing=None, thinking=source("thought", 5))
    result = jev_prune.prune(messages, 0.2, model=model, fold=fold)
    assert result.tokens_after < result.tokens_before / 2
    assert refusal(result.messages, api, model, original=messages) == ""


@pytest.mark.parametrize("api", ALL_FORMATS)
@pytest.mark.parametrize("model", ["claude-opus-5", "kimi-k2.6", "glm-5.3", "gemini-4-argon"])
def test_a_cut_costs_no_thinking_where_it_is_not_bound(api, model):
    result = jev_prune.prune(conversation(reads(4), api, thinking=True), 0.2, model=model)
    assert result.archived and json.dumps(result.messages).count("Next step.") == 4


@pytest.mark.parametrize(("model", "lost"), [("gpt-6.1-sol", 3), ("gpt-5.6", 0), ("", 0)])
def test_reasoning_that_the_server_will_discard_is_reported_and_still_sent(model, lost):
    result = jev_prune.prune(conversation(reads(4), "responses", thinking=True), 0, model=model)
    assert result.thinking_dropped == lost
    assert json.dumps(result.messages).count("encrypted_content") == 4


def test_openrouters_copy_of_a_seal_goes_with_the_thinking():
    options = {"openrouter": {"reasoning_details": [{"text": "Hm.", "signature": "sealed"}]}}
    for shows_reasoning in (True, False):
        messages = conversation(reads(2), "vercel")
        parts = messages[3]["content"]
        parts[:0] = [{"type": "reasoning", "text": "Hm."}] * shows_reasoning
        for holder in (messages[3], *parts):
            holder["providerOptions"] = options
        result = jev_prune.prune(messages, 0, model="anthropic/claude-opus-5.5")
        assert result.thinking_dropped == 1 and "sealed" not in json.dumps(result.messages)


@pytest.mark.parametrize(("api", "model"), PAIRINGS)
@given(count=st.integers(0, 4), asks=st.integers(0, 5))
def test_any_beginning_of_the_droppable_thinking_may_go(api, model, count, asks):
    steps = reads(5, 1)
    steps.insert(asks, "And the tax.")
    messages = conversation(steps, api, closing=None, thinking=True)
    found = read(messages, model)
    drops = [DropThinking(found.items[at].at) for at in thinking.droppable(found)[:count]]
    assert refusal(formats.write(messages, api, drops), api, model, original=messages) == ""


@pytest.mark.parametrize(
    ("api", "model", "droppable", "counted"),
    [
        ("anthropic", "claude-opus-5-5", 4, 5),
        ("anthropic", "claude-sonnet-4-5", 0, 3),
        ("anthropic", "deepseek-v4-pro", 0, 5),
        ("anthropic", "", 0, 5),
        ("responses", "gpt-5.6", 4, 5),
        ("responses", "gpt-5.5", 2, 3),
    ],
)
def test_only_thinking_that_fills_the_window_counts_or_is_dropped(api, model, droppable, counted):
    steps = [*reads(2, 1), "And the tax.", *reads(3, 1, first=2)]
    found = read(conversation(steps, api, closing=None, thinking=True), model)
    sizes = zip(found.items, tokens.of_items(found.items, model), strict=True)
    assert sum(size > 0 for item, size in sizes if isinstance(item, Thinking)) == counted
    assert len(thinking.droppable(found)) == droppable


def test_dropping_stops_at_reasoning_that_has_an_id():
    messages = conversation(reads(4, 1), "responses", thinking=True)
    messages[4]["id"] = "rs_2"
    assert thinking.droppable(read(messages, "gpt-5.6")) == [1]


@pytest.mark.parametrize(
    ("api", "summary", "hides"),
    [
        ("anthropic", said("assistant", [{"type": "compaction", "content": "All read."}]), True),
        ("anthropic", said("assistant", [{"type": "compaction", "content": None}]), False),
        ("responses", {"type": "compaction", "encrypted_content": "x" * 600}, True),
    ],
)
def test_what_a_compaction_hides_is_neither_counted_nor_cut(api, summary, hides):
    messages = [*conversation(reads(4), api, closing=None), summary, said("user", "Go on.")]
    result = jev_prune.prune([*messages, said("assistant", "Done.")], 0)
    assert (result.tokens_before < 200, not result.archived) == (hides, hides)
