"""When a session is pruned, seen through the live policy."""

import pytest

from jev_prune import formats
from jev_prune.live import policy, timing
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot, add_usage
from jev_prune.model.conversation import Usage
from jev_prune.settings import Settings
from jev_prune.store import Store
from tests.builders import Use, conversation, reads, source

NOW = 100_000.0


@pytest.fixture
def step():
    with Store(None) as store:

        def run(steps, limit=400_000, idle=0, trigger=None, model="gpt-5.5", ttl=0, **settings):
            shown = formats.read(conversation(steps, closing=None))
            shown.model, shown.cache_seconds = model, ttl
            if idle:
                add_usage(shown.items, Usage(40_000, time=NOW - idle))
            snapshot = Snapshot("test", model, shown, window=2 * limit, limit=limit, time=NOW)
            chosen = Settings(**{"when_full": "prune", "prune_early": True} | settings)
            return policy.step(Session(store, chosen, snapshot), trigger)

        yield run


def small(count, first=0):
    return [Use(f"small_{n}", "ok", "bash") for n in range(first, first + count)]


def test_output_is_pruned_early_only_once_it_has_been_carried_for_long(step):
    output = reads(10, 100)
    assert not step(output + small(5)).pruned
    assert not step(output + small(60), prune_early=False).pruned
    assert step(output + small(60)).pruned
    assert not step(output + small(61)).pruned


def test_a_burst_is_pruned_at_once(step):
    assert step(reads(6, 600)).pruned


def test_an_early_prune_leaves_the_cached_prefix_as_it_is(step):
    history = reads(10, 100) + small(60)
    first = step(history).edits
    second = step(history + reads(10, 100, first=10) + small(60, first=60))
    assert second.pruned
    assert second.edits[: len(first)] == first


def test_cheaper_cache_reads_put_an_early_prune_off(step):
    history = reads(10, 100) + small(16)
    assert step(history, model="claude-opus-4-5").pruned
    assert not step(history, model="claude-fable-5-1").pruned


@pytest.mark.parametrize(
    ("model", "ttl", "idle", "pruned"),
    [
        ("claude-opus-4-5", 0, 4000, True),
        ("claude-opus-4-5", 0, 600, False),
        ("claude-opus-4-5", 300, 600, True),
        ("claude-opus-4-5", 3600, 3000, False),
        ("gpt-5.5", 0, 4000, False),
        ("gpt-5.6", 43_200, 40_000, False),
        ("gpt-5.5", 0, 90_000, True),
    ],
)
def test_an_expired_cache_makes_a_prune_free(step, model, ttl, idle, pruned):
    assert not step(reads(10, 100), idle=idle, model=model, ttl=ttl, prune_early=False).pruned
    assert step(reads(10, 100), idle=idle, model=model, ttl=ttl).pruned == pruned


@pytest.mark.parametrize(
    ("latest", "after_pause", "pause", "expired"),
    [
        (1000, 0, 700, True),
        (1000, 900, 700, False),
        (1000, 0, 400, False),  # A longer pause says nothing about a shorter one.
        (0, 0, 700, False),  # The host never says what was cached.
    ],
)
def test_an_earlier_pause_tells_how_long_the_cache_lasts(latest, after_pause, pause, expired):
    counts = [
        Usage(1200, cached=latest, time=750),
        Usage(1100, cached=after_pause, time=700),
        Usage(1000, time=100),
    ]
    assert timing.cache_expired(counts, 750 + pause) == expired


def test_the_standing_answer_does_not_change_how_much_is_kept(step):
    asked, standing = (
        step(reads(10, 100), 30_000, model=f"gpt-5.{n}", when_full=answer, prune_early=False)
        for n, answer in ((4, "ask"), (5, "prune"))
    )
    assert standing.tokens == pytest.approx(asked.tokens, rel=0.01)
    assert standing.tokens < 15_000


def test_a_summary_that_cannot_be_put_off_is_not_preceded_by_a_prune(step):
    wordy = [source("words", 480), *reads(4, 100)]
    reply = step(wordy, 24_000, when_full="prune-then-compact")
    assert (reply.action, reply.edits) == ("compact", [])
    assert step(wordy, 24_000, when_full="prune-then-compact", trigger="overflow").pruned
