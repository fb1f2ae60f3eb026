"""Live sessions, driven through the bridge as a shim drives them."""

import json
import re
import subprocess
import sys

import pytest

from jev_prune import formats, settings
from jev_prune.errors import ScorerError
from jev_prune.live import policy
from jev_prune.live.session import Session
from jev_prune.live.snapshot import Snapshot
from jev_prune.store import Store
from tests.builders import Use, conversation, reads, source, texts_in
from tests.shim import WINDOW, Shim, send


def full():
    return conversation(reads(24), closing=None)


def wordy():
    return conversation([*reads(6), "An essay. " * 12_000, *reads(1, first=6)], closing=None)


both_kinds = pytest.mark.parametrize("persists", [True, False])


def test_a_context_with_room_goes_through_untouched():
    reply = Shim(conversation(reads(3)))(can_ask=True)
    assert (reply["action"], reply["edits"], reply["notice"]) == ("continue", [], "")


@both_kinds
def test_prune_continues_with_a_request_that_fits_and_stays_stable(persists):
    shim = Shim(full(), persists=persists)
    asked = shim(can_ask=True)
    assert asked["question"]["choices"] == ["Prune", "Compact", "Pause", "Always prune"]
    assert asked["edits"] == []

    reply = shim.answer(asked, "Prune")
    assert (reply["action"], reply["pruned"]) == ("continue", True)
    assert reply["tokens"] < WINDOW / 2
    promised = float(re.search(r"frees about ([\d.]+)k", asked["question"]["title"])[1]) * 1000
    assert asked["tokens"] - reply["tokens"] == pytest.approx(promised, rel=0.1)

    first = shim.sent
    shim.messages = shim.messages + conversation(reads(1, first=50))[1:]
    assert shim(can_ask=True)["action"] == "continue"
    assert shim.sent[: len(first)] == first


@pytest.mark.parametrize("answer", ["Pause", None, "something else"])
def test_anything_but_a_choice_pauses_and_changes_nothing(answer):
    shim = Shim(full())
    reply = shim.answer(shim(can_ask=True), answer)
    assert (reply["action"], reply["edits"]) == ("pause", [])
    assert shim(can_ask=True)["action"] == "ask"


def test_compact_runs_no_scorer_and_leaves_the_output_searchable(monkeypatch):
    monkeypatch.setenv("JEV_PRUNE_SCORER", "jev")  # With no key, it would fail if it ran.
    shim = Shim(full())
    assert shim.answer(shim(can_ask=True), "Compact")["action"] == "compact"
    assert "total_part3_7 =" in shim.recall(search="total_part3_7")["text"]


def test_input_queued_during_the_question_makes_the_answer_stale():
    shim = Shim(full())
    asked = shim(can_ask=True)
    reply = shim(can_ask=True, episode=asked["episode"], answer="Compact", pending=["Wait!"])
    assert (reply["action"], reply["edits"]) == ("ask", [])


def test_a_prune_that_is_not_enough_leaves_compact_or_pause():
    shim = Shim(wordy())
    second = shim.answer(shim(can_ask=True), "Prune")
    assert second["question"]["choices"] == ["Compact", "Pause"]
    assert shim.answer(second, "Prune")["action"] == "pause"
    assert shim.answer(second, "Compact")["action"] == "compact"


@pytest.mark.parametrize(
    ("when_full", "enough", "not_enough"),
    [
        ("ask", "continue", "pause"),
        ("prune", "continue", "pause"),
        ("prune-then-compact", "continue", "compact"),
        ("off", "native", "native"),
    ],
)
def test_standing_answers_with_nobody_to_ask(monkeypatch, when_full, enough, not_enough):
    monkeypatch.setenv("JEV_PRUNE_WHEN_FULL", when_full)
    assert Shim(full())()["action"] == enough
    reply = Shim(wordy(), "other")()
    assert reply["action"] == not_enough
    assert ("when_full" in reply["notice"]) == (not_enough == "pause")


def test_a_failure_is_never_consent_to_a_summary(monkeypatch):
    monkeypatch.setenv("JEV_PRUNE_WHEN_FULL", "prune-then-compact")
    monkeypatch.setenv("JEV_PRUNE_SCORER", "jev")
    reply = Shim(full())()
    assert (reply["action"], reply["edits"]) == ("pause", [])
    assert "TYPESAFE_API_KEY" in reply["notice"]


def test_always_prune_is_remembered_and_keeps_comments(home):
    home.mkdir()
    settings.path().write_text("# mine\nkeep_output = 0.2\n")
    shim = Shim(full())
    assert shim.answer(shim(can_ask=True), "Always prune")["pruned"]
    assert settings.path().read_text().startswith("# mine\nkeep_output = 0.2\n")
    assert Shim(full(), "next")(can_ask=True)["pruned"]


def test_the_budget_starts_from_usage_and_follows_a_prune_until_usage_is_fresh():
    shim = Shim(conversation(reads(10), closing=None), window=100_000, usage={"input": 70_000})
    before = shim()["tokens"]
    assert 70_000 < before < 73_000
    after = shim("prune")["tokens"]
    assert 50_000 < after < before - 4_000
    assert shim()["tokens"] == after
    # A host that still goes by the old count is not asked again, but a refusal is believed.
    assert shim(trigger="threshold", can_ask=True)["action"] == "continue"
    assert shim(trigger="overflow", can_ask=True)["action"] == "ask"
    assert 61_000 < shim(usage={"input": 61_000})["tokens"] < 64_000


def test_the_same_count_later_on_is_a_new_count():
    shim = Shim(conversation(reads(10), closing=None), window=100_000, usage={"input": 70_000})
    assert shim("prune")["tokens"] < 70_000
    shim.messages = conversation(reads(10, first=10), closing=None)
    assert shim()["tokens"] > 70_000


def test_an_early_prune_that_fails_is_not_tried_at_every_step(monkeypatch):
    monkeypatch.setenv("JEV_PRUNE_PRUNE_EARLY", "true")
    monkeypatch.setenv("JEV_PRUNE_SCORER", "jev")
    shim = Shim(conversation(reads(80)), window=200_000)
    first, second = shim(), shim()
    assert first["action"] == second["action"] == "continue"
    assert "TYPESAFE_API_KEY" in first["notice"] and not second["notice"]


def test_repeated_overflow_ends_in_a_pause_not_a_loop():
    shim = Shim(full(), window=1_000_000)
    actions = [shim(trigger="overflow")["action"] for _ in range(8)]
    assert (actions[0], actions[-1]) == ("continue", "pause")


@both_kinds
def test_undo_restores_each_prune_in_turn_images_too(persists):
    start = conversation([Use("shot", "a page", "screenshot", image=True), *reads(8)])
    shim = Shim(start, persists=persists, window=10**6)
    assert shim("prune")["pruned"]
    once = shim.sent
    more = conversation(reads(8, first=8))[1:]
    shim.messages = shim.messages + more
    assert shim("prune")["pruned"]
    shim("undo")
    assert shim.sent == once + more
    shim("undo")
    shim("project")
    assert shim.sent == start + more
    assert "no prune to undo" in shim("undo")["notice"]


def test_edits_that_a_dying_shim_did_not_apply_are_sent_again():
    shim = Shim(full(), persists=False)
    edits = shim()["edits"]
    whole = shim.sent
    half = len(whole) // 2
    shim.messages = whole[:half] + shim.messages[half:]
    assert shim()["edits"] == [edit for edit in edits if edit["at"][0] >= half] != []
    assert shim.sent == whole


@both_kinds
def test_a_fork_keeps_cuts_and_search_but_a_lookalike_gets_neither(persists):
    parent = Shim(full(), "parent", persists)
    parent()
    fork = Shim(parent.messages, "fork", persists, parent="" if persists else "parent")
    assert fork(can_ask=True)["action"] == "continue"
    assert fork.sent == parent.sent
    assert "part2_step_9" in fork.recall(search="part2_step_9")["text"]

    stranger = Shim(full(), "stranger")
    assert stranger(can_ask=True)["edits"] == []
    assert "No pruned output" in stranger.recall(search="part2_step_9")["text"]
    assert send(op="recall", arguments={"search": "part2_step_9"})["is_error"]


def test_a_new_result_with_an_old_id_and_text_is_not_cut(monkeypatch):
    monkeypatch.setenv("JEV_PRUNE_KEEP_OUTPUT", "0")
    shim = Shim(full(), persists=False)
    shim()
    shim.messages = shim.messages + conversation(reads(1))[1:]
    shim("project")
    texts = texts_in(shim.sent)
    assert (texts[0] == source("part0"), texts[-1] == source("part0")) == (False, True)


def test_invalidated_thinking_stays_dropped_and_later_thinking_stays(monkeypatch):
    monkeypatch.setenv("JEV_PRUNE_KEEP_OUTPUT", "0")
    messages = conversation(reads(24), "anthropic", closing=None, thinking=True)
    shim = Shim(messages, persists=False, format="anthropic", model="claude-opus-5-6")
    assert "thinking blocks" in shim()["notice"]
    shim.messages = messages + conversation(reads(1, first=90), "anthropic", thinking=True)[1:]
    shim()
    assert re.findall(r"sig-call_(\d+)", json.dumps(shim.sent)) == ["0", "90"]


def test_the_hosts_own_pins_hold():
    shim = Shim(full(), pins={"call_1": "carries a queued message"})
    assert shim()["pruned"]
    assert texts_in(shim.sent)[1] == source("part1")


@both_kinds
def test_forty_rounds_of_filling_and_pruning(persists):
    shim = Shim(conversation([], closing=None), persists=persists, window=40_000)
    for round_ in range(40):
        shim.messages = shim.messages + conversation(reads(3, 80, round_ * 3), closing=None)[1:]
        reply = shim(trigger="overflow" if round_ else None)
        assert reply["action"] == "continue" and reply["tokens"] < 40_000
    recall_id = re.search(r"recall (\w+)\]", texts_in(shim.sent)[0])[1]
    assert shim.recall(id=recall_id)["text"] == source("part0", 80)


class Interrupting:
    """A scorer during which something else happens."""

    name = "interrupting"

    def __init__(self, event):
        self.event = event

    def score(self, conversation, exchanges, room):
        from jev_prune.scorers.local import LocalScorer

        self.event()
        return LocalScorer().score(conversation, exchanges, room)


def session_with(store, scorer):
    snapshot = Snapshot("test", "s", formats.read(full()), WINDOW)
    return Session(store, settings.Settings(), snapshot, scorer)


def test_cancelling_during_scoring_commits_nothing():
    with Store.open() as store:
        session = session_with(store, Interrupting(lambda: session.cancel()))
        reply = policy.step(session)
        assert (reply.action, reply.edits, store.events(9)) == ("pause", [], [])


def test_of_two_competing_commits_one_wins():
    with Store.open() as store:
        reply = policy.prune(session_with(store, Interrupting(lambda: Shim(full())("prune"))))
        assert not reply.pruned and "changed" in reply.notice
        assert [event.scorer for event in store.events(9)] == ["local"]


def test_a_scorer_that_fails_is_named_and_nothing_stands_in():
    def fail():
        raise ScorerError("the scorer is down")

    with Store.open() as store:
        reply = policy.step(session_with(store, Interrupting(fail)), can_ask=False)
    assert (reply.action, reply.edits) == ("pause", [])
    assert "the scorer is down" in reply.notice


def test_the_bridge_survives_bad_requests():
    lines = ["{", "[]", '{"id": 1, "op": "fly"}', "", '{"id": 2, "op": "step"}', '{"op": "hello"}']
    done = subprocess.run(
        [sys.executable, "-I", "-m", "jev_prune.live.bridge"],
        input="\n".join(lines),
        capture_output=True,
        text=True,
        check=True,
    )
    *errors, hello = map(json.loads, done.stdout.splitlines())
    assert [reply.get("id") for reply in errors if reply["error"]] == [None, None, 1, 2]
    assert (hello["tool"]["name"], done.stderr) == ("recall", "")
