"""`train` and `evaluate`, on sessions with a habit that the shipped weights cannot know."""

import json
import random
import sys

import pytest

from jev_prune.formats import read
from jev_prune.lab.training import measure
from jev_prune.lab.training.cases import cases_of
from jev_prune.lab.training.facts import facts_of
from jev_prune.scorers.local import LocalScorer
from jev_prune.settings import Settings
from tests.builders import Use, conversation, source


def session(seed):
    """The agent reads many files, then edits only the last lines of old ones."""
    chance = random.Random(seed)
    names = ["".join(chance.choices("bcdfghklmnprst", k=7)) for _ in range(44)]
    steps = [Use(name, source(name, 36), "read", {"path": f"{name}.py"}) for name in names]
    for name in chance.sample(names[:25], 20):
        change = {"path": f"{name}.py", "old": source(name, 36).split("\n\n")[-2], "new": ""}
        steps.append(Use(f"edit-{name}", "Done.", "edit", change))
    return conversation(steps)


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    root = tmp_path_factory.mktemp("sessions")
    for seed, folder in enumerate(["ann+shop", "ann+blog", "bob+shop", "bob+game"]):
        (root / folder).mkdir()
        (root / folder / "session.json").write_text(json.dumps(session(seed)))
    return root


def figures(cli, *arguments):
    status, out, err = cli("evaluate", *arguments, "--json")
    assert status == 0, err
    return json.loads(out)["results"]


def test_facts_are_long_lines_and_coined_names_without_decoration():
    text = "   12→  total = price_with_tax(order)\nsrc/a.py:7:ordinary words\n+retryCount += 1"
    assert facts_of(text) == {"total = price_with_tax(order)", "price_with_tax", "retryCount"}


def test_a_need_is_what_only_old_output_had_shown():
    steps = [
        "Mind user_named.",
        Use("a", "only_old user_named shown_again never_used"),
        Use("b", "shown_again only_newer"),
        Use("c", "", "bash", {"command": "rg only_old user_named shown_again only_newer"}),
    ]
    case = next(cases_of(read(conversation(steps)), 1, lambda _: 10**6))
    assert case.needs == [set(), {"only_old"}]
    assert case.uses == [set(), {"only_old", "shown_again"}]


def test_keeping_all_loses_nothing_and_keeping_none_loses_all():
    (case,) = measure.scored_cases(read(session(0)))
    everything, nothing = (measure.outcome_of(case, LocalScorer(), s, Settings()) for s in (1, 0))
    assert everything.pruned == (0, 0)
    assert nothing.pruned == nothing.newest == (1, 1)
    assert measure.summary([everything])["facts_ratio"] is None


def test_training_learns_a_habit_and_repeats_exactly(cli, sessions, tmp_path):
    weights, again = tmp_path / "weights.json", tmp_path / "again.json"
    for output in (weights, again):
        assert cli("train", sessions / "ann+shop", sessions / "ann+blog", "-o", output)[0] == 0
    assert weights.read_bytes() == again.read_bytes()
    (shipped,) = figures(cli, sessions / "bob+shop")
    (trained,) = figures(cli, sessions / "bob+shop", "--weights", weights)
    assert trained["all"]["facts_lost"] < 0.1 < shipped["all"]["facts_lost"]
    assert trained["all"]["output_kept"] == pytest.approx(0.25, abs=0.02)


def test_holding_out_never_trains_on_the_group_that_it_scores(cli, sessions):
    (report,) = figures(cli, sessions, "--hold-out", "^[^+]+")
    assert {name: row["cases"] for name, row in report["held_out"].items()} == {"ann": 2, "bob": 2}
    assert report["all"]["facts_lost"] < 0.1
    # Without Ann's sessions only one of Bob's is left, which is too little.
    status, _, err = cli(
        "evaluate", *sessions.glob("ann*"), sessions / "bob+shop", "--hold-out", "^[^+]+"
    )
    assert status == 1
    assert "too little to learn from" in err


def test_each_share_gets_a_table(cli, sessions):
    status, out, _ = cli("evaluate", sessions / "ann+shop", "--share", "10%", "--share", "0.5")
    assert status == 0
    assert out.index("Keeping 10%") < out.index("Keeping 50%")


def test_mistakes_are_named(cli, sessions, saved, tmp_path, monkeypatch):
    short, one = saved(conversation([Use("a", "hello")])), sessions / "ann+shop/session.json"
    for arguments, cause in [
        (["evaluate", short], "nothing to measure"),
        (["evaluate", tmp_path / "absent.jsonl"], "absent.jsonl"),
        (["evaluate", one, "--weights", short], "not a weights file"),
        (["evaluate", one, "--hold-out", ".+"], "two or more groups"),
        (["evaluate", one, "--hold-out", "zed"], "matches nothing"),
        (["evaluate", one, "--hold-out", "("], "not a regular expression"),
        (["evaluate", one, "--scorer", "jev"], "TYPESAFE_API_KEY"),
        (["train", short, "-o", tmp_path / "w.json"], "too little to learn from"),
        (["train", one, "-o", one], "is the input"),
        (["train", one, "-o", tmp_path / "no/w.json"], "cannot write"),
    ]:
        status, out, err = cli(*arguments)
        assert (bool(status), out) == (True, ""), arguments
        assert cause in err
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert "`train` extra" in cli("train", one, "-o", tmp_path / "w.json")[2]
