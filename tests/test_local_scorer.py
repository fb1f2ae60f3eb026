"""What the shipped weights keep, seen through `prune`."""

import json
import math
import os
import subprocess
import sys
import tracemalloc

import pytest

import jev_prune
from jev_prune.errors import ScorerError
from jev_prune.formats import read
from jev_prune.model.conversation import Conversation, Thinking, Usage
from jev_prune.pruning.survey import survey
from jev_prune.scorers import local
from jev_prune.scorers.local import LocalScorer, forest, reading
from jev_prune.settings import Settings
from tests.builders import Use, conversation, reads, source, texts_in

PASSES = "".join(f"tests/test_cart.py::test_total_case_{n} PASSED\n" for n in range(150))


def file(name, call_id=None):
    return Use(call_id or name, source(name), "read", {"path": f"src/{name}.py"})


def test_what_the_talk_is_about_outlasts_newer_output():
    steps = [file("voucher"), *reads(8), "Now change how a voucher is rounded in voucher_step_7."]
    voucher, *others = texts_in(jev_prune.prune(conversation(steps)).messages)
    assert "    return round(total_voucher_7, 2)\n" in voucher
    assert "return" not in others[0]


def test_a_file_that_was_read_twice_is_kept_once():
    steps = [file("cart", "first"), *reads(2), file("cart", "second")]
    first, *_, second = texts_in(jev_prune.prune(conversation(steps), 0.7).messages)
    lines = [line for line in f"{first}\n{second}".splitlines() if line.startswith("def ")]
    assert len(lines) == len(set(lines)) > 15


def test_excerpts_hold_whole_functions():
    for text in texts_in(jev_prune.prune(conversation(reads(8)), 0.4).messages):
        assert text.count("def ") == text.count("return round")


@pytest.mark.parametrize("later_calls", [1, 14])
def test_a_failure_keeps_its_status_and_error_but_not_the_passes(later_calls):
    log = f"Exit code 1\n{PASSES}E   AssertionError: 58.37 != 58.41\n{PASSES}"
    steps = [
        *reads(6, first=20),
        Use("run", log, "bash", {"command": "pytest -v"}),
        *reads(later_calls),
    ]
    shown = texts_in(jev_prune.prune(conversation(steps)).messages)[6]
    assert "Exit code 1\n" in shown
    assert "AssertionError: 58.37 != 58.41\n" in shown
    assert shown.count("PASSED") < 25


def test_json_wrapped_text_keeps_the_function_under_discussion():
    wrapped = Use(
        "w", json.dumps({"content": source("voucher", 200)}), "read_file", {"path": "v.py"}
    )
    steps = [wrapped, *reads(4), "Look at voucher_step_120 and total_voucher_120 again."]
    shown = texts_in(jev_prune.prune(conversation(steps)).messages)[0]
    assert "def voucher_step_120(order):\\n" in shown
    assert "[chars " in shown


def test_reasons_are_true():
    run = {"command": "make report"}
    steps = [
        file("edited"),
        file("twice", "again"),
        Use("ran", source("report"), "bash", run),
        Use("namesake", source("other"), "read", {"path": "lib/edited.py"}),
        Use("edit", "Done.", "edit", {"path": "/app/src/edited.py"}),
        file("twice"),
        Use("reran", "Nothing to do.", "bash", run),
    ]
    decisions = jev_prune.prune(conversation(steps), 0).decisions
    assert [decision.reason for decision in decisions[:4]] == [
        "outdated by a later edit",
        "mostly repeated later",
        "the command was run again later",
        "least likely to be needed",
    ]


def test_thinking_and_usage_change_nothing():
    def ratings(items):
        measured = survey(Conversation(items), {}, Settings())
        scores = LocalScorer().score(measured.conversation, measured.exchanges, 2000)
        return list(scores.ratings.values())

    items = read(conversation(reads(5))).items
    assert ratings([Usage(900), Thinking("part2_step_3 matters most"), *items]) == ratings(items)


def test_every_process_cuts_alike_and_needs_no_array_library(saved):
    path = saved(conversation([*reads(9), "Compare part3_step_4 with the shipping of part7."]))
    code = (
        "import sys, json, jev_prune\n"
        "print(jev_prune.prune(json.load(open(sys.argv[1]))).messages)\n"
        "assert not {'numpy', 'lightgbm'} & set(sys.modules)"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code, path], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert b"pruned" in first
    assert first == second


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_a_forest_sums_past_a_byte_for_each_row_apart(rows):
    both = forest.Tree([("a", 0), ("b", 1)], bytes([0, 10, 100, 255]).ljust(256, b"\0"))
    trees = forest.Forest(-7, 1e-4, [both] * forest.MOST_TREES)
    weights = forest.Weights({"a": [0.5], "b": [1, 2]}, {})
    a, b = [1, 0, 1, 0, 1, 1, 0][:rows], [3, 3, 2, 0, 3, 1, 9][:rows]
    leaves = [255, 10, 100, 0, 255, 100, 10][:rows]
    rates = trees.rates(weights.levels({"a": a, "b": b}), rows)
    assert rates == pytest.approx([math.exp(256e-4 * leaf - 7) for leaf in leaves])


def scores_of(steps, focus="", room=2000):
    shown = read(conversation(steps))
    shown.focus = focus
    measured = survey(shown, {}, Settings())
    return LocalScorer().score(shown, measured.exchanges, room)


def test_a_focus_outranks_all_else_and_its_common_words_count_for_nothing():
    steps = [file("Voucher"), *reads(8)]
    ratings = sorted(scores_of(steps, "the order of a voucher").ratings.items())
    voucher, *others = ([span.value for span in rating.spans] for _, rating in ratings)
    assert min(voucher) > 3 * max(map(max, others[:-1]))


def test_what_is_remembered_changes_no_rating():
    def cold(steps, **options):
        local._RECENT.clear()
        reading.read.cache_clear()
        return scores_of(steps, **options)

    edit = Use("edit", "Done.", "edit", {"path": "src/part1.py", "old": source("part1", 2)})
    cases = [
        (reads(5), {}),
        (reads(5), {}),
        (reads(5), {"focus": "part2"}),
        (reads(5), {"room": 200}),
        ([*reads(5), "And part3_step_1?"], {}),
        ([*reads(5), edit], {}),
    ]
    warm = [scores_of(steps, **options) for steps, options in cases]
    for scores, (steps, options) in zip(warm, cases, strict=True):
        expected = cold(steps, **options)
        assert (scores.ratings, scores.needs()) == (expected.ratings, expected.needs())


def test_one_huge_output_keeps_what_is_asked_for_in_little_memory():
    log = "".join(
        f"12:00 worker_{n} handled request_{n * 7} in {n % 90} ms\n" for n in range(50_000)
    )
    messages = conversation([Use("log", log, "bash"), *reads(1), "What did worker_31337 do?"])
    jev_prune.prune(conversation(reads(3)))
    tracemalloc.start()
    result = jev_prune.prune(messages, target_tokens=3000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "worker_31337 handled" in texts_in(result.messages)[0]
    assert peak < 10 * len(log)


def test_the_shipped_weights_are_small():
    assert forest.SHIPPED.stat().st_size < 500_000


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: None,
        lambda text: "",
        lambda text: "[1]",
        lambda text: text[:5000],
        lambda text: text.replace('"version":2', '"version":1'),
        lambda text: text.replace('["kind",', '["unheard of",'),
        lambda text: text.replace('"step":', '"step":NaN,"was":'),
    ],
)
def test_a_bad_weights_file_is_named(tmp_path, damage):
    path = tmp_path / "mine.json"
    if (text := damage(forest.SHIPPED.read_text())) is not None:
        path.write_text(text)
    with pytest.raises(ScorerError, match=r"mine\.json"):
        LocalScorer(path)


@pytest.mark.parametrize("later_calls", range(10, 18))
def test_the_room_is_used_when_the_first_choice_is_a_token_over(later_calls):
    steps = [*reads(6, first=20), Use("run", PASSES * 2, "bash", {"command": "pytest"})]
    result = jev_prune.prune(conversation([*steps, *reads(later_calls)]), target_tokens=10_400)
    assert 10_000 < result.tokens_after <= 10_400
