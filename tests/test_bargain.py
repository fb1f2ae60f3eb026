"""A live prune that folds keeps what is worth its tokens, whether that is a call or an output."""

import itertools
import random
from dataclasses import replace

import pytest

from jev_prune import formats
from jev_prune.live import depth
from jev_prune.live.pruner import Pruner
from jev_prune.pruning import bargain
from jev_prune.pruning.plan import Goal
from jev_prune.pruning.ratings import Needs, Rating, Scores, Span
from jev_prune.pruning.spans import split
from jev_prune.scorers.local import LocalScorer
from jev_prune.settings import Settings
from jev_prune.store import Store
from tests.builders import Use, conversation, source

PRICE = 1e-4


class Knowing:
    """A scorer that is told which words will be needed, and what each is worth."""

    name = "knowing"

    def __init__(self, **worths):
        self.worths = worths

    def score(self, conversation, exchanges, room):
        def held(text):
            return [need for need, word in enumerate(self.worths) if word in text]

        ranges = {e.position: split(e.output.text) for e in exchanges if not e.pin}
        texts = {e.position: e.output.text for e in exchanges}
        needs = Needs(
            list(self.worths.values()),
            {e.position: held(" ".join(e.call.strings())) for e in exchanges},
            {at: [held(texts[at][a:b]) for a, b in spans] for at, spans in ranges.items()},
        )
        ratings = {at: Rating([Span(*s, 0) for s in spans], "") for at, spans in ranges.items()}
        return Scores(ratings, needs=lambda: needs)


def write(name):
    return Use(f"write_{name}", "Done.", "write", {"path": f"{name}.py", "text": source(name, 20)})


def read(name, call_id=None):
    return Use(call_id or f"read_{name}", source(name), "read", {"path": f"{name}.py"})


FILLER = [write(f"filler{n}") for n in range(12)]


def pruned(steps, scorer, goal):
    """The outputs that stay, by their call's id, and the plan."""
    messages = conversation(steps)
    with Store(None) as store:
        pruner = Pruner(store, Settings(), "session", scorer)
        surveyed = pruner.survey(formats.read(messages))
        plan = pruner.plan(surveyed, goal(surveyed.survey) if callable(goal) else goal)
        after = pruner.apply(plan, messages)
    return {m["tool_call_id"]: m["content"] for m in after if m["role"] == "tool"}, plan


def test_only_what_is_worth_its_tokens_stays_though_more_would_fit():
    steps = [write("dear"), write("cheap"), read("cart"), read("idle"), *FILLER]
    scorer = Knowing(dear_step_3=0.5, cheap_step_3=0.01, cart_step_17=0.1)
    kept, plan = pruned(steps, scorer, Goal(10_000, 9_000, price=PRICE))
    assert kept.keys() == {"write_dear", "read_cart", "write_filler11"}
    assert "def cart_step_17(" in kept["read_cart"]
    assert len(kept["read_cart"]) < len(source("cart")) / 4
    assert plan.tokens_after < 4_000


def test_a_need_is_met_once_and_where_that_is_cheapest():
    grep = Use("grep", "No matches.", "grep", {"pattern": "cart_step_17"})
    steps = [write("cart"), read("cart", "first"), grep, read("cart", "second"), *FILLER]
    kept, _ = pruned(steps, Knowing(cart_step_17=1), Goal(10_000, 9_000, price=PRICE))
    assert kept.keys() == {"grep", "write_filler11"}


def test_the_price_rises_until_the_prune_fits():
    worths = {f"filler{n}_step_3": 0.2 * 1.5 ** (n * 5 % 11) for n in range(11)}
    kept, plan = pruned(FILLER, Knowing(**worths), Goal(5_000, 5_000, price=PRICE))
    best_first = sorted(range(11), key=lambda n: -worths[f"filler{n}_step_3"])
    assert 3_000 < plan.tokens_after <= 5_000
    assert kept.keys() == {f"write_filler{n}" for n in (*best_first[: len(kept) - 1], 11)}


def test_the_newest_steps_stay_whatever_they_are_worth():
    newest = [Use(f"ls_{n}", "a.py", "bash", {"command": f"ls dir{n}"}) for n in range(3)]
    kept, _ = pruned([*FILLER, *newest], Knowing(), Goal(9_000, 8_000, price=PRICE))
    assert kept.keys() == {"ls_0", "ls_1", "ls_2"}


@pytest.mark.parametrize(("limit", "folds"), [(12_000, True), (100_000, False)])
def test_nothing_folds_while_there_is_much_room(limit, folds):
    def goal(survey):
        return depth.goal(survey, limit, 0.25, 0, is_early=False, can_fold=True)

    _, plan = pruned([read("cart"), *FILLER], None, goal)
    assert bool(plan.fold) == folds


def test_a_larger_keep_output_keeps_more_of_a_session_that_folds():
    def size(share):
        def goal(survey):
            return depth.goal(survey, 12_000, share, 0, is_early=False, can_fold=True)

        worths = {f"filler{n}_step_3": 0.05 * 1.4**n for n in range(11)}
        return pruned(FILLER, Knowing(**worths), goal)[1].tokens_after

    assert size(0) < size(0.25) < size(0.9)


@pytest.mark.parametrize("seed", range(20))
def test_the_runs_chosen_are_the_best_there_are(seed):
    chance = random.Random(seed)
    gains, gap = [chance.uniform(-3, 3) for _ in range(7)], chance.uniform(0, 3)

    def total(kept):
        gaps = sum(not is_kept for is_kept, _ in itertools.groupby(kept))
        return sum(itertools.compress(gains, kept)) - gaps * gap

    best, kept = bargain._best_runs(gains, gap)
    assert best == pytest.approx(total(kept))
    assert best == pytest.approx(max(map(total, itertools.product([True, False], repeat=7))))


def test_a_fold_counts_what_the_messages_among_its_steps_free():
    notes = [f"<task-notification>{source(f'job{n}', 60)}</task-notification>" for n in range(12)]
    steps = [*itertools.chain(*zip(notes, FILLER, strict=True)), "Go on.", read("cart")]
    _, plan = pruned(steps, Knowing(), Goal(24_000, 22_000))
    assert 19_000 < plan.tokens_after <= 24_000


def test_a_later_fold_knows_the_calls_that_an_earlier_one_took_out():
    check = {"command": "cargo nextest run --workspace --no-fail-fast"}
    runs = [Use(f"check{n}", "ok", "bash", check) for n in range(6)]

    class Listening(LocalScorer):
        def score(self, conversation, exchanges, room):
            self.folded, self.exchanges = conversation.folded, exchanges
            self.forgetful = super().score(replace(conversation, folded=()), exchanges, room)
            self.scores = super().score(conversation, exchanges, room)
            return self.scores

    def worth(scores, position):
        needs = scores.needs()
        return sum(needs.worths[need] for need in needs.in_calls[position])

    goal, scorer = Goal(9_000, 8_000, price=PRICE), Listening()
    messages = conversation([*runs, *FILLER], closing="")
    with Store(None) as store:
        pruner = Pruner(store, Settings(), "session", Knowing(nextest=1))
        messages = pruner.apply(pruner.plan(pruner.survey(formats.read(messages)), goal), messages)
        messages += conversation([write(f"later{n}") for n in range(12)])[1:]
        pruner.scorer = scorer
        pruner.plan(pruner.survey(formats.read(messages)), goal)

    calls = [(each.call.name, each.call.arguments) for each in scorer.folded]
    assert calls.count(("bash", check)) == 5
    assert ("write", FILLER[0].arguments) in calls
    (kept,) = (each.position for each in scorer.exchanges if each.call.name == "bash")
    assert worth(scorer.scores, kept) > 1.5 * worth(scorer.forgetful, kept)
