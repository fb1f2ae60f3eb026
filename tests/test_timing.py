"""When a standing answer prunes, seen through the live policy."""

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

        def run(steps, when_full="prune", limit=400_000, idle=0, trigger=None, name="s"):
            shown = formats.read(conversation(steps, closing=None))
            if idle:
                add_usage(shown.items, Usage(40_000, time=NOW - idle))
            snapshot = Snapshot("test", name, shown, window=2 * limit, limit=limit, time=NOW)
            return policy.step(Session(store, Settings(when_full), snapshot), trigger)

        yield run


def small(count, first=0):
    return [Use(f"small_{n}", "ok", "bash") for n in range(first, first + count)]


def test_output_is_pruned_early_only_once_it_has_been_carried_for_long(step):
    output = reads(10, 100)
    assert not step(output + small(5)).pruned
    assert not step(output + small(60), "ask").pruned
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


@pytest.mark.parametrize(
    ("when_full", "idle", "pruned"),
    [("prune", 4000, True), ("prune", 600, False), ("ask", 4000, False)],
)
def test_an_expired_cache_makes_a_prune_free(step, when_full, idle, pruned):
    assert step(reads(10, 100), when_full, idle=idle).pruned == pruned


@pytest.mark.parametrize(("cached", "expired"), [(0, True), (900, False)])
def test_the_sessions_last_pause_tells_how_long_the_cache_lasts(cached, expired):
    counts = [Usage(1200, time=9000), Usage(1100, cached=cached, time=700), Usage(1000, time=100)]
    assert timing.cache_expired(counts, 9600) == expired
    assert not timing.cache_expired(counts, 9100)
    assert not timing.cache_expired([Usage(1000)], 9600)


def test_a_prune_that_the_user_chose_keeps_more_than_a_standing_one(step):
    asked, standing = (step(reads(10, 100), w, 30_000, name=w) for w in ("ask", "prune"))
    assert standing.tokens < asked.tokens < 15_000


def test_a_summary_that_cannot_be_put_off_is_not_preceded_by_a_prune(step):
    wordy = [source("words", 480), *reads(4, 100)]
    reply = step(wordy, "prune-then-compact", 24_000)
    assert (reply.action, reply.edits) == ("compact", [])
    assert step(wordy, "prune-then-compact", 24_000, trigger="overflow").pruned
